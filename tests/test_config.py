import pytest

from toolcrib import Principal, ToolcribError, ToolRegistry

TOOLS = '''
from toolcrib import tool

@tool(group="money")
def refund(amount: float):
    """退款。"""
    return amount

def helper(): ...
'''
CONFIG = """
store = "data/${STORE_NAME:-shop}.db"

[sources.shop]
description = "订单与退款"
module = "shop_tools"

[scenes]
support = ["shop"]

[tools.refund]
roles = ["support"]

[[policy.rules]]
tool = "refund"
when = { amount = { above = 500 } }
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "shop_tools.py").write_text(TOOLS, encoding="utf-8")

    def load(text, encoding="utf-8"):
        (tmp_path / "toolcrib.toml").write_text(text, encoding=encoding, newline="\r\n")
        return ToolRegistry.from_config(tmp_path / "toolcrib.toml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_config_builds_the_registry_from_its_own_folder(load, tmp_path, encoding):
    with load(CONFIG, encoding) as registry:
        tools = registry.tools(scene="support", principal=Principal("ann", ["support"]))
        assert [(tool.name, tool.groups) for tool in tools] == [("refund", ("shop", "money"))]
        assert registry.groups["shop"] == "订单与退款"
        assert [tools.execute("refund", {"amount": n}).status for n in (500, 501)] == ["ok", "pending"]
        assert registry.execute("refund", {"amount": 1}).status == "denied"
    assert (tmp_path / "data" / "shop.db").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[tools.refund]", "[tools.refnud]", "Did you mean 'refund'"),
        ("roles =", "role =", "Did you mean 'roles'"),
        ("[scenes]", "[scene]", "Did you mean 'scenes'"),
        ('["shop"]', '["shops"]', "'shops', which is no group"),
        ("[[policy.rules]]", "[policy.rules]", "double brackets"),
        ('tool = "refund"', 'tool = "refnud"', "'refnud': no tool has that name. Did you mean 'refund'"),
        ("above", "over", "when must be"),
        ('"shop_tools"', '"absent"', r"\[sources.shop\]: Cannot import 'absent'"),
        ("module =", "modul =", "needs one of these keys"),
        ("[scenes]", "[scenes", "not valid TOML.*line 8"),
        (":-shop", "", "STORE_NAME is not set"),
        ("[scenes]", "[limits]\nresult_chars = 0\n[scenes]", "result_chars must be"),
    ],
)
def test_a_mistake_is_named(load, old, new, message):
    with pytest.raises(ToolcribError, match=message):
        load(CONFIG.replace(old, new))


def test_a_module_that_fails_is_named_with_its_line(load, tmp_path):
    (tmp_path / "shop_tools.py").write_text("x = 1\n1 / 0\n")
    with pytest.raises(ToolcribError, match=r"ZeroDivisionError.*shop_tools\.py, line 2"):
        load(CONFIG)


@pytest.mark.parametrize(("city", "encoding"), [("Zürich", "cp1252"), ("杭州", "gbk")])
def test_a_policy_reads_alike_in_an_older_encoding(load, city, encoding):
    with load(f"[[policy.require]]\nthat = \"args.city != '{city}'\"\n", encoding) as registry:
        registry.register(lambda city: None, name="ship")
        assert registry.execute("ship", {"city": city}).status == "denied"


@pytest.mark.parametrize(
    "text",
    ["a = " + "[" * 5000 + "]" * 5000, "a = " + "{a = " * 70 + "1" + "}" * 70, "a." * 100_000 + "a = 1"],
    ids=["arrays", "tables", "a dotted key"],
)
def test_deep_toml_is_refused(load, text):
    with pytest.raises(ToolcribError, match="more than 64 levels"):
        load(text)
