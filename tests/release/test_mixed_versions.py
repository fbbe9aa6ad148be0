"""Today's client with a release's server, and the reverse."""

import json
import re

import pytest

import toolcrib
from tests.scripts import calling, scripted
from tests.server.processes import serving
from tests.server.serving import http_client, served
from toolcrib import Principal

VERSIONS_DIFFER = r"runs toolcrib 0\.1, and this client needs 0\.2 or later\. The versions differ"
SHOP = """
import toolcrib
registry = toolcrib.ToolRegistry("shop.db")
registry.register(lambda order, pin: "已退款", name="refund", risk="high", redact="pin")
registry.register(lambda: "x" * 20_000 + "end", name="dump")

@registry.tool
def shops(context: toolcrib.Context):
    return context.principal.attributes["shops"]
"""
KEYS = """
import sys, toolcrib
from toolcrib.store.keys import Keys
with toolcrib.ToolRegistry(sys.argv[1]) as registry:
    keys = Keys(registry._runtime.store.database)
    print(keys.create("agent", ["delegate"])[0], keys.create("ops", ["admin", "approver"])[0])
"""
CLIENT = """
import sys, toolcrib
with toolcrib.connect(sys.argv[1], api_key=sys.argv[2]) as remote:
    tools, ann = remote.tools(), toolcrib.Principal("ann", attributes={"city": "杭州"})
    cut = tools.execute("dump")
    print(tools.execute("get_call_result", {"id": cut.id, "offset": 20_000}).text)
    print(remote.wait(remote.execute("refund", principal=ann).id, 0.05).status, remote.result("none").status)
    try:
        remote.get("none")
    except LookupError as error:
        print(error)
"""


def test_a_server_of_0_1_is_refused_with_both_versions(release, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP, encoding="utf-8")
    with (
        serving(tmp_path, "--app", "shop", "--no-auth", environment=release.environment) as server,
        pytest.raises(toolcrib.ToolcribError, match=VERSIONS_DIFFER),
    ):
        toolcrib.connect(server.url)


def test_a_server_of_0_1_that_lists_no_tool_is_known_by_its_first_result(release, tmp_path):
    (tmp_path / "empty.py").write_text("import toolcrib\nregistry = toolcrib.ToolRegistry()")
    with (
        serving(tmp_path, "--app", "empty", "--no-auth", environment=release.environment) as server,
        toolcrib.connect(server.url) as remote,
    ):
        result = remote.execute("refund")
        assert result.status == "unknown" and re.search(VERSIONS_DIFFER, result.text)
        assert re.search(VERSIONS_DIFFER, remote.result("none").text)


def test_todays_client_works_with_a_server_of_0_2(release_0_2, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP, encoding="utf-8")
    key, operator = release_0_2.run(KEYS, tmp_path / "shop.db").split()
    with (
        serving(tmp_path, "--app", "shop", environment=release_0_2.environment) as server,
        toolcrib.connect(server.url, api_key=key) as remote,
        http_client(server.url, operator) as ops,
    ):
        assert "read_only" not in ops.get("/v1/tools/dump").json()  # So it is the old one.
        tools = remote.tools()
        cut = tools.execute("dump")
        assert tools.execute("get_call_result", {"id": cut.id, "offset": 20_000}).text == "end"
        assert remote.execute("shops", principal=Principal("ann", [], {"shops": {"12"}})).value == ["12"]
        with pytest.raises(LookupError):
            remote.get("none")

        agent = scripted(remote, calling(("refund", {"order": "A", "pin": "864213"})), {"content": "好了"})
        events = list(agent.stream("退款"))
        run = events[-1].run
        assert "864213" not in json.dumps([event.arguments for event in events])
        ops.post("/v1/tools/refund/disable")
        ops.post(f"/v1/approvals/{run.pending[0].id}/approve")
        assert agent.resume(run.id).status == "paused"
        ops.post("/v1/tools/refund/enable")
        assert agent.resume(run.id).messages[-2]["content"] == "已退款"

        chat = remote.conversation()
        waiting = chat.execute("refund", {"order": "B", "pin": "1"})
        assert [(each.id, each.status) for each in chat.records()] == [(waiting.id, "pending")]
        assert remote.approvals.get(waiting.id).principal.id == "key:agent"


@pytest.mark.parametrize("release_name", ["release", "release_0_2"])
def test_a_released_client_works_with_todays_server(release_name, registry, request):
    registry.register(lambda pin="": "已退款", name="refund", risk="high", redact="pin")
    registry.register(lambda: "x" * 20_000 + "end", name="dump")
    with served(registry) as server:
        printed = request.getfixturevalue(release_name).run(CLIENT, server.url, server.key("delegate"))
    assert printed.splitlines() == ["end", "pending not_found", "There is no tool 'none'."]
