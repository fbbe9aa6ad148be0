import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.store.marks import sqlite_only
from tests.support import eventually
from toolcrib import ApprovalError, Policy, Principal

ANN = Principal("ann", roles=["support"])
BOSS = Principal("boss", roles=["approver"])


def ask(registry, amount=10, principal=ANN):
    return registry.execute("refund", {"amount": amount}, principal=principal)


def test_another_process_decides_and_the_call_runs_once(shop, effects):
    first = shop()
    id = ask(first).id
    assert first.resume(id).status == "pending"
    first.close()

    second = shop()
    (approval,) = second.approvals.pending()
    assert (approval.id, approval.tool, approval.principal, approval.arguments) == (
        id,
        "refund",
        ANN,
        {"amount": 10},
    )
    (decision,) = second.approvals.approve(id, by=BOSS).decisions
    assert (decision.by, decision.approved, effects) == ("boss", True, [])
    assert second.result(id).status == "pending"
    assert [second.resume(id).value, asyncio.run(shop().aresume(id)).value] == [{"refunded": 10}] * 2
    assert effects == [10]
    assert [event.kind for event in second.audit.events(call_id=id)] == ["requested", "approved", "started"]
    assert [record.status for record in second.audit.query()] == ["ok"]


@sqlite_only
def test_an_approval_covers_one_caller_and_these_arguments_once(shop, effects):
    registry = shop()
    id = ask(registry).id
    assert registry.execute("refund", "{'amount': 10}", principal=ANN).id == id
    registry.approvals.approve(id, by=BOSS)
    assert ask(registry, 11).status == ask(registry, principal=Principal("bo")).status == "pending"
    assert registry.resume(id, principal=Principal("bo")).status == "not_found"
    assert effects == []
    assert (ask(registry).id, effects) == (id, [10])
    assert ask(registry).status == "pending"


def test_threads_that_ask_together_join_one_approval_and_resume_it_once(shop, effects):
    registries = [shop(), shop()]
    with ThreadPoolExecutor(8) as pool:
        (id,) = set(pool.map(lambda i: ask(registries[i % 2]).id, range(16)))
        registries[0].approvals.approve(id, by=BOSS)
        statuses = set(pool.map(lambda i: registries[i % 2].resume(id).status, range(16)))
    assert effects == [10]
    assert statuses <= {"ok", "running"}


@pytest.mark.parametrize(
    ("risk", "by", "allowed"),
    [
        ("medium", ANN, True),
        ("medium", BOSS, True),
        ("medium", Principal("bo"), False),
        ("high", Principal("ann", roles=["approver"]), False),
        ("high", Principal("bo"), False),
    ],
)
@sqlite_only
def test_who_may_decide(shop, risk, by, allowed):
    registry = shop(risk=risk)
    id = ask(registry).id
    if allowed:
        assert registry.approvals.approve(id, by=by).status == "approved"
    else:
        for decide in (registry.approvals.approve, registry.approvals.reject):
            with pytest.raises(ApprovalError):
                decide(id, by=by)
        assert registry.approvals.get(id).status == "pending"


@sqlite_only
def test_a_rejection_is_final_and_its_reason_reaches_the_model(shop, effects):
    registry = shop()
    id = ask(registry).id
    registry.approvals.reject(id, by=BOSS, reason="金额不对")
    with pytest.raises(ApprovalError, match="already rejected"):
        registry.approvals.approve(id, by=BOSS)
    result = registry.resume(id)
    assert (result.status, effects) == ("denied", [])
    assert "金额不对" in result.text


def test_approvals_expire_before_and_after_the_decision(shop, effects, clock):
    registry = shop(policy=Policy(expires_seconds=600))
    approved = ask(registry, 1).id
    registry.approvals.approve(approved, by=BOSS)
    undecided = ask(registry, 2).id
    clock.move(599.9)  # The rest passes during the wait.
    assert "expired" in registry.wait(undecided, timeout_seconds=30).text
    with pytest.raises(ApprovalError, match="already expired"):
        registry.approvals.approve(undecided, by=BOSS)
    assert (registry.resume(approved).status, registry.approvals.pending(), effects) == ("denied", [], [])


@sqlite_only
def test_permission_is_checked_again(shop, effects):
    registry = shop(roles="support")
    ids = [ask(registry, amount).id for amount in (1, 2)]
    for id in ids:
        registry.approvals.approve(id, by=BOSS)
    assert registry.resume(ids[0], principal=Principal("ann")).status == "denied"
    assert shop(roles="finance").resume(ids[1]).status == "denied"
    assert effects == []


def test_availability_and_version_are_checked_again_without_spending_the_approval(shop, effects):
    registry = shop()
    id = ask(registry).id
    registry.approvals.approve(id, by=BOSS)
    newer = shop(description="Refund, differently.")
    assert newer.resume(id).status == "unavailable"
    newer.disable("refund")
    assert registry.resume(id).status == "unavailable"
    newer.enable("refund")
    newer.rollback("refund", "2")
    assert "rolled back" in registry.resume(id).text
    assert effects == []
    newer.unpin("refund")
    assert registry.resume(id).status == "ok"


def test_wait_wakes_when_another_process_decides(shop):
    registry, other = shop(), shop()
    ids = [ask(registry, amount).id for amount in (1, 2)]
    assert registry.wait(ids[0], timeout_seconds=0.05).status == "pending"
    threading.Timer(0.1, lambda: [other.approvals.approve(id, by=BOSS) for id in ids]).start()
    assert registry.wait(ids[0], timeout_seconds=30).status == "ok"
    assert asyncio.run(registry.await_(ids[1], timeout_seconds=30)).status == "ok"


@sqlite_only
def test_a_cancelled_call_cannot_be_approved(shop):
    registry = shop()
    id = ask(registry).id
    assert registry.cancel(id).status == "cancelled"
    with pytest.raises(ApprovalError, match="already cancelled"):
        registry.approvals.approve(id, by=BOSS)


def fail(_):
    raise RuntimeError


async def agree(_):
    return True


@pytest.mark.parametrize(
    ("approver", "status"),
    [
        (lambda _: True, "ok"),
        (agree, "ok"),
        (lambda _: False, "denied"),
        (lambda _: None, "pending"),
        (lambda _: "no", "pending"),
        (fail, "pending"),
    ],
)
@sqlite_only
def test_the_approver_decides_on_the_spot(shop, effects, execute, approver, status):
    registry = shop(approver=approver)
    result = execute(registry, "refund", {"amount": 1})
    assert (result.status, len(effects)) == (status, status == "ok")
    if status == "pending":
        assert execute(registry, "refund", {"amount": 1}).id == result.id


@sqlite_only
def test_the_approver_sees_a_note_and_cannot_change_what_runs(shop, effects):
    notes = []

    def approver(approval):
        notes.append(approval.note)
        approval.arguments["amount"] = 999
        return True

    ask(shop(approver=approver, approval_note=lambda arguments: f"{arguments['amount']} yuan"))
    assert (notes, effects) == (["10 yuan"], [10])


def test_a_risky_call_is_on_record_before_it_runs(shop):
    registry, other = shop(policy=Policy(threshold="never")), shop()
    registry.register(lambda: [record.status for record in other.audit.query()], name="peek", risk="medium")
    assert registry.execute("peek").value == ["running"]
    eventually(lambda: other.audit.query(status="ok"))
