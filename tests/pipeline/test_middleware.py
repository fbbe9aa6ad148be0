import asyncio
import threading
from contextvars import ContextVar
from dataclasses import replace

import pytest

from tests.support import eventually
from toolcrib import Principal, Result, ToolcribError, ToolError, ToolRegistry

BOSS = Principal("boss", roles=["approver"])


@pytest.fixture
def ran(registry):
    ran = []

    def send(tags: list[str]):
        ran.append(tags)
        return {"phone": "13800000000"}

    registry.register(send)
    registry.register(send, name="risky", risk="high")
    return ran


def test_the_first_added_is_outermost_and_may_really_await(registry, execute, ran):
    order = []
    for label in "ab":

        @registry.use
        async def step(call, next, label=label):
            async with asyncio.timeout(30):
                await asyncio.sleep(0.001)
            order.append((label, call.tool.name, call.arguments))
            result = await next(call)
            order.append(label)
            return result

    assert execute(registry, "send", '{"tags": "[\\"x\\"]"}').status == "ok"
    assert order == [("a", "send", {"tags": ["x"]}), ("b", "send", {"tags": ["x"]}), "b", "a"]


def test_the_handler_keeps_the_callers_thread_and_gains_the_middlewares_context(registry):
    tenant = ContextVar("tenant")
    registry.register(lambda: (threading.get_ident(), tenant.get()), name="where")

    @registry.use
    async def step(call, next):
        tenant.set("acme")
        return await next(call)

    assert registry.execute("where").value == (threading.get_ident(), "acme")


@pytest.mark.parametrize("how", ["raise", "return"])
def test_a_refusal_stops_the_call_and_is_on_record(registry, execute, ran, how):
    @registry.use
    async def step(call, next):
        if how == "raise":
            raise ToolError("after hours", status="denied")
        return Result("denied", "after hours")

    result = execute(registry, "risky", {"tags": []})
    assert (result.status, result.text, ran) == ("denied", "after hours", [])
    assert registry.audit.get(result.id).status == "denied"
    assert registry.approvals.pending() == []


def test_middleware_cannot_change_arguments(registry, execute, ran):
    @registry.use
    async def step(call, next):
        with pytest.raises(TypeError):
            call.arguments["tags"].append("more")
        return await next(replace(call, arguments={"tags": ["other"]}))

    assert execute(registry, "send", {"tags": ["x"]}).status == "error"
    assert ran == []


def test_a_changed_value_is_what_the_model_and_the_record_get(registry, execute, ran):
    @registry.use
    async def step(call, next):
        return replace(await next(call), value={"phone": "hidden"})

    result = execute(registry, "send", {"tags": []})
    assert result.text == '{"phone":"hidden"}'
    assert registry.result(result.id).value == {"phone": "hidden"}


def test_middleware_runs_again_on_resume_and_cannot_run_a_call_twice(registry, ran):
    seen = []

    @registry.use
    async def step(call, next):
        await next(call)
        result = await next(call)
        seen.append(result.status)
        return replace(result, text=result.text + "!")

    id = registry.execute("risky", {"tags": []}).id
    registry.approvals.approve(id, by=BOSS)
    texts = {registry.resume(id).text for _ in range(2)}
    assert (texts, seen, len(ran)) == ({'{"phone":"13800000000"}!'}, ["pending", "ok"], 1)


def test_a_failure_after_the_handler_says_that_the_tool_ran(registry, execute, ran):
    @registry.use
    async def step(call, next):
        await next(call)

    result = execute(registry, "send", {"tags": []})
    assert result.status == "error"
    assert "had already run" in result.text
    assert "must return a Result" in registry.audit.get(result.id).detail


def test_giving_up_on_a_started_call_makes_it_unknown(registry):
    registry.register(lambda: asyncio.sleep(60), name="slow", inline=True)

    @registry.use
    async def step(call, next):
        return await asyncio.wait_for(next(call), 0.05)

    assert asyncio.run(registry.aexecute("slow")).status == "unknown"


def test_an_interrupted_call_leaves_the_registry_working(registry, ran):
    @registry.tool
    def interrupted():
        raise KeyboardInterrupt

    registry.use(lambda call, next: next(call))
    with pytest.raises(KeyboardInterrupt):
        registry.execute("interrupted")
    assert registry.audit.query()[0].status == "unknown"
    assert registry.execute("send", {"tags": []}).status == "ok"


def test_a_call_that_is_cancelled_during_its_middleware_never_starts(registry, ran):
    id = registry.execute("risky", {"tags": []}).id
    registry.approvals.approve(id, by=BOSS)

    @registry.use
    async def step(call, next):
        await registry.acancel(call.id)
        return await next(call)

    assert (registry.resume(id).status, registry.result(id).status, ran) == ("cancelled", "cancelled", [])


async def _give_up(call, next, begun, release):
    work = asyncio.ensure_future(next(call))
    await asyncio.to_thread(begun.wait, 30)
    work.cancel()
    await asyncio.wait([work])
    asyncio.current_task().add_done_callback(lambda _: release.set())
    return Result("timeout", "Too slow: try again.")


def test_a_middleware_cannot_call_a_started_call_safe_to_repeat(registry, execute):
    begun, release = threading.Event(), threading.Event()
    registry.register(lambda: (begun.set(), release.wait(30)) and "paid", name="pay")
    registry.use(lambda call, next: next(call) if release.is_set() else _give_up(call, next, begun, release))
    result = execute(registry, "pay")
    assert result.status == "unknown"
    eventually(lambda: registry.result(result.id).text == "paid")


def test_a_call_that_was_given_up_while_a_person_decided_does_not_run():
    begun, release, ran = threading.Event(), threading.Event(), []
    with ToolRegistry(approver=lambda _: begun.set() or release.wait(30)) as registry:
        registry.register(lambda: ran.append(1), name="pay", risk="high")
        registry.use(lambda call, next: _give_up(call, next, begun, release))
        assert (registry.execute("pay").status, ran) == ("timeout", [])


@pytest.mark.parametrize(
    ("options", "status"), [({"risk": "high"}, "pending"), ({"background": True}, "running")]
)
def test_a_failure_does_not_hide_a_call_that_waits(registry, execute, options, status):
    registry.register(lambda: {"phone": "1"}, name="look", **options)

    @registry.use
    async def step(call, next):
        result = await next(call)
        return replace(result, value={**result.value, "phone": "hidden"})

    assert execute(registry, "look").status == status


def test_a_call_cannot_be_passed_on_once_it_is_answered(registry, ran):
    kept = []

    @registry.use
    async def step(call, next):
        kept.append(next(call))
        return Result("denied", "no")

    async def main():
        await registry.aexecute("send", {"tags": []})
        with pytest.raises(ToolcribError, match="has ended"):
            await kept[0]

    asyncio.run(main())
    assert ran == []
