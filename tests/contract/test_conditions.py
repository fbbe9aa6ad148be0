"""What a condition can know, on both backends."""

import asyncio

import pytest

import toolcrib
from tests.server.mcp.clients import MODERN, connected
from tests.server.serving import served
from toolcrib import Agent, Policy, Principal, Require, ToolcribError, ToolRegistry
from toolcrib.testing import ScriptedModel

ANN = Principal("ann")
A7 = {"order_id": "A7"}


@pytest.fixture
def registry():
    own = "lookup('get_order', args).user == calls('find_*')[0].result && user_messages == ['退款']"
    with ToolRegistry(policy=Policy(require=[Require(tool="refund", that=own)])) as registry:
        registry.register(lambda: "ann", name="find_user")
        registry.register(lambda order_id: {"user": "ann", "note": "vip"}, name="get_order", read_only=True)
        registry.register(lambda order_id: "Refunded.", name="refund")
        yield registry


def test_a_conversation_takes_what_the_user_said(backend):
    chat = backend.conversation("工单", principal=ANN)
    chat.execute("find_user")
    backend.conversation("工单", principal=Principal("bob")).add_user_message("退款")
    assert chat.execute("refund", A7).status == "denied"
    chat.add_user_message("退款")
    assert chat.execute("refund", A7).status == "ok"
    assert [each.tool for each in chat.records()] == ["find_user", "refund", "refund"]


def test_an_agent_brings_its_prompt_and_keeps_related_calls_in_order(backend):
    model = ScriptedModel([[("find_user", {}), ("refund", A7)], "Done."])
    Agent(model, backend).run("退款", principal=ANN)
    assert model.requests[-1]["messages"][-1]["content"] == "Refunded."


def test_over_rest_only_an_administrator_reads_a_lookup(registry):
    with served(registry) as server:
        key, admin = server.key("delegate"), server.client("admin")
        http, headers = server.client_with(key), {"Toolcrib-Conversation": "c"}
        assert http.post("/v1/user-messages", json={"text": "退款"}).status_code == 400
        http.post("/v1/tools/refund/call", json=A7, headers=headers)
        with toolcrib.connect(server.url, api_key=key) as remote:
            remote.execute("refund", A7, principal=ANN)
        for lookup in registry.audit.query(tool="get_order"):
            assert [each.get(f"/v1/calls/{lookup.id}").status_code for each in (http, admin)] == [404, 200]
        for path in ("/v1/calls", "/v1/conversation"):
            assert "vip" not in http.get(path, headers=headers).text
        assert admin.get("/v1/calls").text.count("vip") == 2


def test_a_message_that_the_policy_reads_is_never_lost_in_silence(registry):
    with served(registry) as server:
        remote = toolcrib.connect(server.url, api_key=server.key())
        remote.tools()
    with remote, pytest.raises(ToolcribError, match="was not kept"):
        remote.conversation().add_user_message("No, stop.")


def test_an_mcp_client_shares_the_conversation_that_rest_tells_of_the_user(registry):
    async def refund(url, key, headers):
        async with connected(f"{url}/mcp", MODERN, key, headers) as client:
            await client.call_tool("find_user", {})
            return (await client.call_tool("refund", A7)).model_dump_json()

    with served(registry) as server:
        key, headers = server.key(), {"Toolcrib-Conversation": "c"}
        refused = asyncio.run(refund(server.url, key, headers))
        server.client_with(key).post("/v1/user-messages", json={"text": "退款"}, headers=headers)
        assert "Refunded." in asyncio.run(refund(server.url, key, headers))
    assert "does not allow" in refused and "vip" not in refused
