"""Questions over MCP and REST: a handler's own, and an upstream's in each protocol."""

import asyncio
from datetime import date
from enum import StrEnum

import pytest
from mcp_types import ElicitResult
from pydantic import BaseModel

from tests.server.mcp.clients import call_id, connected, post, status, text
from tests.server.serving import served
from tests.sources.upstreams import McpUpstream, definition, open_gateway
from tests.support import eventually
from toolcrib import Context, Principal

pytestmark = pytest.mark.anyio

ANN, BOB = Principal("ann"), Principal("bob")


class Cabin(StrEnum):
    SEAT = "硬座"
    BED = "卧铺"


class Ticket(BaseModel):
    cabin: Cabin
    day: date | None = None


class Party(BaseModel):
    tickets: list[Ticket]


class Filling:
    """An elicitation callback that gives each answer in turn. None declines."""

    def __init__(self, *answers):
        self.answers, self.forms = list(answers), []

    async def __call__(self, context, params):
        self.forms.append(params)
        content = self.answers.pop(0)
        return ElicitResult(action="decline" if content is None else "accept", content=content)


@pytest.fixture
def server(registry, serve):
    async def book(context: Context, nested: bool = False) -> Ticket:
        """Book a ticket."""
        return await context.ask("要哪种票？", Party if nested else Ticket)

    registry.register(book)
    for risk in ("medium", "high"):
        registry.register(book, name=f"book_{risk}", risk=risk)
    return serve(registry)


async def test_a_form_is_flat_and_a_wrong_answer_is_asked_for_again(server, protocol):
    user = Filling({"cabin": "站票"}, {"cabin": "卧铺", "day": "2027-02-01"}, None)
    async with connected(f"{server.url}/mcp", protocol, server.key(), elicitation_callback=user) as client:
        await client.list_tools()
        assert (await client.call_tool("book")).structured_content == {"cabin": "卧铺", "day": "2027-02-01"}
        assert status(await client.call_tool("book")) == "denied"
        assert "cannot ask" in text(await client.call_tool("book", {"nested": True}))
    fields = user.forms[0].requested_schema["properties"]
    assert (fields["cabin"]["enum"], fields["day"]["format"]) == (["硬座", "卧铺"], "date")
    assert user.forms[0].message == "要哪种票？"
    assert "does not fit" in user.forms[1].message


async def test_a_client_that_cannot_ask_is_told_why(server, registry, protocol):
    async with connected(f"{server.url}/mcp", protocol, server.key()) as client:
        result = await client.call_tool("book")
    assert result.is_error
    assert registry.result(call_id(result)).reason.code == "nobody_to_ask"


async def test_a_question_follows_a_confirmation_or_an_approval(server, registry, protocol):
    user = Filling({}, {"cabin": "硬座"}, {"cabin": "卧铺"})
    async with connected(f"{server.url}/mcp", protocol, server.key(), elicitation_callback=user) as client:
        assert (await client.call_tool("book_medium")).structured_content["cabin"] == "硬座"
        id = call_id(await client.call_tool("book_high"))
        registry.approvals.approve(id, by=Principal("boss", ["approver"]))
        await asyncio.to_thread(eventually, lambda: registry.result(id).question)
        assert "卧铺" in text(await client.call_tool("get_call_result", {"id": id}))


def test_nobody_else_answers(server):
    ann, others = server.client(), [server.client(), server.client("admin"), server.client("delegate")]
    state = post(ann, "tools/call", {"name": "book"}).json()["result"]["requestState"]
    id, data = state.partition(".")[0], {"cabin": "硬座"}
    responses = {"ticket": {"action": "accept", "content": data}}
    again = {"name": "book", "requestState": state, "inputResponses": responses}
    for other in others:
        assert post(other, "tools/call", again).json()["error"]["code"] == -32602
        assert other.post(f"/v1/calls/{id}/answer", json={"data": data}).status_code == 404
    assert post(ann, "tools/call", again | {"arguments": {"nested": True}}).json()["error"]["code"] == -32602
    assert ann.get(f"/v1/calls/{id}").json()["question"]["message"] == "要哪种票？"
    assert ann.post(f"/v1/calls/{id}/answer", json={"data": data}).json()["value"]["cabin"] == "硬座"
    assert post(ann, "tools/call", again).json()["result"]["structuredContent"]["cabin"] == "硬座"


