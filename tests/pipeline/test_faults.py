"""Tools that misbehave."""

import asyncio
import threading

import pytest

from tests.support import eventually
from toolcrib import Context, DefinitionError, Limits, ToolError, ToolRegistry


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.parametrize(("idempotent", "status"), [(False, "unknown"), (True, "timeout")])
def test_an_async_handler_is_cancelled_at_its_timeout(registry, execute, idempotent, status):
    cancelled = []

    @registry.tool(timeout_seconds=0.05, idempotent=idempotent)
    async def slow():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.append(True)

    result = execute(registry, "slow")
    assert (result.status, cancelled) == (status, [True])
    assert "timed out" in result.text


@pytest.mark.parametrize("risk", ["low", "high"])
def test_a_sync_handlers_late_outcome_is_recorded(store, execute, release, risk):
    with ToolRegistry(store, approver=lambda _: True) as registry:

        @registry.tool(timeout_seconds=0.3, risk=risk)
        def slow(context: Context):
            release.wait()
            return {"was_told": context.cancelled}

        result = execute(registry, "slow")
        assert result.status == registry.result(result.id).status == "unknown"
        release.set()
        eventually(lambda: registry.result(result.id).status == "ok")
        assert registry.result(result.id).value == {"was_told": True}
        assert [record.status for record in registry.audit.query()] == ["ok"]


def test_a_handlers_own_timeout_error_is_an_error(registry, execute):
    @registry.tool(timeout_seconds=30)
    async def fetch():
        raise TimeoutError

    assert execute(registry, "fetch").status == "error"


def test_stuck_threads_starve_only_their_own_tool(release):
    with ToolRegistry(limits=Limits(threads_per_tool=2)) as registry:
        registry.register(lambda: release.wait(), name="stuck", timeout_seconds=0.3)
        registry.register(lambda: "fine", name="other", timeout_seconds=30)
        assert [registry.execute("stuck").status for _ in range(3)] == ["unknown", "unknown", "unavailable"]
        assert registry.execute("other").value == "fine"


@pytest.mark.parametrize("risk", ["low", "high"])
@pytest.mark.parametrize(("idempotent", "status"), [(False, "unknown"), (True, "cancelled")])
def test_cancelling_the_caller_leaves_an_honest_record(risk, idempotent, status):
    async def main():
        started = asyncio.Event()

        async def slow():
            started.set()
            await asyncio.sleep(60)

        registry.register(slow, risk=risk, idempotent=idempotent)
        task = asyncio.ensure_future(registry.aexecute("slow"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with ToolRegistry(approver=lambda _: True) as registry:
        asyncio.run(main())
        assert [record.status for record in registry.audit.query()] == [status]


def test_idempotent_tools_are_retried_with_fresh_arguments(registry, execute):
    seen = []

    @registry.tool(idempotent=True, retries=2)
    def flaky(items: list[int]):
        seen.append(items.pop())
        if len(seen) < 3:
            raise ConnectionError
        return "done"

    assert execute(registry, "flaky", {"items": [7]}).value == "done"
    assert seen == [7, 7, 7]


def test_a_tool_error_is_not_retried(registry):
    seen = []

    @registry.tool(idempotent=True, retries=2)
    def refuse():
        seen.append(1)
        raise ToolError("no")

    assert (registry.execute("refuse").status, seen) == ("error", [1])


@pytest.mark.parametrize("options", [{"retries": 1}, {"inline": True, "timeout_seconds": 1}])
def test_impossible_options_are_refused_at_registration(registry, options):
    with pytest.raises(DefinitionError, match="'pay'"):
        registry.register(lambda: 1, name="pay", **options)


def test_the_breaker_opens_after_five_failures_and_one_good_trial_closes_it(release):
    with ToolRegistry(limits=Limits(breaker_pause_seconds=1)) as registry:
        entered = threading.Event()

        @registry.tool
        def act(how: str):
            if how == "wait":
                entered.set()
                return release.wait()
            raise ToolError("no") if how == "refuse" else OSError

        for how in ["fail"] * 4 + ["refuse", 7] * 5:
            registry.execute("act", {"how": how, **({"x": 1} if how == 7 else {})})
        assert len(registry.tools()) == 1
        registry.execute("act", {"how": "fail"})
        refused = registry.execute("act", {"how": "wait"})
        assert (refused.status, len(registry.tools())) == ("unavailable", 0)
        assert "try again in" in refused.text

        eventually(registry.tools)
        trial = threading.Thread(target=registry.execute, args=("act", {"how": "wait"}))
        trial.start()
        entered.wait()
        assert registry.execute("act", {"how": "refuse"}).status == "unavailable"
        release.set()
        trial.join()
        assert [registry.execute("act", {"how": "fail"}).status for _ in range(2)] == ["error", "error"]


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_an_unhealthy_tool_leaves_the_lists_until_it_recovers(kind):
    up = [False]

    async def acheck():
        if not up[0]:
            raise OSError("refused")

    with ToolRegistry(limits=Limits(health_interval_seconds=0.01)) as registry:
        registry.register(lambda: 1, name="db", health_check=acheck if kind == "async" else lambda: up[0])
        eventually(lambda: not registry.tools())
        assert registry.execute("db").status == "unavailable"
        up[0] = True
        eventually(registry.tools)
        assert registry.execute("db").status == "ok"
