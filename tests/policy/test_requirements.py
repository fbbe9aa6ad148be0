"""Requirements: conditions on a call, and on what its conversation has read."""

import json
import threading
import time
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from tests.support import eventually
from toolcrib import Policy, Principal, Require, Rule, ToolError, ToolRegistry

ANN, BOSS = Principal("ann", ["support"], {"orders": {"A7"}}), Principal("boss", ["approver"])
A7, REFUND = {"order_id": "A7"}, {"order_id": "A7", "amount": 30}
CHANGE_OR_READ = Require(tool="refund", after=["query_order", "change"], same=["order_id"])
READ_FIRST = Require(
    tool="refund", after=["query_order"], same=["order_id"], that="args.amount <= earlier.result.total"
)


def reply(*calls):
    return {
        "role": "assistant",
        "tool_calls": [
            {
                "id": f"c{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for n, (name, arguments) in enumerate(calls)
        ],
    }


@pytest.mark.parametrize(
    "that",
    [
        "args.amount + 1 <= 51",
        {"amount": {"at_most": 50}},
        lambda arguments: float(arguments["amount"]) <= 50,
        lambda arguments, facts: facts.args["amount"] <= 50 and facts.tool.name == "refund",
        "args.amount <= 50 && args.order_id in caller.attributes.orders && 'support' in caller.roles",
    ],
)
def test_every_form_of_condition(guarded, execute, that):
    registry = guarded(require=[Require(tool="refund", that=that, name="small", message="最多退 50 元。")])
    for amount in (50, 49.5, "9.90"):
        assert execute(registry, "refund", A7 | {"amount": amount}, principal=ANN).status == "ok"
    for amount in (600, 50.5, "100"):
        result = execute(registry, "refund", A7 | {"amount": amount}, principal=ANN)
        assert (result.status, result.text) == ("denied", "最多退 50 元。")
    (verdict,) = registry.audit.get(result.id).policy
    assert (verdict.entry, verdict.effect, verdict.enforced) == ("small", "denied", True)


@pytest.mark.parametrize("that", [False, "caller.attributes.missing == 1", lambda arguments: 1 / 0])
def test_what_is_false_or_cannot_be_decided_denies(guarded, shop, that):
    assert guarded(require=[Require(tool="refund", that=that)]).execute("refund", REFUND).status == "denied"
    assert shop.paid == []


def test_an_entry_that_is_not_enforced_only_records(guarded):
    registry = guarded(
        require=[Require(that=False, enforce=False)], rules=[Rule(tool="refund", enforce=False)]
    )
    result = registry.execute("refund", REFUND)
    assert result.status == "ok"
    assert [(v.entry, v.effect, v.enforced) for v in registry.audit.get(result.id).policy] == [
        ("require[1]", "denied", False),
        ("rules[1]", "held", False),
    ]


def test_after_needs_a_call_with_the_same_values_in_this_conversation(guarded, store):
    registry = guarded(store, require=[READ_FIRST])
    chat = registry.conversation("工单-81", principal=ANN)
    assert chat.execute("refund", REFUND).text == "Call query_order with order_id A7 first."
    chat.execute("query_order", {"order_id": "订单8"})
    for other in (
        registry.conversation("other", principal=ANN),
        registry.conversation(chat.id, principal=BOSS),
        registry.conversation(chat.id, principal=Principal("ann", tenant="acme")),
    ):
        other.execute("query_order", A7)
    assert chat.execute("refund", REFUND).status == "denied"
    chat.execute("query_order", A7)

    again = guarded(store, require=[READ_FIRST]).conversation(chat.id, principal=ANN)
    assert again.execute("refund", A7 | {"amount": "100"}).status == "denied"  # As text, "100" <= "80.00".
    assert again.execute("refund", A7 | {"amount": "9"}).status == "ok"


def test_the_latest_ok_call_is_earlier(guarded, shop):
    chat = guarded(require=[READ_FIRST]).conversation()
    chat.execute("query_order", A7)
    shop.orders["A7"]["total"] = 10
    chat.execute("query_order", A7)
    assert [chat.execute("refund", A7 | {"amount": n}).status for n in (11, 10)] == ["denied", "ok"]


def test_a_call_with_no_conversation_goes_by_what_its_caller_did_lately(guarded, clock):
    registry = guarded(require=[READ_FIRST], memory_seconds=600)
    registry.conversation(principal=ANN).execute("query_order", A7)
    assert registry.execute("refund", REFUND, principal=ANN).status == "ok"
    registry.conversation(principal=ANN).execute("query_order", A7)  # The refund used the first read up.
    assert registry.execute("refund", REFUND, principal=BOSS).status == "denied"
    clock.move(600)
    assert registry.execute("refund", REFUND, principal=ANN).status == "denied"


def test_earlier_is_whole_but_masked_and_keeps_its_decimals():
    class Order(BaseModel):
        lines: list[dict[str, Decimal]]
        notes: str

    seen = []
    policy = Policy(
        require=[Require(tool="act", after="look", that=lambda _, facts: seen.append(facts.earlier))]
    )
    with ToolRegistry(policy=policy) as registry:

        @registry.tool(redact=["pin"], max_result_chars=20)
        def look(pin: str, cap: Decimal = Decimal("1.50")):
            return Order(lines=[{"price": Decimal("9.90")}], notes=f"{'x' * 50} {pin}")

        registry.register(lambda: None, name="act")
        registry.execute("look", {"pin": "s3cret-pin"})
        registry.execute("act")
    assert seen[0].args["cap"] == Decimal("1.50")
    assert seen[0].result["lines"] == [{"price": Decimal("9.90")}]
    for masked in (seen[0].args["pin"], seen[0].result["notes"]):
        with pytest.raises(Exception, match="masked"):
            str(masked)


def test_a_change_that_is_running_or_unknown_leaves_earlier_undecided(guarded, store):
    registry, go = guarded(store, require=[CHANGE_OR_READ]), threading.Event()

    @registry.tool(timeout_seconds=0.05)
    def change(order_id: str):
        go.wait(10)

    chat = registry.conversation()
    chat.execute("query_order", A7)
    changed = chat.execute("change", A7)
    assert (changed.status, chat.execute("refund", REFUND).reason.code) == ("unknown", "call_again")
    chat.execute("query_order", A7)
    assert chat.execute("refund", REFUND).status == "ok"
    go.set()  # It ends after that read, which is therefore out of date.
    eventually(lambda: chat.result(changed.id).status == "ok")
    assert chat.execute("refund", REFUND).reason.code == "call_again"


def test_two_calls_to_one_tool_that_overlap_leave_earlier_undecided(guarded, store):
    registry, began, go = guarded(store, require=[CHANGE_OR_READ]), threading.Event(), threading.Event()

    @registry.tool
    def change(order_id: str, slow: bool = False):
        began.set()
        go.wait(10 * slow)

    chat = registry.conversation()
    slow = threading.Thread(target=chat.execute, args=("change", A7 | {"slow": True}))
    slow.start()
    began.wait(10)
    chat.execute("change", A7)
    assert chat.execute("refund", REFUND).reason.code == "call_again"
    go.set()
    slow.join()
    assert chat.execute("refund", REFUND).reason.code == "call_again"
    twice = reply(("change", A7), ("change", A7), ("refund", REFUND))
    assert [each.status for each in chat.tools().respond(twice, "openai").results] == ["ok"] * 3


def test_a_change_joined_from_another_conversation_outdates_its_read(guarded, store):
    registry = guarded(store, require=[CHANGE_OR_READ])
    registry.register(lambda order_id: None, name="change", risk="high")
    first, second = (registry.conversation(principal=ANN) for _ in range(2))
    second.execute("query_order", A7)
    registry.approvals.approve(first.execute("change", A7).id, by=BOSS)
    assert second.execute("change", A7).status == "ok"
    assert second.execute("refund", REFUND).reason.code == "call_again"
    second.execute("query_order", A7)
    assert [each.execute("refund", REFUND).status for each in (first, second)] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("error", "status"), [(ToolError("No."), "ok"), (KeyError("after writing"), "denied")]
)
def test_a_risky_change_that_crashed_may_have_changed_things(guarded, error, status):
    registry = guarded(require=[CHANGE_OR_READ], threshold="never")

    @registry.tool(risk="medium")
    def change(order_id: str):
        raise error

    chat = registry.conversation()
    assert [chat.execute(name, A7).status for name in ("query_order", "change")] == ["ok", "error"]
    assert chat.execute("refund", REFUND).status == status


