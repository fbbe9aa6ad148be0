import asyncio
from contextlib import ExitStack

import pytest
from mcp_types import INVALID_PARAMS, ErrorData

from tests.server.mcp.clients import LEGACY, MODERN, User, call_id, connected, post, status, text
from tests.server.serving import served
from tests.support import eventually
from toolcrib import Policy, Principal, Rule, StoreError, ToolRegistry

pytestmark = pytest.mark.anyio

BOSS = Principal("boss", ["approver"])
ACCEPT = {"confirm": {"action": "accept", "content": {}}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def shop(paid):
    """`shop(...)` serves a registry whose one tool pays."""

    def pay(to: str, pin: str = "") -> str:
        """Pay someone."""
        paid.append(to)
        return f"paid {to}"

    def start(store=None, *, policy=None, risk="medium", **options):
        registry = stack.enter_context(ToolRegistry(store, policy=policy))
        registry.register(pay, risk=risk, redact=["pin"], **options)
        return stack.enter_context(served(registry))

    with ExitStack() as stack:
        yield start


def connect(server, protocol, user=None, query=""):
    return connected(f"{server.url}/mcp{query}", protocol, server.key(), elicitation_callback=user)


async def result_of(client, waiting):
    async with asyncio.timeout(15):
        while True:
            answer = text(await client.call_tool("get_call_result", {"id": call_id(waiting)}))
            if not answer.startswith(("Status: pending", "Status: running")):
                return answer


async def test_the_user_sees_the_exact_arguments_and_confirms_each_call(shop, paid, protocol):
    server, user = shop(rate_limit="2/minute"), User("accept")
    async with connect(server, protocol, user) as client:
        results = [await client.call_tool("pay", {"to": "张三\u202e", "pin": "9876x"}) for _ in range(2)]
    assert [status(each) for each in results] == ["ok", "ok"] and len(paid) == len(user.questions) == 2
    assert 'to: "张三\\u{202E}"' in user.questions[0] and "9876x" not in user.questions[0]
    approval = server.service.registry.approvals.get(call_id(results[0]))
    assert [decision.by for decision in approval.decisions] == [approval.principal.id]


async def test_a_declined_call_never_runs(shop, paid, protocol):
    async with connect(shop(), protocol, User("decline")) as client:
        result = await client.call_tool("pay", {"to": "ann"})
    assert (status(result), result.is_error, paid) == ("denied", True, [])


@pytest.mark.parametrize("user", [None, User("cancel")], ids=["cannot ask", "dismissed"])
async def test_an_unanswered_call_waits_in_the_queue_and_its_result_can_be_had(shop, paid, protocol, user):
    server = shop()
    async with connect(server, protocol, user) as client:
        waiting = await client.call_tool("pay", {"to": "ann"})
        assert (status(waiting), waiting.is_error, paid) == ("pending", False, [])
        assert f"{server.by_name}/approvals/{call_id(waiting)}" in text(waiting)
        assert "get_call_result" in text(waiting)
        server.service.registry.approvals.approve(call_id(waiting), by=BOSS)
        assert await result_of(client, waiting) == "paid ann"
    assert paid == ["ann"]


@pytest.mark.parametrize(
    "setting",
    [
        {"risk": "high"},
        {"risk": "high", "policy": Policy(self_approval=True)},
        {"policy": Policy(rules=[Rule(second_factor=True)])},
        {"policy": Policy(rules=[Rule(role="finance")])},
        {"policy": Policy(rules=[Rule(self_approval=False)])},
    ],
)
def test_what_the_requester_may_not_confirm_is_neither_asked_nor_taken(shop, paid, setting):
    http, call = shop(**setting).client("approver", "finance"), {"name": "pay", "arguments": {"to": "ann"}}
    waiting = post(http, "tools/call", call).json()["result"]["_meta"]
    answer = {"requestState": waiting["toolcrib/id"], "inputResponses": ACCEPT}
    again = post(http, "tools/call", call | answer).json()["result"]["_meta"]
    assert (waiting["toolcrib/status"], again["toolcrib/status"], paid) == ("pending", "pending", [])


async def test_the_requester_counts_as_one_of_two_approvers(shop, paid):
    server, user = shop(policy=Policy(approvers=2)), User("accept")
    async with connect(server, MODERN, user) as client:
        results = [await client.call_tool("pay", {"to": "ann"}) for _ in range(2)]
        assert ([status(each) for each in results], len(user.questions), paid) == (["pending"] * 2, 1, [])
        server.service.registry.approvals.approve(call_id(results[0]), by=BOSS)
        assert await result_of(client, results[0]) == "paid ann"


async def test_a_key_that_acts_for_others_and_a_call_too_long_to_read_go_to_the_queue(shop):
    server, user = shop(), User("accept")
    url, claim = f"{server.url}/mcp", {"Toolcrib-Principal": '{"id": "ann"}'}
    async with connected(url, MODERN, server.key("delegate"), claim, elicitation_callback=user) as client:
        assert status(await client.call_tool("pay", {"to": "ann"})) == "pending"
    async with connect(server, MODERN, user) as client:
        assert status(await client.call_tool("pay", {"to": "a" * 30_000})) == "pending"
    assert user.questions == []


def test_an_answer_holds_for_one_call_and_caller_once_and_on_any_replica(store, shop, paid):
    first, second = shop(store), shop(store)
    key, call = first.key(), {"name": "pay", "arguments": {"to": "ann", "pin": "9876x"}}
    asked = post(first.client_with(key), "tools/call", call).json()["result"]
    http, answered = second.client_with(key), call | {"requestState": asked["requestState"]}
    assert post(http, "tools/call", answered).json()["result"]["resultType"] == "input_required"
    answered["inputResponses"] = ACCEPT
    for client, request in [
        (http, answered | {"arguments": {"to": "bob", "pin": "9876x"}}),
        (http, answered | {"arguments": {"to": "ann", "pin": "0000"}}),
        (http, answered | {"requestState": "\0"}),
        (second.client(), answered),
    ]:
        assert post(client, "tools/call", request).json()["error"]["code"] == INVALID_PARAMS
    assert paid == [] and len(second.service.registry.audit.query(status="invalid")) == 4
    for _ in range(2):
        assert post(http, "tools/call", answered).json()["result"]["content"][0]["text"] == "paid ann"
    assert paid == ["ann"]


@pytest.mark.parametrize("failing", ["get", "transaction"])
def test_an_answer_in_an_outage_does_not_invite_a_second_call(shop, paid, monkeypatch, failing):
    def down(_):
        raise StoreError("The store is down.")

    server, call = shop(), {"name": "pay", "arguments": {"to": "ann"}}
    http = server.client()
    id = post(http, "tools/call", call).json()["result"]["requestState"]
    monkeypatch.setattr(server.service.runtime.store.calls, failing, down)
    result = post(http, "tools/call", call | {"requestState": id, "inputResponses": ACCEPT}).json()["result"]
    assert "Do not repeat" in result["content"][0]["text"]
    assert (result["_meta"]["toolcrib/id"], paid) == (id, [])


async def test_a_call_through_call_tool_is_confirmed_as_itself(shop, protocol):
    user = User("accept")

    async with connect(shop(), protocol, user, "?on_demand=true") as client:
        wrapped = {"name": "pay", "arguments": {"to": "ann"}}
        assert text(await client.call_tool("call_tool", wrapped)) == "paid ann"
    assert "asks to call pay" in user.questions[0]


async def test_a_confirmed_background_call_is_followed_by_id(shop):
    async with connect(shop(background=True), MODERN, User("accept")) as client:
        assert await result_of(client, await client.call_tool("pay", {"to": "ann"})) == "paid ann"


async def test_a_client_that_fails_to_ask_leaves_the_call_waiting(shop):
    async def fail(context, params):
        return ErrorData(code=-32603, message="No window.")

    async with connect(shop(), LEGACY, fail) as client:
        assert status(await client.call_tool("pay", {"to": "ann"})) == "pending"


async def test_cancelling_during_the_question_withdraws_the_call(shop):
    server, asked = shop(), asyncio.Event()

    async def ponder(context, params):
        asked.set()
        await asyncio.sleep(60)

    async with connect(server, LEGACY, ponder) as client:
        call = asyncio.create_task(client.call_tool("pay", {"to": "ann"}))
        await asked.wait()
        call.cancel()
        await asyncio.to_thread(eventually, lambda: server.service.registry.audit.query(status="cancelled"))
    assert server.service.registry.approvals.pending() == []
