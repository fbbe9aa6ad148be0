"""What a call costs does not grow with the store, or fall on other tenants. Work is counted, never timed."""

import asyncio
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import psycopg
import pytest

from tests.policy.gates import Held, gate
from tests.store.by_hand import editor, tables_of
from tests.support import PATIENCE_SECONDS, eventually
from toolcrib import Policy, Principal, Quota, Require, ToolError, ToolRegistry

ANN, STRANGER = Principal("ann", tenant="acme"), Principal("bob", tenant="globex")
MANY = 60
"""Work that is done once for each of so many things stands out from that of upkeep in the background."""


class Work:
    """What this process asks of its databases, counted at their drivers."""

    def __init__(self, monkeypatch):
        self.statements, self._connections = [], []
        connect, execute = sqlite3.connect, psycopg.Cursor.execute

        def traced_connect(*arguments, **options):
            self._connections.append(connection := connect(*arguments, **options))
            connection.set_trace_callback(self.statements.append)
            return connection

        def traced_execute(cursor, statement, *arguments, **options):
            self.statements.append(statement)
            return execute(cursor, statement, *arguments, **options)

        monkeypatch.setattr(sqlite3, "connect", traced_connect)
        monkeypatch.setattr(psycopg.Cursor, "execute", traced_execute)

    def rows_changed(self):
        """On SQLite alone."""
        rows = 0
        for connection in self._connections:
            with suppress(sqlite3.ProgrammingError):
                rows += connection.total_changes
        return rows

    def of(self, function, *arguments):
        before = len(self.statements) + self.rows_changed()
        result = function(*arguments)
        return result, len(self.statements) + self.rows_changed() - before


@pytest.fixture
def work(monkeypatch):
    return Work(monkeypatch)


def functions_called_by(function, *arguments, only=lambda frame: True):
    """Its result, and how many of Python's functions it called in this thread."""
    count, outer = 0, sys.getprofile()

    def note(frame, event, argument):
        nonlocal count
        count += event == "call" and only(frame)

    sys.setprofile(note)
    try:
        return function(*arguments), count
    finally:
        sys.setprofile(outer)


def pay(declined: bool = False):
    gate()
    if declined:
        raise ToolError("Declined.")


def paying(store, **quota):
    policy = Policy(threshold="never", quotas=[Quota(**{"tool": "pay", "at_most": 10**6} | quota)])
    registry = ToolRegistry(store, policy=policy)
    registry.register(pay, risk="medium", timeout_seconds=None)
    return registry


def test_giving_back_costs_the_same_however_many_spent_since(store, work):
    costs = []
    with paying(store, per="everyone", window="1 day") as registry:
        for later in 1, MANY:
            held = Held(registry.execute, "pay", {"declined": True})
            assert {registry.execute("pay", principal=STRANGER).status for _ in range(later)} == {"ok"}
            result, cost = work.of(held.finish)
            assert result.status == "error"
            costs.append(cost)
    assert 0 < costs[1] < costs[0] + MANY / 2


def test_a_refusal_costs_the_same_however_many_tools_have_spent(store, work):
    costs = []
    policy = Policy(quotas=[Quota(tool="*", at_most=MANY, window="1 day")])
    with ToolRegistry(store, policy=policy) as registry:
        for n in range(MANY):
            registry.register({"name": f"t{n}", "parameters": {}}, lambda: None)
        for caller, tools in (ANN, 1), (STRANGER, MANY):
            chat = registry.conversation(principal=caller)
            assert {chat.execute(f"t{n % tools}").status for n in range(MANY)} == {"ok"}
            registry.audit.count()  # Writes the records that are still buffered.
            result, cost = work.of(chat.execute, "t0")
            assert result.status == "rate_limited"
            costs.append(cost)
    assert costs[1] < costs[0] + MANY / 2


def test_spending_goes_with_pruning_once_its_window_has_ended(store, clock):
    with paying(store, window="1 hour") as registry, editor(store) as sql:
        names, left = tables_of(store), []
        for calls in 1, MANY:
            for n in range(calls):
                assert registry.conversation(principal=Principal(f"u{n % 3}")).execute("pay").status == "ok"
            clock.move(7200)
            registry.audit.prune(timedelta(0))
            left.append({name: sql(f"SELECT count(*) AS n FROM {name}")[0]["n"] for name in names})
        assert [name for name in names if left[1][name] > left[0][name] + MANY / 2] == []
        assert registry.audit.verify() == []


def test_showing_that_a_process_lives_costs_the_same_however_many_calls_it_runs(tmp_path, work):
    async def main(registry):
        inside, go = asyncio.Barrier(MANY + 1), asyncio.Event()

        @registry.tool(risk="medium", timeout_seconds=None)
        async def crawl(page: int):
            await inside.wait()
            await go.wait()

        calls = asyncio.gather(*(registry.aexecute("crawl", {"page": n}) for n in range(MANY)))
        await asyncio.wait_for(inside.wait(), PATIENCE_SECONDS)
        before = work.rows_changed()
        await asyncio.to_thread(eventually, lambda: work.rows_changed() > before)
        with closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS)) as other:
            other.execute("BEGIN IMMEDIATE")  # Waits for the end of that renewal.
            renewed = work.rows_changed() - before
        go.set()
        assert {each.status for each in await calls} == {"ok"}
        return renewed

    with ToolRegistry(path := tmp_path / "a.db", policy=Policy(threshold="never")) as registry:
        assert asyncio.run(main(registry)) < MANY / 2