def test_related_calls_of_one_reply_run_in_order_and_others_side_by_side(guarded):
    registry = guarded(require=[Require(tool="refund", after=["slow_look"])])
    both = threading.Barrier(2, timeout=10)
    registry.register(lambda: time.sleep(0.05), name="slow_look")
    registry.register(lambda: both.wait(), name="meet")
    calls = reply(("meet", {}), ("slow_look", {}), ("refund", REFUND), ("meet", {}))
    results = registry.conversation().tools().respond(calls, "openai").results
    assert [each.status for each in results] == ["ok"] * 4


def test_nobody_is_asked_in_vain_and_a_waiting_call_is_judged_again(guarded, shop, store):
    registry = guarded(store, require=[READ_FIRST], refund={"risk": "high"})
    chat = registry.conversation(principal=ANN)
    assert chat.execute("refund", REFUND).status == "denied" and registry.approvals.pending() == []
    chat.execute("query_order", A7)
    first, second = (chat.execute("refund", A7 | {"amount": n}).id for n in (5, 30))
    shop.orders["A7"]["total"] = 10
    chat.execute("query_order", A7)
    for id in (first, second):
        assert registry.approvals.approve(id, by=BOSS).conversation == chat.id
    assert [registry.resume(id).status for id in (first, second)] == ["ok", "denied"]
    assert shop.paid == [5] and registry.approvals.get(second).status == "approved"


