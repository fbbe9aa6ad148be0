"""The shop's sample orders and help pages. All of it is made up."""

import sqlite3
from datetime import date, timedelta
from typing import NamedTuple

from toolcrib.base.messages import Phrase
from toolcrib.demos.demo import Language

REFUND_DAYS = 7

_SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY, customer TEXT NOT NULL, item TEXT NOT NULL, cents INTEGER NOT NULL,
    placed_on TEXT NOT NULL, status TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS shipments (
    order_id TEXT PRIMARY KEY REFERENCES orders, tracking_number TEXT NOT NULL, location TEXT NOT NULL,
    updated_on TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS refund_payments (
    call_id TEXT PRIMARY KEY, order_id TEXT NOT NULL REFERENCES orders, cents INTEGER NOT NULL,
    reason TEXT NOT NULL, refunded_on TEXT NOT NULL
);
"""

# Id, customer, item, cents, days ago, status, and where the parcel is.
_ORDERS = [
    (
        "ORD1234567890",
        "ann",
        Phrase("Headphones", "蓝牙耳机"),
        29900,
        3,
        "delivered",
        Phrase("Front door", "已签收"),
    ),
    (
        "ORD1234567891",
        "ann",
        Phrase("Keyboard", "机械键盘"),
        45900,
        2,
        "shipped",
        Phrase("Hangzhou depot", "杭州转运中心"),
    ),
    ("ORD1234567892", "ann", Phrase("Desk lamp", "台灯"), 12900, 0, "paid", None),
    (
        "ORD1234567893",
        "ann",
        Phrase("Kettle", "电热水壶"),
        8900,
        20,
        "delivered",
        Phrase("Parcel locker", "快递柜"),
    ),
    (
        "ORD9876543210",
        "bo",
        Phrase("Monitor", "显示器"),
        159900,
        1,
        "shipped",
        Phrase("Shenzhen depot", "深圳转运中心"),
    ),
]

REFUND_POLICY = Phrase(
    f"An order can be refunded, up to its total, within {REFUND_DAYS} days of being placed. A manager approves "
    "each refund. The money returns to the original payment method in 3 to 5 working days.",
    f"下单后 {REFUND_DAYS} 天内可申请退款，累计不超过订单总额。退款需经主管批准，款项将在 3 至 5 个工作日内原路退回。",
)


class Page(NamedTuple):
    keywords: tuple[str, ...]
    text: Phrase


HELP_PAGES = [
    Page(
        ("return", "exchange", "send back", "退货", "换货", "退换"),
        Phrase(
            f"Returns: send an item back within {REFUND_DAYS} days of ordering, complete and in its packaging. "
            "We pay the postage if it is faulty.",
            f"退货：下单后 {REFUND_DAYS} 天内，商品及包装完好即可退货。如有质量问题，运费由我们承担。",
        ),
    ),
    Page(
        ("refund", "money", "how long", "退款", "到账", "多久"),
        Phrase(
            "Refund times: an approved refund reaches the original payment method in 3 to 5 working days.",
            "退款时效：退款批准后，3 至 5 个工作日内原路到账。",
        ),
    ),
    Page(
        ("invoice", "receipt", "tax", "发票", "开票", "收据", "税"),
        Phrase(
            "Invoices: ask on the order's page within 90 days. An electronic invoice arrives by email in a day.",
            "发票：下单后 90 天内可在订单页申请，电子发票将在一天内发送到您的邮箱。",
        ),
    ),
    Page(
        ("member", "points", "vip", "loyalty", "discount", "会员", "积分", "折扣", "优惠"),
        Phrase(
            "Membership: it is free. Members earn a point for each yuan spent, and ship free from 1,000 points.",
            "会员：免费注册，每消费 1 元得 1 积分，满 1000 积分享包邮。",
        ),
    ),
]


def fill(connection: sqlite3.Connection, language: Language) -> None:
    """Create the tables and the sample orders, dated back from today. Existing rows stay."""
    connection.executescript(_SCHEMA)
    today = date.today()
    for id, customer, item, cents, days_ago, status, location in _ORDERS:
        placed = today - timedelta(days_ago)
        order = (id, customer, item(language), cents, placed.isoformat(), status)
        connection.execute("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?, ?, ?)", order)
        if location:
            updated = min(today, placed + timedelta(2)).isoformat()
            shipment = (id, f"TRK{id[3:]}", location(language), updated)
            connection.execute("INSERT OR IGNORE INTO shipments VALUES (?, ?, ?, ?)", shipment)
