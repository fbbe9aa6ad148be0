"""An upstream's tools on a store that the release wrote, which kept less of their definitions."""

from tests.sources.upstreams import ScriptedMcp, definition, write_config
from toolcrib import Principal, ToolRegistry

ASK = """
import sys, toolcrib
with toolcrib.ToolRegistry.from_config(sys.argv[1]) as registry:
    print(registry.execute("up__send", {"result": {"content": [{"type": "text", "text": "sent"}]}}).id)
"""


def test_what_it_did_not_store_is_trusted_once(release, tmp_path):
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