@pytest.mark.parametrize("edit", [None, {"amount": 20}], ids=["as sent", "edited"])
def test_a_repeat_joins_its_waiting_call_only_from_a_conversation_that_allows_it(guarded, shop, edit):
    registry = guarded(require=[READ_FIRST], refund={"risk": "high", "editable": ["amount"]})
    first, second = (registry.conversation(principal=ANN) for _ in range(2))
    first.execute("query_order", A7)
    id = first.execute("refund", REFUND).id
    assert second.execute("refund", REFUND).status == "denied"
    registry.approvals.approve(id, by=BOSS, arguments=edit)
    assert (second.execute("refund", REFUND).status, shop.paid) == ("denied", [])
    second.execute("query_order", A7)
    assert second.execute("refund", REFUND).id == id
    assert (second.resume(id).status, shop.paid) == ("ok", [20 if edit else 30])
    assert registry.audit.get(id).conversation == first.id


@pytest.mark.parametrize("demand", [{"approvers": 2}, {"role": "security"}, {"self_approval": False}])
def test_a_repeat_joins_no_call_that_needs_less_than_its_own_conversation_asks(guarded, demand):
    registry = guarded(rules=[Rule(tool="refund", after="query_order", **demand)], refund={"risk": "medium"})
    lax, strict = (registry.conversation(principal=ANN) for _ in range(2))
    strict.execute("query_order", A7)
    assert lax.execute("refund", REFUND).id != strict.execute("refund", REFUND).id


def test_a_repeat_prefers_its_own_conversations_call_to_a_stricter_one(guarded, store):
    rules = [Rule(tool="refund", after="query_order", approvers=2)]
    registry = guarded(store, rules=rules, refund={"risk": "medium"})
    lax, strict = (registry.conversation(principal=ANN) for _ in range(2))
    strict.execute("query_order", A7)
    own, _ = (chat.execute("refund", REFUND) for chat in (lax, strict))
    registry.approvals.approve(own.id, by=ANN)
    assert (again := lax.execute("refund", REFUND)).id == own.id
    assert again.status == "ok"
    other = A7 | {"amount": 5}
    assert strict.execute("refund", other).id == lax.execute("refund", other).id


def test_a_repeat_does_not_join_by_a_conversation_id_that_another_owner_shares(guarded):
    registry = guarded(require=[READ_FIRST], refund={"risk": "medium"})
    registry.register(
        lambda: registry.execute("refund", REFUND, principal=Principal("svc")).status, name="ask"
    )
    anns, bos = (registry.conversation("1", principal=each) for each in (ANN, Principal("bo")))
    anns.execute("query_order", A7)
    assert [chat.execute("ask").value for chat in (anns, bos)] == ["pending", "denied"]


def test_a_refusal_does_not_use_up_its_key(guarded):
    chat = guarded(require=[READ_FIRST]).conversation()
    assert chat.execute("refund", REFUND, idempotency_key="k").status == "denied"
    chat.execute("query_order", A7)
    assert chat.execute("refund", REFUND, idempotency_key="k").status == "ok"


def test_a_pruned_read_must_be_made_again(guarded, store):
    registry = guarded(store, require=[READ_FIRST])
    chat = registry.conversation()
    chat.execute("query_order", A7)
    registry.audit.prune(timedelta(0))
    assert chat.execute("refund", REFUND).reason.code == "call_first"


def test_a_rule_reads_earlier_and_has_its_own_expiry(guarded):
    large = Rule(
        tool="refund",
        after="query_order",
        same="order_id",
        when="args.amount * 2 > earlier.result.total",
        role="manager",
        expires_seconds=7200,
        name="large",
    )
    registry = guarded(rules=[large])
    chat = registry.conversation()
    approval = registry.approvals.get(chat.execute("refund", A7 | {"amount": 1}).id)  # Undecided, so it asks.
    assert (approval.roles, approval.self_approval, approval.policy[0].entry) == (
        ("manager",),
        False,
        "large",
    )
    assert (approval.expires_at - approval.created_at).total_seconds() == pytest.approx(7200, abs=60)
    chat.execute("query_order", A7)
    assert [chat.execute("refund", A7 | {"amount": n}).status for n in (40, 40.5)] == ["ok", "pending"]
