"""One burst, caller or backlog does not take the service from the others."""

import asyncio
import threading
import time
import tracemalloc

import pytest

from tests.pipeline.insides import rate_limiter, stop_upkeep, store_of
from tests.support import eventually
from toolcrib import Limits, Principal, ToolRegistry

ANN, BOB, OTHER_ANN = Principal("ann"), Principal("bob"), Principal("ann", tenant="acme")
NO_WORKERS = Limits(background_workers=0)


def divide(by: int):
    """Divide."""
    return 1 // by


def test_waiting_too_long_for_a_thread_is_no_failure(execute):
    release, ran = threading.Event(), []
    with ToolRegistry(limits=Limits(threads_per_tool=1, breaker_failures=2)) as registry:
        registry.register(lambda: ran.append(1) or release.wait(), name="slow", timeout_seconds=0.1)
        eventually(lambda: execute(registry, "slow").status == "unknown")
        refusals = [execute(registry, "slow") for _ in range(3)]
        release.set()
        assert [(each.status, "busy" in each.text) for each in refusals] == [("unavailable", True)] * 3
        assert (len(registry.tools()), ran) == (1, [1])


def test_the_timeout_starts_with_the_handler():
    async def both():
        return await asyncio.gather(*(registry.aexecute("slow") for _ in range(2)))

    with ToolRegistry(limits=Limits(threads_per_tool=1)) as registry:
        registry.register(lambda: time.sleep(0.8), name="slow", timeout_seconds=1.5)
        assert [result.status for result in asyncio.run(both())] == ["ok", "ok"]


@pytest.mark.parametrize("other", [BOB, OTHER_ANN])
def test_one_callers_failures_open_the_breaker_for_that_caller_alone(registry, other):
    registry.register(divide)
    statuses = [registry.execute("divide", {"by": 0}, principal=ANN).status for _ in range(6)]
    assert statuses == ["error"] * 5 + ["unavailable"]
    assert [len(registry.tools(principal=each)) for each in (ANN, other)] == [0, 1]
    assert registry.execute("divide", {"by": 0}, principal=other).status == "error"
    assert [registry.execute("divide", {"by": 1}, principal=p).status for p in (other, ANN)] == ["ok", "ok"]


def test_several_callers_failures_open_the_breaker_for_all(registry):
    registry.register(divide)
    for caller in (ANN, BOB, ANN, BOB, ANN):
        registry.execute("divide", {"by": 0}, principal=caller)
    assert registry.execute("divide", {"by": 1}, principal=OTHER_ANN).status == "unavailable"


def test_one_callers_failing_jobs_do_not_hold_up_anothers(store):
    with ToolRegistry(store, limits=NO_WORKERS) as registry:
        registry.register(divide, background=True)
        failing = [registry.execute("divide", {"by": 0}, principal=ANN) for _ in range(12)]
        good = registry.execute("divide", {"by": 1}, principal=OTHER_ANN)
    with ToolRegistry(store, limits=Limits(background_workers=1)) as registry:
        registry.register(divide, background=True)
        assert registry.wait(good.id, timeout_seconds=15).value == 1
        assert registry.result(failing[-1].id).status == "running"


def test_the_queue_runs_in_order_past_calls_that_it_cannot_run(store):
    ran = []

    def job(number: int):
        """Note a number."""
        ran.append(number)

    with ToolRegistry(store, limits=NO_WORKERS) as registry:
        for name, version in (("absent", "1"), ("job", "1"), ("job", "2")):
            registry.register(job, name=name, version=version, background=True)
            last = [registry.execute(name, {"number": number}) for number in range(10)][-1]
    with ToolRegistry(store, limits=Limits(background_workers=1)) as registry:
        registry.register(job, version="2", background=True)
        assert registry.wait(last.id, timeout_seconds=15).status == "ok"
    assert ran == list(range(10))


def test_the_head_of_the_queue_is_found_in_the_same_steps_whatever_the_backlog(tmp_path):
    def steps():
        counted = []
        with store.database.session() as session:
            session.connection.set_progress_handler(lambda: counted.append(threading.get_ident()), 1)
        [lane] = store.calls.lanes()
        assert len(store.calls.ready(lane, 8, lambda *_: False)) == 8
        return counted.count(threading.get_ident())

    with ToolRegistry(tmp_path / "store.db", limits=NO_WORKERS) as registry:
        store, found = store_of(registry), []
        stop_upkeep(registry)
        registry.register(divide, background=True)
        for more in (10, 200):
            for _ in range(more):
                registry.execute("divide", {"by": 1})
            found.append(steps())
        assert 0 < found[1] < 2 * found[0]


def test_waiters_read_their_calls_again_only_when_another_process_changes_them(store, monkeypatch):
    async def main():
        waits = asyncio.gather(*(registry.await_(id, timeout_seconds=30) for id in ids))
        await asyncio.to_thread(eventually, lambda: len(reads) >= len(ids))
        await asyncio.sleep(0.6)
        assert sorted(reads) == ids
        for id in ids:
            other.approvals.approve(id, by=Principal("bob", ["approver"]))
        return await waits

    with ToolRegistry(store) as registry, ToolRegistry(store) as other:
        registry.register(divide, risk="high")
        ids, reads = [registry.execute("divide", {"by": by}, principal=ANN).id for by in range(1, 6)], []
        calls = store_of(registry).calls
        monkeypatch.setattr(calls, "get", lambda id, get=calls.get: reads.append(id) or get(id))
        assert [result.status for result in asyncio.run(main())] == ["ok"] * 5


def test_a_rate_window_is_small_and_takes_any_caller_key():
    wait = rate_limiter(2)
    tracemalloc.start()
    for number in range(3000):
        wait(("acme", number))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / 3000 < 400
    assert [wait(("acme", 0)) > 0 for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ("service7__lsit_item12", "service7__list_item12"),
        ("service7-list-item12", "service7__list_item12"),
        ("service7ListItem12", "service7__list_item12"),
        ("查寻订单", "查询订单"),
    ],
)
def test_a_near_name_is_found_among_many(registry, sent, meant):
    for name in ["查询订单", *(f"service{a}__list_item{b}" for a in range(10) for b in range(20))]:
        registry.register({"name": name, "description": "List.", "parameters": {}}, lambda: None)
    assert f"Did you mean {meant!r}" in registry.execute(sent).text
