import asyncio

import pytest

from tests.store.marks import sqlite_only
from toolcrib import ApprovalError, Policy, Principal, Rule, ToolcribError, ToolRegistry

ANN = Principal("ann")
BOSS = Principal("boss", roles=["approver"])
OVER_500 = {"amount": {"above": 500}}


def status_of(policy, risk, arguments):
    with ToolRegistry(policy=policy) as registry:
        registry.register(lambda amount="all": "done", name="refund", risk=risk)
        return registry.execute("refund", arguments).status


@pytest.mark.parametrize(
    ("policy", "risk", "arguments", "status"),
    [
        (Policy(threshold="high"), "medium", {}, "ok"),
        (Policy(threshold="low"), "low", {}, "pending"),
        (Policy(rules=[Rule(tool="ref*", when=OVER_500)]), "low", {"amount": 500}, "ok"),
        (Policy(rules=[Rule(tool="ref*", when=OVER_500)]), "low", {"amount": "500.01"}, "pending"),
        (Policy(rules=[Rule(tool="other", when=OVER_500)]), "low", {"amount": 501}, "ok"),
        (Policy(rules=[Rule(when=lambda a: a["amount"] <= 500, approvers=0)]), "high", {"amount": 5}, "ok"),
        (
            Policy(rules=[Rule(approvers=0), Rule(when=OVER_500, approvers=1)]),
            "high",
            {"amount": 501},
            "pending",
        ),
        # A rule that cannot be decided, here for want of the argument, gets its stricter reading.
        (Policy(rules=[Rule(when=OVER_500)]), "low", {}, "pending"),
        (Policy(rules=[Rule(when={"amount": {"below": 500}}, approvers=0)]), "high", {}, "pending"),
    ],
)
def test_what_needs_approval(policy, risk, arguments, status):
    assert status_of(policy, risk, arguments) == status


@sqlite_only
def test_a_lone_user_may_be_allowed_to_approve_their_own_calls(shop):
    registry = shop(policy=Policy(self_approval=True))
    id = registry.execute("refund", {"amount": 1}, principal=ANN).id
    assert registry.approvals.approve(id, by=ANN).status == "approved"


@sqlite_only
def test_several_approvers_are_different_people_and_the_callback_is_one(shop, effects):
    registry = shop(policy=Policy(approvers=3), approver=lambda _: True)
    for _ in range(3):
        id = registry.execute("refund", {"amount": 1}).id
    assert registry.approvals.approve(id, by=BOSS).status == "pending"
    with pytest.raises(ApprovalError, match="another person"):
        registry.approvals.approve(id, by=BOSS)
    registry.approvals.approve(id, by=Principal("cy", roles=["approver"]))
    assert (registry.resume(id).status, effects) == ("ok", [1])


@sqlite_only
def test_a_rule_can_name_the_role(shop):
    registry = shop(risk="medium", policy=Policy(rules=[Rule(when=OVER_500, role="finance")]))
    id = registry.execute("refund", {"amount": 600}, principal=ANN).id
    for by in (ANN, BOSS):
        with pytest.raises(ApprovalError):
            registry.approvals.approve(id, by=by)
    assert registry.approvals.approve(id, by=Principal("fay", roles=["finance"])).status == "approved"


@sqlite_only
def test_neither_the_callback_nor_the_library_can_skip_a_second_factor(shop):
    registry = shop(policy=Policy(rules=[Rule(risk="high", second_factor=True)]), approver=lambda _: True)
    result = registry.execute("refund", {"amount": 1})
    assert result.status == "pending"
    with pytest.raises(ApprovalError, match="second factor"):
        registry.approvals.approve(result.id, by=BOSS)


def test_a_policy_that_tightened_during_the_pause_asks_again(shop, effects):
    before = shop(risk="medium")
    id = before.execute("refund", {"amount": 1}, principal=ANN).id
    before.approvals.approve(id, by=ANN)
    after = shop(risk="high")
    assert (after.resume(id).status, effects) == ("pending", [])
    after.approvals.approve(id, by=BOSS)
    assert after.resume(id).status == "ok"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Policy(threshold="hihg"),
        lambda: Policy(approvers=0),
        lambda: Rule(when={"amount": 500}),
        lambda: Rule(when={"amount": {"over": 500}}),
        lambda: Rule(second_factor="no"),
        lambda: Rule(when=asyncio.sleep, approvers=0),
    ],
)
def test_a_mistaken_policy_is_refused(make):
    with pytest.raises(ToolcribError, match="must be"):
        make()


@pytest.mark.parametrize("demand", [{}, {"role": "finance"}, {"second_factor": True}])
def test_a_waiver_does_not_outweigh_a_rule_that_names_no_count(demand):
    policy = Policy(rules=[Rule(tool="refund", approvers=0), Rule(when=OVER_500, **demand)])
    assert [status_of(policy, "high", {"amount": n}) for n in (500, 501)] == ["ok", "pending"]


@pytest.mark.parametrize(
    ("risk", "rule", "approvers"),
    [("high", {"approvers": 1}, 3), ("low", {"approvers": 2, "self_approval": True}, 2)],
)
def test_an_undecided_rule_tightens_and_never_loosens(risk, rule, approvers):
    with ToolRegistry(policy=Policy(approvers=3, rules=[Rule(when=OVER_500, **rule)])) as registry:
        registry.register(lambda amount="all": "done", name="refund", risk=risk)
        assert registry.approvals.get(registry.execute("refund").id).approvers == approvers


def test_asking_after_a_call_needs_no_approval():
    with ToolRegistry(policy=Policy(threshold="low")) as registry:
        registry.register(lambda: "done", name="refund")
        id = registry.execute("refund").id
        registry.approvals.approve(id, by=BOSS)
        assert registry.execute("get_call_result", {"id": id}).text == "done"


@pytest.mark.parametrize("others", [[], [Rule(approvers=0)]])
def test_a_rule_that_allows_self_approval_still_asks(others):
    ann = Principal("ann")
    with ToolRegistry(policy=Policy(rules=[Rule(tool="send", self_approval=True), *others])) as registry:
        registry.register(lambda: "sent", name="send")
        asked = registry.execute("send", principal=ann)
        assert asked.status == "pending"
        registry.approvals.approve(asked.id, by=ann)
        assert registry.resume(asked.id).status == "ok"


def test_one_rule_does_not_loosen_another():
    ann = Principal("ann", ["manager"])
    rules = [Rule(self_approval=True, approvers=1), Rule(role="manager")]
    with ToolRegistry(policy=Policy(approvers=2, rules=rules)) as registry:
        registry.register(lambda: "sent", name="send")
        asked = registry.execute("send", principal=ann)
        with pytest.raises(ApprovalError):
            registry.approvals.approve(asked.id, by=ann)
        registry.approvals.approve(asked.id, by=Principal("mei", ["manager"]))
        assert registry.resume(asked.id).status == "pending"
