"""What was spent stays spent, however a key is spelt, a quota is edited or the clock jumps."""

from contextlib import ExitStack
from datetime import timedelta

import pytest

from tests.store.marks import sqlite_only
from toolcrib import Policy, Principal, Quota, ToolError, ToolRegistry

ANN, BOB = Principal("ann", tenant="acme"), Principal("bob", tenant="acme")
ELSEWHERE = Principal("ann", tenant="globex")
HOUR, DAY = 3600, 86_400
CAP = {"name": "cap", "tool": "refund", "sum": "amount", "at_most": 100, "window": "1 hour"}


def handler(order: str | int | float, amount: int, fee: int, shop: str = "north", how: str = ""):
    if how:
        raise {"refuses": ToolError, "is lost": KeyboardInterrupt}[how]("No.")


@pytest.fixture
def under():
    """`under(store, per=...)`: a registry whose one quota is `CAP` with those changes."""
    with ExitStack() as stack:

        def open_one(store=None, **changes):
            quota = Quota(**CAP | changes)
            registry = stack.enter_context(ToolRegistry(store, policy=Policy(quotas=[quota])))
            registry.register(handler, name=quota.tool)
            registry.register(lambda: "A page.", name="fetch", labels=["web", "mail"])

            def pay(amount, order="A7", caller=ANN, **more):
                chat = registry.conversation("c", principal=caller)
                if quota.seen:
                    chat.execute("fetch")
                arguments = {"order": order, "amount": amount, "fee": amount} | more
                return chat.execute(quota.tool, arguments).status

            return registry, pay

        yield open_one


@sqlite_only
def test_every_spelling_of_a_key_shares_one_total(under, store):
    _, pay = under(store, per="args.order")
    for first, *others in [
        ("A7", "a7", "A7 ", "\tA7\n", "Ａ７", "\u3000a7\u00a0"),
        (7, "7", " 7", 7.0, "７"),
        ("caf\u00e9", "cafe\u0301", "CAF\u00c9"),
        ("Straße", "STRASSE"),
        ("订单8", "订单８"),
    ]:
        assert pay(100, first) == "ok"
        assert {each: pay(1, each) for each in others} == dict.fromkeys(others, "rate_limited")


def test_different_keys_keep_their_own_totals(under):
    _, pay = under(per="args.order")
    orders = ["A7", "A 7", "A70", "A-7", 7, 70, "cafe", "café", 2**53, 2**53 + 1]
    assert {each: pay(100, each) for each in orders} == dict.fromkeys(orders, "ok")
    assert pay(100, "a7", ELSEWHERE) == "ok"


def test_callers_are_not_folded(under):
    _, pay = under()
    callers = [ANN, Principal("Ann", tenant="acme"), Principal("ann", tenant="ACME")]
    assert [pay(100, caller=each) for each in callers] == ["ok"] * 3


EDITS = {
    "per an argument": ({}, {"per": "args.order"}),
    "per another argument": ({"per": "args.order"}, {"per": "args.shop"}),
    "no longer per an argument": ({"per": "args.order"}, {}),
    "per conversation": ({"per": "everyone"}, {"per": "conversation"}),
    "seen is added": ({}, {"seen": "web"}),
    "seen is widened": ({"seen": "web"}, {"seen": ["web", "mail"]}),
    "seen is replaced": ({"seen": "web"}, {"seen": "mail"}),
    "sum is taken off": ({}, {"sum": None, "at_most": 1}),
    "sum is added": ({"sum": None, "at_most": 1}, {}),
    "sum is replaced": ({}, {"sum": "fee"}),
    "the tool is renamed": ({}, {"tool": "pay_back"}),
    "the entry is renamed too": ({}, {"name": "limit", "per": "args.order"}),
}


def test_no_edit_starts_a_quota_from_zero_or_keeps_it_spent_past_its_window(under, store, clock):
    found = {}
    for name, (before, after) in EDITS.items():
        caller = Principal(name, tenant=name)
        old, pay = under(store, **before)
        first = pay(100, caller=caller)
        old.close()
        new, pay = under(store, **after)
        second = pay(100, caller=caller)
        clock.move(HOUR + 60)
        found[name] = [first, second, pay(100, caller=caller)]
        clock.move(HOUR + 60)
        new.close()
    assert found == {name: ["ok", "rate_limited", "ok"] for name in EDITS}


