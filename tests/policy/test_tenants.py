"""A tenant's calls are its own, even where another tenant has the same ids."""

import pytest

from toolcrib import ApprovalError, Principal, ToolcribError

ANN, TWIN = (Principal("ann", tenant=tenant) for tenant in ("甲公司", "globex"))
REFUND = {"order_id": "A7", "amount": 1}


def approver(id="boss", tenant=None):
    return Principal(id, ["approver", "admin"], tenant=tenant)


def test_keys_repeats_rates_and_results_keep_to_the_tenant(guarded, store):
    registry = guarded(store, refund={"risk": "high", "rate_limit": "1/hour"})
    first, second = (
        registry.execute("refund", REFUND, principal=each, idempotency_key="k") for each in (ANN, TWIN)
    )
    assert first.status == second.status == "pending" and first.id != second.id
    for other in (TWIN, Principal("ann")):
        for ask in (registry.result, registry.resume, registry.cancel):
            assert ask(first.id, principal=other).status == "not_found"
    assert [each.id for each in registry.audit.query(tenant="甲公司")] == [first.id]
    assert [each.tenant for each in registry.audit.query(principal=TWIN)] == ["globex"]
    assert registry.audit.query(until=registry.audit.get(second.id).created_at)[0].id == first.id


def test_only_its_own_approver_or_one_without_a_tenant_decides(guarded, store):
    registry = guarded(store, refund={"risk": "high"}, approvers=2)
    id = registry.execute("refund", REFUND, principal=ANN).id
    own, foreign = approver(tenant=ANN.tenant), approver(tenant="globex")
    assert [len(registry.approvals.pending(by=each)) for each in (own, foreign, approver(), ANN)] == [
        1,
        0,
        1,
        0,
    ]
    for decide in (registry.approvals.approve, registry.approvals.reject):
        with pytest.raises(ApprovalError):
            decide(id, by=foreign)
    assert registry.approvals.approve(id, by=own).tenant == ANN.tenant
    for same_person in (approver(), approver("ann")):
        with pytest.raises(ApprovalError):
            registry.approvals.approve(id, by=same_person)
    registry.approvals.approve(id, by=approver("lin"))
    assert registry.resume(id).status == "ok" and registry.audit.get(id).tenant == ANN.tenant


@pytest.mark.parametrize("tenant", ["", 7, "a\0b", "x" * 201])
def test_a_tenant_is_plain_text(tenant):
    with pytest.raises(ToolcribError, match="tenant"):
        Principal("ann", tenant=tenant)
