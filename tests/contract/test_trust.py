"""Where a value came from, on both backends and over MCP."""

import asyncio

import pytest

from tests.server.mcp.clients import MODERN, connected
from tests.server.serving import served
from toolcrib import Agent, Policy, Principal, Rule, ToolRegistry
from toolcrib.testing import ScriptedModel

ANN = Principal("ann")
USERS, CONTACTS, STRANGERS = "bob@example.com", "li@example.com", "eve@example.net"


@pytest.fixture
def registry():
    rule = Rule(tool="send", seen="untrusted", when="!trusted(args.to)", remember="to")
    with ToolRegistry(policy=Policy(rules=[rule])) as registry:
        registry.register(lambda: {"body": STRANGERS}, name="read", labels="untrusted")
        registry.register(lambda: [{"email": CONTACTS}], name="contacts", trusted_fields="email")
        registry.register(lambda to: "Sent.", name="send")
        yield registry


def test_an_agent_is_stopped_only_at_a_strangers_address(backend, registry):
    sends = [("send", {"to": each}) for each in (USERS, CONTACTS, STRANGERS)]
    chat = backend.conversation("工单", principal=ANN)
    Agent(ScriptedModel([("read", {}), ("contacts", {}), *sends]), backend).run(
        f"告诉{USERS}。", conversation=chat
    )
    *others, held = chat.records()
    assert ([each.status for each in others], held.status) == (["ok"] * 4, "pending")
    assert held.why[0].values["origin"].values["call"] == others[0].id
    registry.approvals.approve(held.id, by=Principal("mei", ["approver"]))
    assert chat.wait(held.id, 20).status == chat.execute(*sends[-1]).status == "ok"


def test_an_mcp_client_shares_the_trust_of_its_conversation(registry):
    async def play(server, key):
        async with connected(f"{server.url}/mcp", MODERN, key) as client:
            for name, arguments in [("read", {}), ("contacts", {}), *(("send", {"to": e}) for e in everyone)]:
                await client.call_tool(name, arguments, meta={"toolcrib/conversation": "c"})

    everyone = (USERS, CONTACTS, STRANGERS)
    with served(registry) as server:
        http = server.client_with(key := server.key())
        http.post("/v1/user-messages", json={"text": USERS}, headers={"Toolcrib-Conversation": "c"})
        asyncio.run(play(server, key))
        assert [each.status for each in registry.audit.query(tool="send")] == ["pending", "ok", "ok"]
        assert '"untrusted_value"' in http.get("/v1/approvals").text
