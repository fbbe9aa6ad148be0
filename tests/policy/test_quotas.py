"""A quota is never exceeded, and is given back only where nothing can have been paid."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.store.chaos import start_spenders
from tests.store.marks import sqlite_only
from tests.support import eventually
from toolcrib import Principal, Quota, ToolError

ANN, BOB, BOSS = (
    Principal("ann", tenant="acme"),
    Principal("bob", tenant="acme"),
    Principal("boss", ["approver"]),
)
ELSEWHERE = Principal("ann", tenant="globex")
CAP = Quota(tool="refund", sum="amount", at_most=100, window="1 day", name="daily")


def refund(chat, amount, order="A7"):
    return chat.execute("refund", {"order_id": order, "amount": amount})


def test_a_refusal_says_what_is_left_and_until_when(guarded, store):
    chat = guarded(store, quotas=[CAP]).conversation()
    assert refund(chat, 70.5).status == "ok"
    result = refund(chat, 30)
    assert result.status == "rate_limited" and "(daily) has 29.5 left of 100" in result.text
    assert 86_000 < result.reason.values["until"].values["retry_seconds"] <= 86_400
    assert "over the whole quota" in refund(chat, 101).text
    assert refund(chat, 29.5).status == "ok"


def test_sums_are_exact_and_a_bad_amount_is_refused(guarded):
    chat = guarded(quotas=[Quota(tool="refund", sum="amount", at_most=0.3)]).conversation()
    amounts = (-1, "1e-999999", 0.1, 0.2, "0." + "0" * 40 + "1", 0)
    assert [refund(chat, n).status for n in amounts] == ["denied", "denied", "ok", "ok", "rate_limited", "ok"]


@pytest.mark.parametrize(
    ("per", "allowed"),
    [
        ("caller", [False, False, True, True]),
        ("tenant", [False, False, False, True]),
        ("conversation", [True, False, True, True]),
        ("everyone", [False, False, False, False]),
        ("args.order_id", [False, True, False, True]),
    ],
)
def test_who_shares_a_quota(guarded, per, allowed):
    found = []
    for id, caller, order in (("d", ANN, "A7"), ("c", ANN, "B"), ("c", BOB, "A7"), ("c", ELSEWHERE, "A7")):
        registry = guarded(quotas=[Quota(tool="refund", at_most=1, per=per)])
        refund(registry.conversation("c", principal=ANN), 1)
        found.append(refund(registry.conversation(id, principal=caller), 1, order).status == "ok")
    assert found == allowed


def test_the_window_rolls(guarded, clock):
    chat = guarded(quotas=[Quota(tool="refund", at_most=1, window="10 minutes")]).conversation()
    assert [refund(chat, 1).status for _ in range(2)] == ["ok", "rate_limited"]
    clock.move(600)
    assert refund(chat, 1).status == "ok"


def test_an_orders_refunds_stay_within_its_total(guarded, shop):
    total = Quota(
        tool="refund",
        sum="amount",
        per="args.order_id",
        after="query_order",
        same="order_id",
        at_most="earlier.result.total",
    )
    registry = guarded(quotas=[total])
    assert refund(registry.conversation(), 1).reason.code == "call_first"

    def try_once(_):
        chat = registry.conversation()
        chat.execute("query_order", {"order_id": "A7"})
        refund(chat, 8)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(try_once, range(24)))
    assert sum(shop.paid) == 80


def test_changing_an_entry_or_pruning_resets_nothing(guarded, store):
    first = guarded(store, quotas=[CAP])
    refund(first.conversation(principal=ANN), 90)
    first.audit.prune(timedelta(0))
    edited = Quota(tool=["ref*"], sum="amount", at_most=95, per="tenant", window="2 days", name="other")
    chat = guarded(store, quotas=[edited]).conversation(principal=BOB)
    assert [refund(chat, n).status for n in (6, 5)] == ["rate_limited", "ok"]


@pytest.mark.parametrize(
    ("error", "left"), [(ToolError("Declined."), 90), (RuntimeError(), 30), (PermissionError(), 30)]
)
@sqlite_only
def test_only_a_tool_error_gives_a_quota_back(guarded, shop, store, error, left):
    chat = guarded(store, quotas=[CAP]).conversation()
    refund(chat, 10)
    shop.fail = error
    refund(chat, 60)
    assert [refund(chat, n).status for n in (left + 1, left)] == ["rate_limited", "ok"]


@pytest.mark.parametrize(("finding", "left"), [("error", 90), ("ok", 30)])
def test_a_settlement_as_error_gives_a_quota_back(guarded, shop, store, finding, left):
    registry = guarded(store, quotas=[CAP])
    chat, shop.fail = registry.conversation(), KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        refund(chat, 60)
    refund(chat, 10)
    registry.settle(chat.records()[0].id, finding)
    assert [refund(chat, n).status for n in (left + 1, left)] == ["rate_limited", "ok"]


def test_a_timeout_keeps_its_quota_spent(guarded):
    registry, go = guarded(quotas=[Quota(tool="slow", at_most=1)]), threading.Event()
    registry.register(lambda: go.wait(10), name="slow", timeout_seconds=0.05)
    assert [registry.execute("slow").status for _ in range(2)] == ["unknown", "rate_limited"]
    go.set()


def test_a_quota_is_taken_when_an_approved_call_runs_and_once_for_a_key(guarded, shop, store):
    registry = guarded(store, quotas=[CAP], refund={"risk": "high"})
    chat = registry.conversation()
    first, second = (
        chat.execute("refund", {"order_id": "A7", "amount": n}, idempotency_key=str(n)).id for n in (60, 70)
    )
    for id in (first, second):
        registry.approvals.approve(id, by=BOSS)
    assert [chat.resume(id).status for id in (first, second, first)] == ["ok", "rate_limited", "ok"]
    assert chat.execute("refund", {"order_id": "A7", "amount": 60}, idempotency_key="60").id == first
    assert [refund(chat, n).status for n in (41, 40)] == ["rate_limited", "pending"] and shop.paid == [60]


def test_a_background_call_takes_its_quota_as_it_starts(guarded, shop):
    chat = guarded(quotas=[CAP], refund={"background": True}).conversation()
    ids = [refund(chat, 60).id for _ in range(3)]
    assert sorted(chat.wait(id, 20).status for id in ids) == ["ok", "rate_limited", "rate_limited"]


def test_a_quota_with_seen_counts_from_the_label_on(guarded):
    chat = guarded(quotas=[Quota(label="outbound", seen="untrusted", at_most=1)]).conversation()
    statuses = [chat.execute(name).status for name in ("send", "send", "fetch", "send", "send")]
    assert statuses == ["ok"] * 4 + ["rate_limited"]


@pytest.mark.parametrize("kills", [0, 5])
def test_eight_processes_race_one_quota(store, tmp_path, kills):
    def paid():
        return sum(map(Decimal, ledger.read_text().split()))

    (ledger := tmp_path / "ledger").touch()
    racers = start_spenders(store, ledger, processes=8)
    for racer, moment in zip(racers, sorted(random.Random(14).sample(range(1, 25), kills)), strict=False):
        eventually(lambda moment=moment: paid() >= moment, 60)
        racer.kill()
    for racer in racers:
        racer.join(120)
    assert [racer.exitcode for racer in racers][kills:] == [0] * (8 - kills)
    assert 30 - kills * Decimal("0.7") <= paid() <= 30


def test_of_two_spent_quotas_the_model_hears_of_the_one_that_is_renewed_last(guarded):
    hourly, daily = (Quota(tool="refund", at_most=1, window=each, name=each) for each in ("1 hour", "1 day"))
    chat = guarded(quotas=[hourly, daily]).conversation()
    refund(chat, 1)
    assert refund(chat, 1).reason.values["entry"] == "1 day"


@sqlite_only
def test_taking_seen_off_a_quota_resets_nothing(guarded, store):
    chat = guarded(store, quotas=[Quota(tool="send", at_most=1, seen="untrusted")]).conversation()
    assert [chat.execute(name).status for name in ("fetch", "send")] == ["ok", "ok"]
    assert guarded(store, quotas=[Quota(tool="send", at_most=1)]).execute("send").status == "rate_limited"
