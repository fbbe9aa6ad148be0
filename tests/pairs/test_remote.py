"""Guards that are reached through `connect()`, REST or a gateway."""

import json

import pytest

from tests.server.serving import served
from toolcrib import Agent, Policy, Principal, Rule, ToolRegistry, connect
from toolcrib.testing import ScriptedModel

STRANGERS = Policy(rules=[Rule(tool="send", seen="untrusted", when="!trusted(args.to)")])
TO_LI = {"to": "li.na@example.com"}


@pytest.fixture
def registry():
    with ToolRegistry(policy=STRANGERS) as registry:
        for name in ("read", "收件箱.read"):
            registry.register(lambda: "Write to Li.", name=name, labels=["untrusted"])
        registry.register(lambda: TO_LI, name="contacts", trusted_fields=["to"])
        registry.register(lambda to: "Sent.", name="send")
        registry.register(lambda: "Wired.", name="wire", risk="high")
        yield registry


@pytest.fixture
def server(registry):
    with served(registry) as server:
        yield server


def test_handlers_that_call_a_server_keep_apart_two_callers_conversations_with_one_id(server):
    with connect(server.url, api_key=server.key()) as remote, ToolRegistry() as front:

        @front.tool
        def relay(name: str) -> str:
            return remote.execute(name, TO_LI if name == "send" else {}).status

        def send_after(tenant, *names):
            chat = front.conversation("1", principal=Principal("ann", tenant=tenant))
            return [chat.execute("relay", {"name": name}).value for name in (*names, "send")][-1]

        assert send_after("acme", "read", "contacts") == "ok"
        assert send_after("globex", "read") == "pending"


@pytest.mark.parametrize("name", ["read", "收件箱.read"])
def test_a_saved_history_brings_the_labels_of_a_tool_that_the_server_no_longer_lists(registry, server, name):
    key = server.key()
    with connect(server.url, api_key=key) as remote:
        saved = json.dumps(Agent(ScriptedModel([(name, {}), "Read."]), remote).run("Read.").messages)
    assert "Write to Li." in saved
    registry.disable(name)
    with connect(server.url, api_key=key) as remote:
        agent = Agent(ScriptedModel([("send", TO_LI), "Sent."]), remote)
        run = agent.run("Go on.", history=json.loads(saved), conversation=remote.conversation("new"))
        assert run.status == "paused"


def test_a_suspended_key_adds_no_user_message(registry, server):
    client, headers = server.client(name="bot"), {"toolcrib-conversation": "c"}
    registry.suspend(principal="key:bot")
    assert client.post("/v1/user-messages", json={"text": "yes"}, headers=headers).status_code == 403


def test_text_sent_as_a_version_is_not_recorded(registry, server):
    result = server.client().post("/v1/tools/read/call?version=ann@example.com", json={}).json()
    assert (result["status"], registry.audit.get(result["id"]).version) == ("unavailable", "?")


def test_a_call_that_waits_at_an_upstream_toolcrib_meets_no_requirement(server, tmp_path):
    (config := tmp_path / "toolcrib.toml").write_text(
        f'store = ":memory:"\n[sources.up]\nurl = "{server.url}/mcp"\nrisk = "low"\n'
        f'include = ["wire", "send"]\nheaders.Authorization = "Bearer {server.key()}"\n'
        '[[policy.require]]\ntool = "up__send"\nafter = "up__wire"\n'
    )
    with ToolRegistry.from_config(config) as gateway:
        chat = gateway.conversation()
        waiting = chat.execute("up__wire")
        assert (waiting.status, "approval" in waiting.text) == ("error", True)
        assert chat.execute("up__send", TO_LI).status == "denied"
