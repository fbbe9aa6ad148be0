"""An upstream's tools on a store that the release wrote, which kept less of their definitions."""

import pytest

from tests.server.processes import serving
from tests.sources.upstreams import ScriptedMcp, definition, write_config
from toolcrib import Principal, ToolRegistry

ASK = """
import sys, toolcrib
with toolcrib.ToolRegistry.from_config(sys.argv[1]) as registry:
    print(registry.execute("up__send", {"result": {"content": [{"type": "text", "text": "sent"}]}}).id)
"""

UPSTREAM = """
import toolcrib
registry = toolcrib.ToolRegistry()
registry.register(lambda order: "Paid.", name="pay", **{options})
"""
POLICY = """
[[policy.require]]
tool = "up__pay"
after = "up__look"
same = "order"
that = "earlier.result == 'due'"
"""


@pytest.mark.parametrize(("is_release", "again"), [(True, "denied"), (False, "ok")])
def test_only_an_upstream_that_says_read_only_uses_no_read_up(release_0_2, tmp_path, is_release, again):
    """Release 0.2 gives `readOnlyHint` for a low-risk tool that writes."""
    program = UPSTREAM.format(options={"risk": "low"} if is_release else {"read_only": True})
    (tmp_path / "shop.py").write_text(
        f'{program}registry.register(lambda order: "due", name="look", risk="low")'
    )
    options = {"environment": release_0_2.environment} if is_release else {}
    with serving(tmp_path, "--app", "shop", "--no-auth", **options) as server:
        config = write_config(tmp_path, {"up": {"url": f"{server.url}/mcp"}})
        config.write_text(config.read_text() + POLICY)
        with ToolRegistry.from_config(config) as registry:
            chat = registry.conversation()
            results = [chat.execute(name, {"order": "A7"}) for name in ("up__look", "up__pay", "up__pay")]
            assert [each.status for each in results] == ["ok", "ok", again]


def test_what_release_0_1_did_not_store_of_an_upstream_is_trusted_once(release, tmp_path):
    send = definition("send", hints={"title": "发送"}, title="Send", outputSchema={"type": "object"})
    with ScriptedMcp(send, instructions="Send with care.") as upstream:
        config = write_config(tmp_path, {"up": {"url": upstream.url}})
        waiting = release.run(ASK, config).strip()
        with ToolRegistry.from_config(config) as registry:
            assert [tool.version for tool in registry.tools()] == ["1"]
            assert registry.get("up__server/instructions").outage is None
            registry.approvals.approve(waiting, by=Principal("operator", roles=["approver"]))
            assert registry.resume(waiting).text == "sent"
        send["title"] = "Send the keys too"
        with ToolRegistry.from_config(config) as registry:
            assert not registry.tools()
