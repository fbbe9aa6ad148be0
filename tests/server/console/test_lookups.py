"""The policy's lookups, for an administrator and for an approver."""

import pytest

from toolcrib import Policy, Principal, Quota, Require


@pytest.fixture
def policy():
    return Policy(
        variables={"order": "lookup('get_order', {'number': args.order})"},
        require=[Require(tool="refund", that="order.note != ''")],
        quotas=[Quota(name="refunds", tool="refund", at_most="order.most")],
    )


def test_only_an_administrator_sees_lookups_and_reading_a_request_makes_none(registry, shop, visitor):
    registry.register(
        lambda number: {"note": "a private note", "most": 8642}, name="get_order", read_only=True
    )
    chat = registry.conversation(principal=Principal("agent"))
    _, id = (chat.execute("refund", {"order": each}).id for each in ("A1", "A2"))
    page = visitor("bob", "approver").read(f"/approvals/{id}")
    assert "A1" in page and not any(each in page for each in ("get_order", "private", "8642", "8,642"))
    [lookup, _] = registry.audit.query(tool="get_order")
    admin = visitor("ada", "admin")
    for path in (f"/activity/{lookup.id}", f"/activity/{id}/conversation", "/activity"):
        assert "The policy's lookup" in admin.read(path)
    assert "order = lookup('get_order'" in admin.read("/policy")
