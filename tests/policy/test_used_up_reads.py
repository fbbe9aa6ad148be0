"""No call runs on a read that another call has used up, in any conversation or process of that tenant."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import partial

import pytest

from tests.in_process import command
from tests.policy.gates import Held, gate
from tests.store.marks import sqlite_only
from tests.support import PATIENCE_SECONDS
from toolcrib import Policy, Principal, Quota, Require, Rule, ToolError, ToolRegistry

ANN, BOB = Principal("ann", tenant="acme"), Principal("bob", tenant="acme")
ELSEWHERE, BOSS = Principal("ann", tenant="globex"), Principal("boss", ["approver"])
A7, B8 = {"order": "A7"}, {"order": "B8"}
IS_DELIVERED = "earlier.result.status == 'delivered'"
DELIVERED = Require(tool=["refund", "exchange"], after="look", same="order", that=IS_DELIVERED)
OR_OWN_RESULT = replace(DELIVERED, after=["look", "refund"])
FAILURES = {"refuses": ToolError, "crashes": RuntimeError, "is lost": KeyboardInterrupt}


def handler(order: str | int, how: str = ""):
    """It always says "delivered", so only the policy stands between a read and a second refund."""
    gate()
    if how in FAILURES:
        raise FAILURES[how]("No.")
    return {"status": "delivered", "total": 3}


@pytest.fixture
def replica():
    with ExitStack() as stack:

        def open_one(store=None, *, refund=None, require=(DELIVERED,), **policy):
            registry = stack.enter_context(ToolRegistry(store, policy=Policy(require=require, **policy)))
            for name, options in {"look": {}, "exchange": {}, "refund": refund or {}}.items():
                registry.register(handler, name=name, timeout_seconds=None, **options)
            return registry

        yield open_one


def reader(registry, caller=ANN, order=A7):
    """A new conversation that has read the order."""
    chat = registry.conversation(principal=caller)
    assert chat.execute("look", order).status == "ok"
    return chat


def statuses(chat, *names, order=A7):
    return [chat.execute(name, order).status for name in names]


@sqlite_only
def test_one_read_allows_one_call(replica, store, execute):
    chat = replica(store).conversation(principal=ANN)
    names = ("look", "refund", "refund", "exchange", "look", "exchange", "refund")
    results = [execute(chat, name, A7) for name in names]
    assert [each.status for each in results] == ["ok", "ok", "denied", "denied", "ok", "ok", "denied"]
    assert results[2].reason.code == "call_again" and "look" in results[2].text


def test_a_read_is_used_up_for_the_whole_tenant_and_for_that_thing_alone(replica, store):
    here, there = replica(store), replica(store)
    same_caller, colleague, stranger = (reader(there, caller) for caller in (ANN, BOB, ELSEWHERE))
    other_order = reader(there, order=B8)

    assert reader(here).execute("refund", A7).status == "ok"

    for chat in same_caller, colleague:
        assert chat.execute("refund", A7).status == "denied"
    assert there.execute("refund", A7, principal=BOB).status == "denied"
    assert [stranger.execute("refund", A7).status, other_order.execute("refund", B8).status] == ["ok", "ok"]
    assert statuses(colleague, "look", "refund") == ["ok", "ok"]


def test_a_call_with_no_conversation_uses_a_read_up_too(replica):
    registry = replica()
    chat = reader(registry)
    results = [registry.execute(name, A7, principal=BOB) for name in ("look", "refund", "refund")]
    assert [each.status for each in results] == ["ok", "ok", "denied"]
    assert chat.execute("refund", A7).status == "denied"


@pytest.mark.parametrize(("one", "other"), [("A7", "a7"), ("A7", " A7 "), ("A7", "Ａ７"), (7, "7")])
def test_every_spelling_names_the_same_thing(replica, one, other):
    registry = replica()
    first, second = (reader(registry, order={"order": each}) for each in (one, other))
    assert first.execute("refund", {"order": one}).status == "ok"
    assert second.execute("refund", {"order": other}).status == "denied"


def test_another_entry_that_names_the_thing_finds_it_used_up(replica):
    entries = [replace(DELIVERED, tool="refund"), replace(DELIVERED, tool="exchange")]
    assert statuses(reader(replica(require=entries)), "refund", "exchange") == ["ok", "denied"]


def test_a_function_that_uses_the_result_relies_on_it(replica):
    entry = replace(DELIVERED, that=lambda _, facts: facts.earlier.result["status"] == "delivered")
    assert statuses(reader(replica(require=[entry])), "refund", "refund") == ["ok", "denied"]


def test_a_rule_that_let_a_call_pass_on_a_read_asks_the_next_time(replica):
    rule = Rule(tool="refund", after="look", same="order", when="earlier.result.status != 'delivered'")
    assert statuses(reader(replica(require=[], rules=[rule])), "refund", "refund") == ["ok", "pending"]


def test_while_a_call_runs_its_thing_is_undecided_and_reads_of_it_do_not_last(replica, store):
    here, there = replica(store), replica(store)
    before = reader(there, BOB)
    with Held(reader(here).execute, "refund", A7) as refund:
        during = reader(there, BOB)
        assert [chat.execute("refund", A7).status for chat in (before, during)] == ["denied", "denied"]
        assert reader(there, ELSEWHERE).execute("refund", A7).status == "ok"
        assert reader(there, order=B8).execute("refund", B8).status == "ok"
    assert refund.result.status == "ok"
    assert statuses(during, "refund", "look", "refund") == ["denied", "ok", "ok"]


def test_a_read_that_began_before_the_call_ended_is_outdated_though_it_ends_later(replica, store):
    here, slow = replica(store), replica(store).conversation(principal=BOB)
    with Held(slow.execute, "look", A7) as look:
        assert reader(here).execute("refund", A7).status == "ok"
    assert look.result.status == "ok"
    assert statuses(slow, "refund", "look", "refund") == ["denied", "ok", "ok"]


def test_of_many_calls_that_race_on_their_own_reads_one_runs(replica, store):
    chats = [reader(registry) for registry in (replica(store), replica(store)) for _ in range(4)]
    line = threading.Barrier(len(chats), timeout=PATIENCE_SECONDS)

    def refund(chat):
        line.wait()
        return chat.execute("refund", A7).status

    with ThreadPoolExecutor(len(chats)) as pool:
        assert sorted(pool.map(refund, chats)) == ["denied"] * 7 + ["ok"]


def test_an_unknown_call_leaves_its_thing_undecided_until_it_is_settled(replica, store):
    here, there = replica(store), replica(store)
    for finding in "ok", "error":
        with pytest.raises(KeyboardInterrupt):
            reader(here).execute("refund", A7 | {"how": "is lost"})
        assert reader(there, BOB).execute("refund", A7).status == "denied"
        [lost] = here.audit.query(status="unknown")
        there.settle(lost.id, finding)
        assert reader(there, BOB).execute("refund", A7).status == "ok"


def test_a_call_that_crashed_has_used_the_read_up(replica):
    chat = reader(replica())
    assert chat.execute("refund", A7 | {"how": "crashes"}).status == "error"
    assert statuses(chat, "refund", "look", "refund") == ["denied", "ok", "ok"]


@sqlite_only
def test_a_calls_own_result_is_a_fresh_read_in_its_own_conversation(replica, store):
    registry = replica(store, require=[OR_OWN_RESULT])
    chat, other = reader(registry), reader(registry)
    assert statuses(chat, "refund", "refund") == ["ok", "ok"]
    assert other.execute("refund", A7).status == "denied"


@pytest.mark.parametrize("how", ["refuses", "crashes"])
@sqlite_only
def test_a_later_read_that_fails_outdates_the_earlier_one(replica, store, how):
    chat = reader(replica(store))
    chat.execute("look", B8)
    assert chat.execute("look", A7 | {"how": how}).status == "error"
    assert chat.execute("refund", B8).status == "ok"
    assert statuses(chat, "refund", "look", "refund") == ["denied", "ok", "ok"]


def test_the_order_of_calls_does_not_come_from_the_clock(replica, store, clock):
    registry = replica(store, require=[OR_OWN_RESULT])
    for jump in -1, -3600, 3600:
        chat, other = reader(registry), reader(registry)
        clock.move(jump)
        assert chat.execute("refund", A7).status == "ok"
        clock.move(jump)
        assert statuses(other, "refund", "look", "refund") == ["denied", "ok", "ok"]


@sqlite_only
def test_the_latest_read_counts_though_the_clock_went_back(replica, store, clock):
    registry = replica(store, require=[replace(DELIVERED, after=["look", "cancel"])])
    registry.register(lambda order: {"status": "cancelled"}, name="cancel")
    chat = reader(registry)
    clock.move(-1)
    assert statuses(chat, "cancel", "refund") == ["ok", "denied"]


def test_of_two_approved_calls_on_one_read_only_the_first_runs(replica, store):
    registry = replica(store, refund={"risk": "high"})
    ids = [reader(registry, caller).execute("refund", A7).id for caller in (ANN, BOB)]
    for id in ids:
        registry.approvals.approve(id, by=BOSS)
    assert [registry.resume(id).status for id in ids] == ["ok", "denied"]


def test_a_background_call_uses_the_read_up_as_it_runs(replica):
    chat = reader(replica(refund={"background": True}))
    results = [chat.execute("refund", A7 | {"how": str(n)}) for n in range(3)]
    ended = [chat.wait(each.id, PATIENCE_SECONDS).status for each in results]
    assert sorted(ended) == ["denied", "denied", "ok"]


def test_neither_pruning_nor_a_restart_brings_a_read_back(replica, store):
    first = replica(store)
    chat = reader(first)
    assert reader(first, BOB).execute("refund", A7).status == "ok"
    first.close()
    second = replica(store, require=[replace(DELIVERED, name="renamed")])
    again = second.conversation(chat.id, principal=ANN)
    assert again.execute("refund", A7).status == "denied"
    second.audit.prune(timedelta(0))
    assert statuses(again, "refund", "look", "refund") == ["denied", "ok", "ok"]


def test_a_repeat_by_key_gets_its_result_and_uses_up_no_newer_read(replica):
    chat = reader(replica())
    refund = partial(chat.execute, "refund", A7, idempotency_key="k")
    first = refund()
    assert (first.status, refund().id) == ("ok", first.id)
    chat.execute("look", A7)
    assert refund().id == first.id
    assert statuses(chat, "exchange", "exchange") == ["ok", "denied"]


def test_a_read_that_is_repeated_by_key_is_no_fresher_than_it_was(replica):
    chat = replica().conversation(principal=ANN)
    for status in "ok", "denied":
        assert chat.execute("look", A7, idempotency_key="k").status == "ok"
        assert chat.execute("refund", A7).status == status


def test_a_read_only_tool_uses_nothing_up(replica):
    chat = reader(replica(refund={"read_only": True}))
    with Held(chat.execute, "refund", A7):
        assert chat.execute("refund", A7).status == "ok"
    assert statuses(chat, "refund", "exchange", "refund") == ["ok", "ok", "denied"]


@pytest.mark.parametrize("entry", [DELIVERED, OR_OWN_RESULT], ids=["after look", "after look or refund"])
@sqlite_only
def test_a_call_that_ends_in_its_own_tool_error_uses_nothing_up(replica, store, entry):
    registry = replica(store, require=[entry])
    chat, other = reader(registry), reader(registry, BOB)
    for each in chat, chat, other:
        assert each.execute("refund", A7 | {"how": "refuses"}).status == "error"
    assert [each.execute("refund", A7).status for each in (other, chat)] == ["ok", "denied"]


def test_a_quotas_limit_uses_nothing_up(replica):
    quota = Quota(tool="refund", per="args.order", after="look", same="order", at_most="earlier.result.total")
    chat = reader(replica(require=[], quotas=[quota]))
    assert statuses(chat, *["refund"] * 4) == ["ok"] * 3 + ["rate_limited"]


@pytest.mark.parametrize(
    "edit",
    [
        {"that": None},
        {"that": "earlier.args.order == args.order"},
        {"that": lambda _, facts: facts.earlier.args["order"] == "A7"},
        {"same": None},
    ],
    ids=["no condition", "only its arguments", "a function of its arguments", "no thing is named"],
)
def test_a_call_that_uses_no_result_or_names_no_thing_uses_nothing_up(replica, edit):
    chat = reader(replica(require=[replace(DELIVERED, **edit)]))
    assert statuses(chat, "refund", "refund") == ["ok", "ok"]


@pytest.mark.parametrize(
    ("policy", "status"),
    [
        ({"require": [DELIVERED, Require(tool="refund", that=False)]}, "denied"),
        ({"quotas": [Quota(tool="refund", at_most=0)]}, "rate_limited"),
        ({"rules": [Rule(tool="refund")]}, "pending"),
    ],
)
def test_a_call_that_has_not_started_uses_nothing_up(replica, policy, status):
    assert statuses(reader(replica(**policy)), "refund", "exchange") == [status, "ok"]


def test_a_handler_that_calls_as_another_tenants_principal_uses_up_its_conversations_read(replica):
    registry = replica()
    billing = Principal("billing")
    registry.register(lambda: registry.execute("refund", A7, principal=billing).status, name="take_back")
    chat = registry.conversation("c", principal=ANN)
    chat.execute("look", A7)
    assert [chat.execute("take_back").value, chat.execute("refund", A7).status] == ["ok", "denied"]


def test_a_middleware_that_fails_on_an_unknown_outcome_leaves_the_thing_undecided(replica):
    registry = replica()

    @registry.tool(name="exchange", version="2", timeout_seconds=0.01)
    async def exchange(order: str):
        await asyncio.sleep(PATIENCE_SECONDS)

    @registry.use
    async def careless(call, next):
        result = await next(call)
        assert call.tool.name != "exchange" or result.value["status"]
        return result

    chat = registry.conversation("c", principal=ANN)
    assert [chat.execute(name, A7).status for name in ("look", "exchange", "look")] == ["ok", "unknown", "ok"]
    assert chat.execute("refund", A7).reason.code == "thing_undecided"


def test_of_calls_that_start_together_only_the_first_passes_a_rule_about_repeats(replica, store):
    everyone = threading.Barrier(4)
    has_met = set()

    def meet(_):
        """Each has looked back before any of them starts."""
        if threading.get_ident() not in has_met:
            has_met.add(threading.get_ident())
            everyone.wait(PATIENCE_SECONDS)
        return True

    again = Rule(tool="refund", after="refund", same="order")
    chat = replica(store, require=[Require(tool="refund", that=meet)], rules=[again]).conversation(
        "c", principal=ANN
    )
    with ThreadPoolExecutor(4) as pool:
        statuses = sorted(pool.map(lambda _: chat.execute("refund", A7).status, range(4)))
    assert statuses == ["ok", "pending", "pending", "pending"]


def test_a_rule_that_asks_after_a_call_goes_on_asking_once_that_is_pruned(replica, store):
    registry = replica(store, require=(), rules=[Rule(tool="refund", after="look")])
    chat, other = (registry.conversation(id, principal=ANN) for id in "ab")
    chat.execute("look", A7)
    registry.audit.prune(timedelta(0))
    assert [other.execute("refund", B8).status, chat.execute("refund", A7).status] == ["ok", "pending"]


def test_a_restore_keeps_a_thing_undecided_until_its_call_is_settled(replica, tmp_path):
    path = str(tmp_path / "shop.db")
    with replica(path) as before:
        chat = before.conversation("c", principal=ANN)
        chat.execute("look", A7)
        command(tmp_path, "store", "backup", "backup.db", "--store", path)
        with pytest.raises(KeyboardInterrupt):
            chat.execute("refund", A7 | {"how": "is lost"})
    command(tmp_path, "store", "restore", "backup.db", "--store", path)
    registry = replica(path)
    chat, [lost] = registry.conversation("c", principal=ANN), registry.audit.query(status="unknown")
    assert [chat.execute(name, A7).status for name in ("look", "refund")] == ["ok", "denied"]
    registry.settle(lost.id, "error")
    assert [chat.execute(name, A7).status for name in ("look", "refund")] == ["ok", "ok"]
    assert registry.audit.verify() == []


def test_the_log_keeps_no_key_of_a_secret_mapping(replica, tmp_path):
    with replica(tmp_path / "shop.db") as registry:

        @registry.tool(name="look", version="2", redact=["cards"])
        def look(order: str, cards: dict[str, Decimal]):
            return {"status": "delivered"}

        chat = registry.conversation("c", principal=ANN)
        assert chat.execute("look", A7 | {"cards": {"4111-secret": 5}}).status == "ok"
    assert not any(b"4111-secret" in each.read_bytes() for each in tmp_path.glob("shop.db*"))