STALL = """
    CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON toolcrib_calls INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.tenant = 'acme') EXECUTE FUNCTION stall();
    SELECT pg_advisory_lock(1)
"""
STALLED = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted"


def test_a_slow_commit_under_a_quota_holds_up_no_other_tenant(postgres_url):
    with (
        paying(postgres_url) as here,
        paying(postgres_url) as there,
        ThreadPoolExecutor(1) as pool,
    ):
        assert [here.execute("pay", principal=each).status for each in (ANN, STRANGER)] == ["ok", "ok"]
        with psycopg.connect(postgres_url, autocommit=True) as connection:
            connection.execute(STALL)
            stalled = pool.submit(here.execute, "pay", principal=ANN)
            eventually(lambda: connection.execute(STALLED).fetchall())
            assert there.execute("pay", principal=STRANGER).status == "ok"
            assert not stalled.done()
        assert stalled.result().status == "ok"


class Blocker:
    """A condition that waits to be let go. If that never comes, it gives up and says so."""

    def __init__(self):
        self.entered, self.go, self.gave_up = threading.Event(), threading.Event(), False

    def condition(self, arguments):
        self.entered.set()
        if not self.go.wait(PATIENCE_SECONDS / 3):
            self.gave_up = True
            self.go.set()
        return 1000 if arguments["is_limit"] else True


@pytest.mark.parametrize("kind", ["requirement", "requirement with after", "limit of a quota"])
def test_a_blocked_condition_holds_up_no_other_tenant(store, kind):
    blocker, quotas, require = Blocker(), [Quota(tool="other", at_most=9)], []
    if is_limit := kind == "limit of a quota":
        quotas.append(Quota(tool="refund", at_most=blocker.condition))
    else:
        require.append(
            Require(tool="refund", that=blocker.condition, after="look" if "after" in kind else None)
        )

    async def nothing(is_limit: bool = is_limit):
        pass

    async def main(registry):
        chat = registry.conversation(principal=ANN)
        await chat.aexecute("look")
        flood = asyncio.gather(*(chat.aexecute("refund") for _ in range(40)))
        assert await asyncio.to_thread(blocker.entered.wait, PATIENCE_SECONDS)
        other = await registry.aexecute("other", principal=STRANGER)
        blocker.go.set()
        return {each.status for each in [other, *await flood]}

    with ToolRegistry(store, policy=Policy(require=require, quotas=quotas)) as registry:
        for name in "look", "refund", "other":
            registry.register(nothing, name=name)
        assert (asyncio.run(main(registry)), blocker.gave_up) == ({"ok"}, False)


def test_a_locked_store_makes_no_low_risk_call_wait_while_the_buffer_has_room(tmp_path):
    async def main(registry):
        loop = asyncio.get_running_loop()
        timers, call_at = [], loop.call_at
        loop.call_at = lambda *arguments, **options: timers.append(1) or call_at(*arguments, **options)
        for _ in range(5000):
            assert (await registry.aexecute("ping")).status == "ok"
            assert len(timers) < MANY  # The writer may be given a few turns, before it is known to hang.

    with ToolRegistry(path := tmp_path / "a.db") as registry:
        registry.register(lambda: None, name="ping", inline=True)
        registry.execute("ping")
        with closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS)) as other:
            other.execute("BEGIN IMMEDIATE")
            asyncio.run(main(registry))
        assert registry.audit.count() == {"ok": 5001}


def test_a_large_earlier_result_is_read_once_for_all_entries():
    def is_given_its_text(frame):
        return any(isinstance(each, str | bytes) and len(each) > 10_000 for each in frame.f_locals.values())

    def cost(entries):
        require = [
            Require(tool="refund", after="look", that=f"earlier.result.total > {n}") for n in range(entries)
        ]
        with ToolRegistry(policy=Policy(require=require)) as registry:
            registry.register(lambda: {"total": 80, "rows": [{"price": 1.5}] * 1000}, name="look")
            registry.register(lambda: None, name="refund")
            chat = registry.conversation()
            chat.execute("look"), chat.execute("refund"), chat.execute("look")
            result, count = functions_called_by(chat.execute, "refund", only=is_given_its_text)
            assert result.status == "ok"
            return count

    assert cost(5) <= cost(1)


def test_the_first_call_does_not_compare_every_entry_with_every_tool():
    def cost(size):
        require = [Require(tool=f"s{n}__*", that="args.a < 5") for n in range(size)]
        with ToolRegistry(policy=Policy(require=require)) as registry:
            for n in range(2 * size):
                parameters = {"type": "object", "properties": {"a": {"type": "integer"}}}
                registry.register(
                    {"name": f"s{n // 2}__t{n % 2}", "parameters": parameters}, lambda a=0: None
                )
            result, count = functions_called_by(registry.execute, "s0__t0", {"a": 1})
            assert result.status == "ok"
            return count

    cost(1)  # Imports what a first call needs.
    assert cost(120) < 6 * cost(30)