def test_an_edit_after_pruning_resets_nothing_and_burdens_no_other_tenant(under, store):
    old, pay = under(store)
    assert pay(70) == "ok"
    old.audit.prune(timedelta(0))
    _, pay = under(store, per="args.order")
    assert [pay(31), pay(30), pay(100, caller=ELSEWHERE)] == ["rate_limited", "ok", "ok"]


@sqlite_only
def test_spending_that_can_be_attributed_counts_against_its_own_key_alone(under, store):
    _, pay = under(store, per="everyone")
    assert [pay(60), pay(30, caller=BOB)] == ["ok", "ok"]
    _, pay = under(store, per="caller")
    assert [pay(41), pay(40)] == ["rate_limited", "ok"]
    assert [pay(71, caller=BOB), pay(70, caller=BOB)] == ["rate_limited", "ok"]


def test_old_and_new_replicas_count_each_others_spending_once(under, store):
    (_, old), (_, new) = under(store), under(store, per="args.order")
    assert [pay(20) for pay in (old, new, old, new)] == ["ok"] * 4
    assert [old(21), new(21), old(20), new(1)] == ["rate_limited", "rate_limited", "ok", "rate_limited"]


def test_what_was_given_back_before_or_after_an_edit_is_free(under, store):
    old, pay = under(store)
    assert [pay(10), pay(50, how="refuses")] == ["ok", "error"]
    with pytest.raises(KeyboardInterrupt):
        pay(60, how="is lost")
    new, pay = under(store, per="args.order")
    assert [pay(31), pay(30)] == ["rate_limited", "ok"]
    new.settle(old.audit.query(status="unknown")[0].id, "error")
    assert [pay(61), pay(60)] == ["rate_limited", "ok"]


def test_each_spend_leaves_the_window_in_its_turn(under, store, clock):
    _, pay = under(store)
    assert pay(60) == "ok"
    clock.move(HOUR / 2)
    assert [pay(41), pay(40)] == ["rate_limited", "ok"]
    clock.move(HOUR / 2 + 60)
    assert [pay(61), pay(60)] == ["rate_limited", "ok"]


def test_one_call_with_the_clock_ahead_does_not_freeze_a_quota(under, store, clock):
    registry, pay = under(store)
    clock.move(DAY)
    assert pay(10) == "ok"
    clock.move(-DAY)
    for _ in range(3):
        assert [pay(90), pay(11)] == ["ok", "rate_limited"]
        clock.move(HOUR + 60)
    assert registry.audit.verify() == []


def test_a_clock_that_goes_back_renews_nothing(under, store, clock):
    _, pay = under(store)
    assert pay(60) == "ok"
    clock.move(-DAY)
    assert [pay(41), pay(40), pay(1)] == ["rate_limited", "ok", "rate_limited"]


def test_a_quota_with_no_window_outlasts_time_pruning_and_edits(under, store, clock):
    registry, pay = under(store, window=None)
    assert pay(100) == "ok"
    clock.move(1000 * DAY)
    registry.audit.prune(timedelta(0))
    assert pay(1) == "rate_limited"
    _, pay = under(store, window=None, per="args.order")
    assert pay(1) == "rate_limited"


@sqlite_only
def test_a_quota_may_be_named_and_its_tool_renamed_afterwards(under, store):
    assert under(store, name=None)[1](100) == "ok"
    assert under(store)[1](1) == "rate_limited"
    assert under(store, tool="issue_refund")[1](1) == "rate_limited"


@sqlite_only
def test_a_tool_that_is_taken_out_of_a_quota_takes_its_calls_along(under, store):
    with ToolRegistry(store, policy=Policy(quotas=[Quota(name="cap", tool="*", at_most=5)])) as wide:
        wide.register(lambda: "A page.", name="fetch")
        assert wide.execute("fetch", principal=ANN).status == "ok"
    assert under(store, sum=None, at_most=1)[1](1) == "ok"


@pytest.mark.parametrize("mark", ["\ufe0f", "\u034f", "\u3164", "\u2800", "\x00", "\x7f", "\U000e0100"])
def test_a_character_that_shows_as_nothing_makes_no_new_key(under, mark):
    _, pay = under(per="args.order")
    assert [pay(100), pay(1, f"A{mark}7")] == ["ok", "rate_limited"]
