import asyncio
import functools
import json
import subprocess
import sys
import warnings
from typing import NotRequired, Optional, TypedDict, Unpack

import pytest
from pydantic import Field

import toolcrib
from toolcrib import Context, DefinitionError, Principal


def search(query: str, limit: int = 10, tags: list[str] | None = None):
    """Search the catalog.

    Args:
        query: What to look for.
    """
    return query, limit, tags


def test_a_function_gives_name_description_and_schema(registry, call):
    tool = registry.register(search)
    assert (tool.name, tool.description) == ("search", "Search the catalog.")
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What to look for."},
            "limit": {"type": "integer", "default": 10},
            "tags": {
                "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}],
                "default": None,
            },
        },
        "required": ["query"],
        "additionalProperties": False,
    }
    assert call("search", query="茶") == ("茶", 10, None)


def test_plain_types_do_not_load_pydantic():
    program = (
        "import sys, toolcrib\n"
        "def f(a: str, b: list[int] | None = None): 'Does it.'\n"
        "toolcrib.ToolRegistry().register(f)\n"
        "assert 'pydantic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


class Till:
    """Ring up a sale."""

    def __init__(self, rate):
        self.rate = rate

    def total(self, net: int):
        return net * self.rate

    async def total_later(self, net: int):
        return net * self.rate

    def __call__(self, net: int):
        return net * self.rate

    @classmethod
    def double(cls, net: int):
        return net * 2


class AsyncTill:
    async def __call__(self, net: int):
        await asyncio.sleep(0)
        return net * 2


def scaled(rate, net: int):
    return net * rate


async def scaled_later(net: int, /, rate):
    return net * rate


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (Till(2).total, "total"),
        (Till(2).total_later, "total_later"),
        (Till.double, "double"),
        (Till(2), "Till"),
        (AsyncTill(), "AsyncTill"),
        (functools.partial(scaled, 2), "scaled"),
        (functools.partial(scaled_later, rate=2), "scaled_later"),
        (functools.partial(AsyncTill()), "AsyncTill"),
        (logged(Till(2).total), "total"),
        (logged(Till(2).total_later), "total_later"),
        (functools.partial(logged(scaled), 2), "scaled"),
        (functools.lru_cache(Till(2).total), "total"),
    ],
)
def test_every_kind_of_callable_works(registry, execute, function, name):
    tool = registry.register(function)
    assert tool.name == name
    assert tool.parameters["properties"] == {"net": {"type": "integer"}}
    assert "partial" not in tool.description
    assert execute(registry, name, {"net": 21}).value == 42


def test_a_callable_object_is_described_by_its_class(registry):
    assert registry.register(Till(2)).description == "Ring up a sale."


def test_an_unbound_method_says_to_register_the_bound_one(registry):
    with pytest.raises(DefinitionError, match=r"Till\.total .* bound method"):
        registry.register(Till.total)


def test_a_marked_method_keeps_its_options_once_bound(registry):
    class Shop:
        @toolcrib.tool(name="wipe", risk="high", group="admin")
        def reset(self): ...

    tool = registry.register(Shop().reset, group="ops")
    assert (tool.name, tool.risk, tool.groups) == ("wipe", "high", ("ops",))


@pytest.mark.parametrize("name", ["token", "host", "context"])
def test_what_is_bound_is_hidden_and_cannot_come_in_through_kwargs(registry, call, name):
    def fetch(host, path: str, context: Context, token=None, **options):
        return host, token, options

    tool = registry.register(functools.partial(fetch, "shop.test", token="s3cret"))
    assert name not in json.dumps(tool.parameters)
    assert call("fetch", path="/", page=2) == ("shop.test", "s3cret", {"page": 2})
    refused = registry.execute("fetch", {"path": "/", name: "mine"})
    assert refused.status == "invalid"
    assert name in refused.text


def test_any_legal_name_is_a_parameter(registry, call):
    def odd(self: str, title: str, type: str, model_config: str, schema: str, _id: str, 城市: str = Field()):
        return [self, title, type, model_config, schema, _id, 城市]

    names = ["self", "title", "type", "model_config", "schema", "_id", "城市"]
    with warnings.catch_warnings(action="error"):
        tool = registry.register(odd)
    assert list(tool.parameters["properties"]) == names
    assert call("odd", **{name: name for name in names}) == names


def test_positional_parameters_are_called_by_name(registry, call):
    @registry.tool
    def join(first: str, second: str = "b", /, third: str = "c", *rest: str, glue: str = "-"):
        return glue.join([first, second, third, *rest])

    assert call("join", first="a") == "a-b-c"
    assert call("join", first="a", rest=["d", "e"], glue="") == "abcde"


def test_typed_kwargs_open_the_schema_to_that_type(registry, call):
    @registry.tool
    def weigh(**weights: float):
        return weights

    assert call("weigh", tea=1.5) == {"tea": 1.5}
    assert registry.execute("weigh", {"tea": "heavy"}).status == "invalid"


def test_unpacked_kwargs_are_parameters(registry, call):
    class Filters(TypedDict):
        city: str
        floor: NotRequired[int]

    @registry.tool
    def find(**filters: Unpack[Filters]):
        return filters

    assert registry.get("find").parameters["required"] == ["city"]
    assert call("find", city="Oslo") == {"city": "Oslo"}
    assert registry.execute("find", {"city": "Oslo", "wing": "B"}).status == "invalid"


@pytest.mark.parametrize("hint", [Context, Context | None, Optional[Context], "Context", "toolcrib.Context"])  # noqa: UP045
def test_a_context_is_hidden_and_supplied(registry, hint):
    def whoami(context: hint, /):
        return context.principal.id

    assert registry.register(whoami).parameters["properties"] == {}
    assert registry.execute("whoami", {}, principal=Principal("ann")).value == "ann"


def lines():
    yield "one"


async def lines_later():
    yield "one"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lines, "'lines'.*generator"),
        (lines_later, "'lines_later'.*generator"),
        (lambda: 1, "needs a name"),
        ("search", "made from a function"),
        (logged(lambda *args: 1), "needs a name"),
    ],
)
def test_what_cannot_be_a_tool_is_refused(registry, source, message):
    with pytest.raises(DefinitionError, match=message):
        registry.register(source)


def test_a_decorator_that_hides_the_signature_is_pointed_out(registry):
    with pytest.raises(DefinitionError, match=r"functools\.wraps"):
        registry.register(lambda *args, **kwargs: 1, name="hidden")


@pytest.mark.parametrize("name", [" padded", "two\nlines", "zero\u200bwidth"])
def test_a_name_that_could_mislead_is_refused(registry, name):
    with pytest.raises(DefinitionError, match="one line of text"):
        registry.register(search, name=name)


@toolcrib.tool(risk="high")
def wipe(disk: str, force: bool): ...


class Wiper:
    @toolcrib.tool(risk="high")
    def __call__(self, disk: str): ...


@pytest.mark.parametrize("function", [Wiper(), functools.cache(functools.partial(wipe, force=True))])
def test_a_mark_is_found_under_any_wrapping(registry, function):
    assert registry.register(function, name="wipe").description == ""
    assert registry.execute("wipe", {"disk": "a"}).status == "pending"
