import sqlite3
from contextlib import closing

import pytest

from toolcrib import Principal, ToolRegistry
from toolcrib.demos import shop


@pytest.fixture
def tools(tmp_path):
    with ToolRegistry(approver=lambda _: True) as registry:
        yield registry.tools(scene="support", principal=shop.set_up(registry, tmp_path))


def refund(tools, order_id):
    return tools.execute("apply_refund", {"order_id": order_id, "reason": "坏了"})


def test_a_refund_is_recorded_and_never_twice(tools, tmp_path):
    assert refund(tools, "ORD1234567890").value["amount"] == "CNY 299.00"
    assert "already been refunded" in refund(tools, "ORD1234567890").text
    assert tools.execute("query_order", {"order_id": "ORD1234567890"}).value["status"] == "refunded"
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        assert db.execute("SELECT order_id, reason FROM refunds").fetchall() == [("ORD1234567890", "坏了")]


def test_the_shops_rules_hold(tools):
    assert "20 days ago" in refund(tools, "ORD1234567893").text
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
