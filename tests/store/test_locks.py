"""A store whose lock somebody else holds. How long things take is measured in benchmarks/load.py."""

import asyncio
import sqlite3
import time
from contextlib import closing, contextmanager

import psycopg

from tests.store.marks import sqlite_only
from toolcrib import Limits, Principal, ToolRegistry


@contextmanager
def locked(store):
    """Nobody else can write a call, though they can read."""
    is_postgres = store.startswith("postgres")
    with closing(psycopg.connect(store) if is_postgres else sqlite3.connect(store)) as other:
        other.execute(
            "LOCK TABLE toolcrib_tickets, toolcrib_calls IN EXCLUSIVE MODE"
            if is_postgres
            else "BEGIN IMMEDIATE"
        )
        yield


async def echo(i: int) -> int:
    return i


def keyed(registry, count):
    calls = (registry.aexecute("echo", {"i": i}, idempotency_key=str(i)) for i in range(count))
    return list(map(asyncio.ensure_future, calls))


def test_a_backlog_pauses_callers_and_not_their_loop(store, monkeypatch):
    monkeypatch.setattr("toolcrib.store.writer._BACKLOG", 10)

    async def main():
        async def caller():
            return [(await registry.aexecute("echo", {"i": i})).status for i in range(40)]

        with locked(store):
            calls = asyncio.ensure_future(caller())
            await asyncio.sleep(0.5)  # A blocked loop would come back only with all the calls made.
            assert not calls.done()
            assert registry.get("echo").stats.calls <= 20
        return await calls

    with ToolRegistry(store, limits=Limits(buffered_records=20)) as registry:
        registry.register(echo)
        assert asyncio.run(main()) == ["ok"] * 40
        assert len(registry.audit.query()) == 40


@sqlite_only
def test_what_needs_no_write_goes_on_beside_calls_that_wait_for_the_lock(store, redis_server):
    async def main():
        with locked(store):
            waiting = keyed(registry, 40)
            await asyncio.sleep(0.3)
            assert (await registry.aexecute("limited", {"i": 1})).status == "ok"
            assert registry.approvals.pending() == []  # As a server reads a caller's key.
            assert not any(each.done() for each in waiting)
        return {each.status for each in await asyncio.gather(*waiting)}

    with ToolRegistry(store, redis=redis_server.url) as registry:
        registry.register(echo)
        registry.register(echo, name="limited", rate_limit="100/minute")
        assert asyncio.run(main()) == {"ok"}


def test_waiting_for_a_thread_or_a_connection_counts_towards_the_refusal(store, monkeypatch):
    """The first calls may wait long, and take every thread. Those behind are refused in their own time."""

    async def main():
        with locked(store):
            patient = keyed(registry, 20)
            await asyncio.sleep(0.3)
            with monkeypatch.context() as patch:
                patch.setattr("toolcrib.base.deadlines.BUSY_SECONDS", 0.2)
                late = [registry.aexecute("echo", {"i": 0}, idempotency_key=f"late {i}") for i in range(50)]
                refused = await asyncio.gather(*late, registry.aresume(approved))
            assert not any(each.done() for each in patient)
        return refused, await asyncio.gather(*patient)

    with ToolRegistry(store) as registry:
        registry.register(echo)
        registry.register(echo, name="pay", risk="high")
        approved = registry.execute("pay", {"i": 1}).id
        registry.approvals.approve(approved, by=Principal("boss", ["approver"]))
        refused, served = asyncio.run(main())
        assert ({each.status for each in refused}, {each.status for each in served}) == (
            {"unavailable"},
            {"ok"},
        )
        assert registry.get("echo").stats.calls == 20
        assert registry.resume(approved).status == "ok"


def test_a_call_gives_up_on_the_lock_itself_in_its_own_time(store, execute, monkeypatch):
    with ToolRegistry(store) as registry:
        registry.register(echo)
        with locked(store), monkeypatch.context() as patch:
            patch.setattr("toolcrib.base.deadlines.BUSY_SECONDS", 0.2)
            refused = execute(registry, "echo", {"i": 1}, idempotency_key="k")
        assert refused.status == "unavailable"
        assert execute(registry, "echo", {"i": 1}, idempotency_key="k").status == "ok"


def test_time_with_an_approver_is_not_waiting_for_the_store(execute, monkeypatch):
    monkeypatch.setattr("toolcrib.base.deadlines.BUSY_SECONDS", 1)
    with ToolRegistry(approver=lambda _: time.sleep(1.1) or True) as registry:
        registry.register(echo, risk="medium")
        assert execute(registry, "echo", {"i": 1}).status == "ok"
