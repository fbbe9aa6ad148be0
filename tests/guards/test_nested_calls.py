"""A call that a handler makes belongs to the handler's caller, unless it names another."""

import pytest

from toolcrib import Agent, Policy, Principal, Quota, ToolRegistry
from toolcrib.testing import ScriptedModel

ANN = Principal("ann", ["support"], tenant="acme")


@pytest.mark.parametrize(
    "way", ["execute", "tools", "earlier tools", "conversation", "earlier conversation", "agent"]
)
def test_it_spends_the_same_quota(way, execute):
    with ToolRegistry(policy=Policy(quotas=[Quota(tool="refund", at_most=1, per="tenant")])) as registry:
        registry.register(lambda: None, name="refund")
        tools, chat = registry.tools(), registry.conversation()
        ways = {
            "execute": lambda: registry.execute("refund"),
            "tools": lambda: registry.tools().execute("refund"),
            "earlier tools": lambda: tools.execute("refund"),
            "conversation": lambda: registry.conversation().execute("refund"),
            "earlier conversation": lambda: chat.execute("refund"),
            "agent": lambda: Agent(ScriptedModel([[("refund", {})], "Done."]), registry).run("Refund."),
        }
        registry.register(lambda: ways[way]() and None, name="cancel")
        registry.execute("refund", principal=ANN)
        assert execute(registry, "cancel", principal=ANN).status == "ok"
        inner = registry.audit.query(tool="refund")[0]
        assert (inner.status, inner.principal, inner.tenant) == ("rate_limited", "ann", "acme")


def test_it_has_the_callers_roles_and_may_name_another_caller(registry):
    registry.register(lambda: None, name="refund", roles="support")
    registry.register(lambda: [tool.name for tool in registry.tools()], name="list")
    registry.register(lambda: registry.execute("refund", principal=Principal("bot")).status, name="as_bot")
    assert "refund" in registry.execute("list", principal=ANN).value
    assert registry.execute("as_bot", principal=ANN).value == "denied"
