"""A call that a handler makes belongs to the handler's caller, unless it names another."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from tests.support import eventually
from toolcrib import Agent, Policy, Principal, Quota, ToolRegistry
from toolcrib.testing import ScriptedModel

ANN = Principal("ann", ["support"], tenant="acme")


@pytest.mark.parametrize(
    "way", ["execute", "tools", "earlier tools", "conversation", "earlier conversation", "agent"]
)
def test_a_nested_call_spends_its_handlers_callers_quota(way, execute):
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


@pytest.mark.parametrize(
    ("way", "code"),
    [
        ("execute", "caller_unknown"),
        ("tools", "caller_unknown"),
        ("conversation", "caller_unknown"),
        ("named", "calls_spent"),
        ("context", "calls_spent"),
        ("guest", None),
        ("unjudged", None),
    ],
)
def test_a_handlers_thread_does_not_get_past_the_quota(way, code, execute):
    with ToolRegistry(policy=Policy(quotas=[Quota(tool="refund", at_most=1, per="tenant")])) as registry:
        registry.register(lambda: None, name="refund")
        registry.register(lambda: None, name="look")

        @registry.tool
        def cancel():
            context = copy_context()
            ways = {
                "execute": lambda: registry.execute("refund"),
                "tools": lambda: registry.tools().execute("refund"),
                "conversation": lambda: registry.conversation().execute("refund"),
                "named": lambda: registry.execute("refund", principal=ANN),
                "context": lambda: context.run(registry.execute, "refund"),
                "guest": lambda: registry.execute("refund", principal=Principal("guest")),
                "unjudged": lambda: registry.execute("look"),
            }
            with ThreadPoolExecutor() as pool:
                reason = pool.submit(ways[way]).result().reason
            return [reason and reason.code]

        registry.execute("refund", principal=ANN)
        assert execute(registry, "cancel", principal=ANN).value == [code]
        assert registry.execute("look").status == "ok"


def test_a_call_that_names_nobody_is_denied_only_while_a_named_callers_handler_runs():
    go = threading.Event()
    with ToolRegistry(policy=Policy(quotas=[Quota(tool="refund", at_most=1000)])) as registry:
        registry.register(lambda: None, name="refund")
        registry.register(lambda: go.wait(30), name="slow", timeout_seconds=0.2)
        registry.execute("refund", principal=ANN)
        assert registry.execute("refund").status == "ok"
        assert registry.execute("slow", principal=ANN).status == "unknown"
        assert registry.execute("refund").status == "denied"
        go.set()
        eventually(lambda: registry.execute("refund").status == "ok")


@pytest.mark.parametrize(("caller", "status"), [(ANN, "denied"), (None, "pending")])
def test_the_thread_of_an_approved_call_is_checked_too(registry, caller, status):
    registry.register(lambda: None, name="refund", risk="high")

    @registry.tool(risk="high")
    def cancel():
        with ThreadPoolExecutor() as pool:
            return pool.submit(registry.execute, "refund").result().status

    id = registry.execute("cancel", principal=caller).id
    registry.approvals.approve(id, by=Principal("bob", ["approver"]))
    assert registry.resume(id).value == status


def test_a_nested_call_has_the_callers_roles_and_may_name_another_caller(registry):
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
