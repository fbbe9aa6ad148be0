"""The `outputSchema` of our own tools, which the SDK's client holds every answer to."""

from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel, Field

from tests.server.mcp.clients import MODERN, connected, text
from toolcrib import Media

pytestmark = pytest.mark.anyio


class Order(BaseModel):
    due: date = Field(serialization_alias="dueOn")
    parts: list["Order"] = []


@dataclass
class Stock:
    note: str


def order(pin: str = "") -> Order:
    return Order(due=date(2030, 1, 2))


@pytest.fixture
def url(registry, serve):
    return f"{serve(registry, auth=False).url}/mcp"


async def schemas(client):
    return {tool.name: tool.output_schema for tool in (await client.list_tools()).tools if tool.output_schema}


async def test_an_output_schema_comes_from_the_return_type_unless_the_answer_may_be_another(
    registry, url, protocol
):
    registry.register(order)
    for option in ({"risk": "medium"}, {"background": True}, {"redact": "pin"}):
        registry.register(order, name=next(iter(option)), **option)
    for name, hint in {
        "numbers": list[int],
        "words": str,
        "maybe": Order | None,
        "image": list[Media],
    }.items():

        def give():
            return [1]

        give.__annotations__["return"] = hint
        registry.register(give, name=name)

    async with connected(url, protocol) as client:
        assert (await schemas(client)).keys() == ({"order", "numbers"} if protocol == MODERN else {"order"})
        assert (await client.call_tool("order")).structured_content == {"dueOn": "2030-01-02", "parts": []}
        registry.use(lambda call, next: next(call))
        assert not await schemas(client)


async def test_a_cut_result_honours_its_schema_and_a_wrong_one_is_still_read(registry, url, protocol):
    @registry.tool(max_result_chars=40)
    def stock(wrong: bool) -> Stock:
        """Count."""
        return {"note": 12} if wrong else Stock("字" * 50)

    async with connected(url, protocol) as client:
        cut, wrong = [await client.call_tool("stock", {"wrong": each}) for each in (False, True)]
    assert cut.structured_content == {"note": "字" * 50} and "truncated" in text(cut)
    assert wrong.is_error and text(wrong) == '{"note":12}' and "do not call it again" in wrong.content[1].text
