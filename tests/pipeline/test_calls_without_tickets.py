"""A call under a quota has only its record and its process's lease. It can still be followed and ended."""

import asyncio
from contextlib import ExitStack

import pytest

from tests.pipeline.insides import stop_upkeep, store_of
from tests.policy.gates import Held, gate
from tests.support import eventually
from toolcrib import Context, Policy, Principal, Quota, Require, ToolError, ToolRegistry

POLICY = Policy(
    require=[Require(tool="refund", after="look", same="order", that="earlier.result.is_open")],
    quotas=[Quota(tool=["refund", "tip"], at_most=3, per="everyone")],
)
A7 = {"order": "A7"}


def handler(order: str, context: Context):
    context.progress(1, 2)
    gate()
    if order == "none":
        raise ToolError("No such order.")
    return {"is_open": True}


@pytest.fixture
def replica(store):
    with ExitStack() as stack:

        def opened(**options):
            registry = stack.enter_context(ToolRegistry(store, policy=POLICY))
            for name in "look", "refund", "tip":
                registry.register(handler, name=name, timeout_seconds=None, **options)
            return registry, registry.conversation("c", principal=Principal("ann"))

        yield opened
        assert opened()[0].audit.verify() == []


def running_id(registry):
    [record] = registry.audit.query(status="running")
    return record.id


def test_another_process_sees_a_calls_progress_and_waits_for_its_result(replica):
    (_, chat), (elsewhere, _) = replica(), replica()
    held = Held(chat.execute, "tip", A7)
    id = running_id(elsewhere)
    eventually(lambda: "1 of 2" in elsewhere.result(id).text)
    held.finish()
    assert elsewhere.wait(id, timeout_seconds=10).value == {"is_open": True}


def test_a_call_that_another_process_cancels_is_unknown_until_its_handler_ends(replica):
    (_, chat), (elsewhere, _) = replica(), replica()
    held = Held(chat.execute, "tip", A7)
    id = running_id(elsewhere)
    assert elsewhere.cancel(id).status == "unknown"
    held.finish()
    assert elsewhere.result(id).status == "ok"


@pytest.mark.parametrize(("idempotent", "status"), [(False, "unknown"), (True, "timeout")])
def test_a_call_whose_process_is_lost_ends_and_keeps_its_quota(replica, clock, idempotent, status):
    (lost, chat), (elsewhere, other) = replica(idempotent=idempotent), replica()
    chat.execute("look", A7)
    stop_upkeep(lost)
    held = Held(chat.execute, "refund", A7)
    id = running_id(elsewhere)

    clock.move(60)

    assert elsewhere.result(id).status == status
    if status == "unknown":
        assert [other.execute(name, A7).status for name in ("look", "refund")] == ["ok", "denied"]
        elsewhere.settle(id, "ok")
    eventually(lambda: other.execute("look", A7) and other.execute("refund", A7).status == "ok")
    assert [other.execute("tip", A7).status for _ in range(2)] == ["ok", "rate_limited"]
    held.finish()


def test_ctrl_c_just_after_a_calls_start_is_committed_leaves_nothing_held(replica, monkeypatch):
    registry, chat = replica()
    chat.execute("tip", A7)
    chat.execute("look", A7)
    database = store_of(registry).database
    send, has_claimed = database.send, []

    def interrupted(connection, sql, parameters):
        cursor = send(connection, sql, parameters)
        if sql.startswith("INSERT INTO toolcrib_claims"):
            has_claimed.append(connection)
        elif sql == "COMMIT" and connection in has_claimed:
            has_claimed.clear()
            raise KeyboardInterrupt
        return cursor

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(database, "send", interrupted)
        chat.execute("refund", A7)

    eventually(lambda: chat.execute("refund", A7).status == "ok")
    assert [chat.execute("tip", A7).status for _ in range(2)] == ["ok", "rate_limited"]


def test_refusals_and_failures_undo_no_other_call_that_is_committed_with_them(replica):
    registry, _ = replica()

    async def crowd():
        orders = ["none"] * 20 + ["A7"] * 20
        callers = map(Principal, map(str, range(40)))
        calls = [
            registry.aexecute("tip", {"order": o}, principal=c) for o, c in zip(orders, callers, strict=True)
        ]
        return await asyncio.gather(*calls)

    results = asyncio.run(crowd())
    results += [registry.execute("tip", A7, principal=Principal("bob")) for _ in range(4)]
    assert [each.status for each in results].count("ok") == 3
    assert {r.id: r.status for r in registry.audit.query(limit=100)} == {r.id: r.status for r in results}


def test_calls_that_wait_for_one_tenants_counter_hold_up_no_other_tenant(postgres_url):
    with ToolRegistry(
        postgres_url, policy=Policy(quotas=[Quota(tool="tip", at_most=99, per="tenant")])
    ) as registry:
        registry.register(lambda: "Thanks.", name="tip")
        ann, bob = Principal("ann", tenant="a"), Principal("bob", tenant="b")
        database = store_of(registry).database
        registry.execute("tip", principal=ann)
        [(counter,)] = database.query("SELECT counter FROM toolcrib_totals")

        async def both():
            with database.transaction() as stalled:
                stalled.lock(counter)
                keys = [None, *map(str, range(8))]
                waiting = asyncio.gather(
                    *(registry.aexecute("tip", principal=ann, idempotency_key=k) for k in keys)
                )
                others = [await registry.aexecute("tip", principal=bob, idempotency_key=k) for k in keys]
                assert not waiting.done()
            return [*others, *await waiting]

        assert {each.status for each in asyncio.run(both())} == {"ok"}
