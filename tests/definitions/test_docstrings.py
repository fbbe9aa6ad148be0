import pytest

ENGLISH = {
    "google": """Find a hotel.

    Prices include tax.

    Args:
        city (str): The town,
            as in: Oslo.
        nights: How long (at most 30): whole nights.

    Returns:
        list: The hotels.

    Raises:
        ValueError: Never.
    """,
    "google with the text below the name": """Find a hotel.

    Args:
        city:
            The town,
            as in: Oslo.
        nights (int, optional):
            How long (at most 30): whole nights.

    Prices include tax.
    """,
    "numpy": """
    Find a hotel.

    Prices include tax.

    Parameters
    ----------
    city : str
        The town,
        as in: Oslo.
    nights
        How long (at most 30): whole nights.

    Returns
    -------
    list
        The hotels.
    """,
    "sphinx": """Find a hotel.

    Prices include tax.

    :param str city: The town,
        as in: Oslo.
    :param nights: How long (at most 30): whole nights.
    :type nights: int
    :returns: The hotels,
        cheapest first.
    :raises ValueError: Never.
    """,
}
CHINESE = [
    "查找酒店。\n\n参数：\n    city（str）：城市，如：北京\n    nights：晚数\n\n返回：\n    酒店列表",
    "查找酒店。\n\nArgs:\n    city：城市，如：北京\n    nights (int): 晚数\n\nReturns：酒店列表",
    "查找酒店。\n\n参数说明:\n- city: 城市，如：北京\n- nights: 晚数\n返回值:\n- 酒店列表",
    "查找酒店。\n\n参数：\n\u3000\u3000city：城市，如：北京\n\u3000\u3000nights：晚数\n异常：\n\u3000\u3000无",
    "查找酒店。\n\n参数\n----\ncity : str\n    城市，如：北京\nnights : int\n    晚数\n\n返回\n----\nlist",
    "查找酒店。\n\n:param city：城市，如：北京\n:param nights: 晚数\n:return：酒店列表",
    "查找酒店。\n参数：city：城市，如：北京\n      nights：晚数\n返回：酒店列表",
    "查找酒店。\n\n参数：\n\ncity -- 城市，如：北京\nnights -- 晚数\n\n返回：\n\n酒店列表",
]


def described(registry, doc):
    def find(city: str, nights: int): ...

    find.__doc__ = doc
    tool = registry.register(find)
    return tool.description, *(node.get("description") for node in tool.parameters["properties"].values())


@pytest.mark.parametrize("style", ENGLISH)
def test_each_style_is_read_whole(registry, style):
    assert described(registry, ENGLISH[style]) == (
        "Find a hotel.\n\nPrices include tax.",
        "The town,\nas in: Oslo.",
        "How long (at most 30): whole nights.",
    )


@pytest.mark.parametrize("doc", CHINESE)
def test_a_chinese_docstring_is_read(registry, doc):
    assert described(registry, doc) == ("查找酒店。", "城市，如：北京", "晚数")


@pytest.mark.parametrize(
    "doc",
    [
        "Returns the hotels of a town.",
        "返回：某个城市的酒店",
        "Find a hotel.\n\nNote:\n    Not for hostels.\n\nExamples:\n    find('Oslo', 2)",
    ],
)
def test_other_prose_stays_in_the_description(registry, doc):
    assert described(registry, doc) == (doc, None, None)


def test_a_docstring_may_open_with_its_parameters(registry):
    assert described(registry, "Args:\n    city: The town.\n    nights: How long.\n") == (
        "",
        "The town.",
        "How long.",
    )
