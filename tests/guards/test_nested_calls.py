"""A call that a handler makes belongs to the handler's caller, unless it names another."""

import asyncio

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


def test_what_outlives_a_call_does_not_keep_its_caller(registry):
    registry.register(lambda: None, name="refund", roles="support")
    kept = []

    async def later():
        await go.wait()
        return (await registry.aexecute("refund")).status

    @registry.tool
    async def start():
        kept.extend([registry.conversation(), asyncio.create_task(later())])

    async def main():
        await registry.aexecute("start", principal=ANN)
        with registry.conversation(principal=ANN):
            kept.append(asyncio.create_task(later()))
        go.set()
        return await asyncio.gather(*kept[1:])

    go = asyncio.Event()
    assert asyncio.run(main()) == ["denied", "denied"]
    registry.register(lambda: kept[0].execute("refund").status, name="reuse")
    assert [registry.execute("reuse", principal=each).value for each in (Principal("bob"), ANN)] == [
        "denied",
        "ok",
    ]