WAYS = [(transport, protocol) for transport in ("stdio", "http") for protocol in ("stateless", "handshake")]
WAYS += [("sse", "handshake")]


@pytest.fixture(scope="module", params=WAYS, ids="-".join)
def gateway(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("asking")
    with McpUpstream(folder, *request.param) as upstream:
        upstream.offer(definition("ask"))
        source = upstream.settings | {"connect_timeout_seconds": 60}
        with open_gateway(folder, {"up": source}) as registry, served(registry) as server:
            yield request.param, registry, server


async def test_an_upstreams_question_reaches_the_client(gateway, protocol):
    _, registry, server = gateway
    url, user, arguments = f"{server.url}/mcp", Filling({"city": "杭州"}, None), {"message": "去哪里？"}
    async with connected(url, protocol, server.key(), elicitation_callback=user) as client:
        accepted, declined = [(await client.call_tool("up__ask", arguments)) for _ in range(2)]
    assert accepted.structured_content == {"action": "accept", "content": {"city": "杭州", "nights": 1}}
    assert declined.structured_content["action"] == "decline"
    assert (user.forms[0].message, user.forms[0].requested_schema["required"]) == ("去哪里？", ["city"])
    async with connected(url, protocol, server.key()) as client:
        unasked = await client.call_tool("up__ask", arguments)
    assert registry.result(call_id(unasked)).reason.code == "nobody_to_ask"


async def test_a_question_never_reaches_another_caller(gateway, monkeypatch):
    way, registry, _ = gateway
    monkeypatch.setattr("toolcrib.sources.mcp.eliciting._WAIT_SECONDS", 0.1)
    ann = await registry.aexecute("up__ask", {"message": "Ann?"}, principal=ANN)
    bob = await registry.aexecute("up__ask", {"message": "Bob?"}, principal=BOB)
    assert ann.question.message == "Ann?"
    if way in (("stdio", "handshake"), ("sse", "handshake")):  # Nothing says which call a question is for.
        assert (bob.status, bob.question) == ("error", None)
        assert "which caller" in bob.text
    else:
        assert bob.question.message == "Bob?"
        assert (await registry.aanswer(bob.id, {"city": "Oslo"})).value["content"]["city"] == "Oslo"
    assert (await registry.aanswer(ann.id, {"city": "杭州"})).value["content"]["city"] == "杭州"


def test_a_tenants_question_is_not_reached_from_another_tenant(gateway):
    _, registry, server = gateway
    ann = server.client(name="ann", tenant="甲")
    asked = ann.post("/v1/tools/up__ask/call", json={"message": "去哪里？"}).json()
    path, answer = f"/v1/calls/{asked['id']}", {"data": {"city": "杭州"}}
    assert asked["question"]["message"] == "去哪里？"
    admin, namesake = server.client("admin", "approver", tenant="乙"), Principal("key:ann", tenant="乙")
    assert admin.get(path).status_code == admin.post(f"{path}/answer", json=answer).status_code == 404
    assert registry.answer(asked["id"], answer["data"], principal=namesake).status == "not_found"
    assert ann.post(f"{path}/answer", json=answer).json()["value"]["content"]["city"] == "杭州"


async def test_a_question_finds_its_call_among_others(gateway):
    registry = gateway[1]
    asking = asyncio.create_task(registry.aexecute("up__ask", {"message": "Ann?"}, principal=ANN))
    others = await asyncio.gather(*(registry.aexecute("up__count", principal=BOB) for _ in range(5)))
    assert [each.status for each in others] == ["ok"] * 5
    assert (await registry.aanswer((await asking).id, {"city": "杭州"}, principal=ANN)).status == "ok"
