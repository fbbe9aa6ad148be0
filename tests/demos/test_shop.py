import sqlite3
from contextlib import closing

import pytest

from tests.demos import shop
from toolcrib import Principal, ToolRegistry


@pytest.fixture
def tools(tmp_path):
    with ToolRegistry(approver=lambda _: True, policy=shop.POLICY) as registry:
        yield registry.conversation(principal=shop.set_up(registry, tmp_path)).tools(scene="support")


def refund(tools, order_id, amount=10):
    return tools.execute("apply_refund", {"order_id": order_id, "amount": amount, "reason": "坏了"})


def test_an_order_is_never_refunded_past_its_total(tools, tmp_path):
    statuses = [refund(tools, "ORD1234567890", amount).status for amount in (200, 200, 99, 0.01)]
    assert statuses == ["ok", "rate_limited", "ok", "rate_limited"]
    assert "(daily) has 201 left of 500" in refund(tools, "ORD1234567891", 202).text
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        assert db.execute("SELECT sum(cents) FROM refund_payments").fetchall() == [(29900,)]


def test_the_shops_rules_hold(tools):
    assert "Refunds end 7 days" in refund(tools, "ORD1234567893").text
    assert "not been shipped" in tools.execute("query_logistics", {"order_id": "ORD1234567892"}).text
    assert tools.execute("query_order", {"order_id": "ORD123"}).status == "invalid"


def test_a_customer_sees_only_their_own_orders(tools, tmp_path):
    theirs = {"order_id": "ORD9876543210"}
    results = [tools.execute(name, theirs) for name in ("query_order", "query_logistics")]
    assert {result.status for result in [*results, refund(tools, "ORD9876543210")]} == {"denied"}
    with ToolRegistry() as registry:
        shop.set_up(registry, tmp_path)
        assert registry.execute("query_order", theirs, principal=Principal("bo", ["customer"])).status == "ok"


@pytest.mark.parametrize(
    ("keyword", "answer"),
    [("Can I return it?", "postage"), ("退款多久到账", "工作日"), ("Invoice", "90 days"), ("会员", "积分")],
)
def test_help_answers_in_the_language_asked(tools, keyword, answer):
    assert answer in tools.execute("search_product_info", {"keyword": keyword}).text
