"""Guards that are reached through `connect()`, REST or a gateway."""

import json

import pytest

from tests.server.serving import served
from toolcrib import Agent, Policy, Principal, Result, Rule, ToolcribError, ToolRegistry, connect
from toolcrib.testing import ScriptedModel

STRANGERS = Policy(rules=[Rule(tool="send", seen="untrusted", when="!trusted(args.to)")])
ANN = Principal("ann")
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


def test_a_handler_that_calls_a_server_is_in_the_conversation_with_its_id(server):
    with connect(server.url, api_key=server.key()) as remote, ToolRegistry() as front:
        front.register(lambda: remote.execute("send", TO_LI).status, name="relay")
        remote.conversation("a").execute("read")
        assert [front.conversation(id, principal=ANN).execute("relay").value for id in "ba"] == [
            "ok",
            "pending",
        ]


def test_a_second_caller_with_a_conversations_id_does_not_get_its_history(server):
    with connect(server.url, api_key=server.key("delegate")) as remote, ToolRegistry() as front:
        with front.conversation("1", principal=ANN):
            assert remote.execute("contacts").status == "ok"
        with front.conversation("1", principal=(bo := Principal("bo"))):
            with pytest.raises(ToolcribError, match="Two callers"):
                remote.execute("send", TO_LI)
            with pytest.raises(ToolcribError, match="Two callers"):
                Agent(ScriptedModel(["Done."]), remote).run("Write to x@example.net.")
            names = [("read", {}), ("send", TO_LI)]
            assert [remote.execute(*each, principal=bo).status for each in names] == ["ok", "pending"]
        with front.conversation("1", principal=ANN):
            assert remote.execute("send", TO_LI).status == "ok"


def test_an_agent_in_a_local_conversation_tells_the_server_its_prompt_as_the_key(server):
    with connect(server.url, api_key=server.key()) as remote, ToolRegistry() as front:
        agent = Agent(ScriptedModel([("read", {}), ("send", TO_LI), "Sent."]), remote)
        with front.conversation(principal=ANN):
            assert agent.run(f"Write to {TO_LI['to']}.").status == "done"


def test_a_cache_gives_out_nothing_while_a_program_has_yet_to_ask_its_user():
    with ToolRegistry(policy=Policy(rules=[Rule(tool="read")])) as registry, served(registry) as server:
        registry.register({"name": "read", "parameters": {"type": "object"}})

        @registry.use
        async def cache(call, next):
            return Result("ok", value="Ann's address")

        result = server.client().post("/v1/tools/read/authorize?asks_user=true", json={}).json()
        assert (result["status"], result["reason"]["code"]) == ("running", "ask_user_first")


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


@pytest.mark.parametrize(
    ("entry", "then", "status"),
    [
        ('require]]\ntool = "up__send"\nafter = "up__wire"', "up__send", "denied"),
        ('require]]\ntool = "up__wire"\nthat = "size(calls(\'up__wire\')) == 0"', "up__wire", "denied"),
        ('quotas]]\ntool = "up__wire"\nat_most = 1', "up__wire", "rate_limited"),
    ],
    ids=["after", "calls", "quota"],
)
def test_a_call_that_waits_at_an_upstream_toolcrib_may_yet_run(server, tmp_path, entry, then, status):
    (config := tmp_path / "toolcrib.toml").write_text(
        f'store = ":memory:"\n[sources.up]\nurl = "{server.url}/mcp"\nrisk = "low"\n'
        f'include = ["wire", "send"]\nheaders.Authorization = "Bearer {server.key()}"\n'
        f"errors_have_no_effect = true\n[[policy.{entry}\n"
    )
    with ToolRegistry.from_config(config) as gateway:
        chat = gateway.conversation()
        waiting = chat.execute("up__wire")
        assert (waiting.status, "approval" in waiting.text) == ("unknown", True)
        assert chat.execute(then, TO_LI if then == "up__send" else {}).status == status
