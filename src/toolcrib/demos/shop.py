"""A customer-service agent on a SQLite shop. The caller is the customer, and sees only their own orders."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from toolcrib.api.registry import ToolRegistry
from toolcrib.base.calls import Context, Principal
from toolcrib.base.errors import ToolError
from toolcrib.base.messages import Phrase
from toolcrib.demos.demo import Demo, Language, Step
from toolcrib.demos.shop_data import HELP_PAGES, REFUND_DAYS, REFUND_POLICY, fill
from toolcrib.policy.entries import Policy, Quota, Require
from toolcrib.policy.facts import Facts
from toolcrib.tools.definitions.marking import tool

OrderId = Annotated[str, Field(pattern=r"^ORD[0-9]{10}$", description="The order number: ORD and 10 digits.")]

_NOT_YOURS = Phrase("This customer has no order {}.", "该顾客名下没有订单 {}。")
_NOT_SHIPPED = Phrase(
    "Order {} has not been shipped, so there is nothing to track.", "订单 {} 尚未发货，暂无物流信息。"
)
_NO_PAGE = Phrase(
    "Nothing found. The help pages cover returns, refund times, invoices and membership.",
    "没有找到相关内容。帮助页面涵盖：退货、退款时效、发票、会员。",
)


class Shop:
    def __init__(self, path: Path, language: Language = "en") -> None:
        self._path = path
        self._language = language
        with self._transaction() as db:
            fill(db, language)

    @tool(
        group="orders",
        roles="customer",
        read_only=True,
        idempotent=True,
        examples=[{"order_id": "ORD1234567890"}],
    )
    def query_order(self, order_id: OrderId, context: Context) -> dict[str, Any]:
        """Get the status, item and amount of one of the customer's own orders. 查询订单的状态、商品和金额。"""
        with self._transaction() as db:
            order = self._own_order(db, order_id, context)
        shown = {key: order[key] for key in ("item", "status", "placed_on")}
        return {"order_id": order_id, **shown, "total": _yuan(order["cents"]), "currency": "CNY"}

    @tool(
        group="orders",
        roles="customer",
        read_only=True,
        idempotent=True,
        examples=[{"order_id": "ORD1234567891"}],
    )
    def query_logistics(self, order_id: OrderId, context: Context) -> dict[str, Any]:
        """Track where a parcel is, only once its order has been shipped. 查询已发货订单的物流。"""
        with self._transaction() as db:
            self._own_order(db, order_id, context)
            shipment = db.execute("SELECT * FROM shipments WHERE order_id = ?", [order_id]).fetchone()
        if shipment is None:
            raise ToolError(_NOT_SHIPPED(self._language).format(order_id))
        return dict(shipment)

    @tool(
        group="orders",
        roles="customer",
        risk="high",
        rate_limit="10/minute",
        examples=[{"order_id": "ORD1234567890", "amount": 100, "reason": "The left side is silent"}],
    )
    def apply_refund(
        self,
        order_id: OrderId,
        amount: Annotated[Decimal, Field(gt=0, decimal_places=2)],
        reason: Annotated[str, Field(min_length=1, max_length=200)],
        context: Context,
    ) -> dict[str, Any]:
        """Refund all or part of an order, only within 7 days and when the customer asks. 申请退款（下单 7 天内）。

        Args:
            amount: In yuan.
            reason: Why the customer wants the refund, in their words.
        """
        with self._transaction() as db:
            self._own_order(db, order_id, context)
            payment = (context.call_id, order_id, int(amount * 100), reason, date.today().isoformat())
            db.execute("INSERT INTO refund_payments VALUES (?, ?, ?, ?, ?)", payment)
        return {"order_id": order_id, "refunded": amount, "currency": "CNY"}

    @tool(group="knowledge", read_only=True, idempotent=True)
    def query_refund_policy(self) -> str:
        """Get the rules on which orders can be refunded. It does not refund anything. 查询退款政策。"""
        return REFUND_POLICY(self._language)

    @tool(group="knowledge", read_only=True, idempotent=True, examples=[{"keyword": "invoice"}])
    def search_product_info(self, keyword: Annotated[str, Field(min_length=1, max_length=200)]) -> str:
        """Search help on returns, refund times, invoices and membership, not orders. 搜索退货、发票、会员等帮助。

        Args:
            keyword: A topic or a question, in English or Chinese.
        """
        language = self._language if keyword.isascii() else "zh"
        found = [page.text for page in HELP_PAGES if any(word in keyword.lower() for word in page.keywords)]
        return "\n".join(text(language) for text in found or [_NO_PAGE])

    def describe_order(self, arguments: Mapping[str, Any]) -> str:
        """What the person who approves a refund needs to know."""
        with self._transaction() as db:
            order = db.execute("SELECT * FROM orders WHERE id = ?", [arguments["order_id"]]).fetchone()
        if order is None:
            return Phrase("There is no such order.", "没有这个订单。")(self._language)
        words = Phrase(
            "{item}, CNY {0}, ordered by {customer} on {placed_on}",
            "{item}，{0} 元，{customer} 于 {placed_on} 下单",
        )
        return f"{words(self._language).format(_yuan(order['cents']), **order)} ({order['status']})"

    def _own_order(self, db: sqlite3.Connection, order_id: str, context: Context) -> sqlite3.Row:
        # The customer comes from the context, which the model cannot set. A stranger's order looks like none.
        sql = "SELECT * FROM orders WHERE id = ? AND customer = ?"
        order: sqlite3.Row | None = db.execute(sql, [order_id, context.principal.id]).fetchone()
        if order is None:
            raise ToolError(_NOT_YOURS(self._language).format(order_id), status="denied")
        return order

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as db, db:
            db.row_factory = sqlite3.Row
            yield db


def _yuan(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)


def _order(arguments: Mapping[str, Any], facts: Facts) -> Any:
    return facts.lookup("query_order", {"order_id": arguments["order_id"]})


def _is_recent(arguments: Mapping[str, Any], facts: Facts) -> bool:
    return (date.today() - date.fromisoformat(_order(arguments, facts)["placed_on"])).days <= REFUND_DAYS


# With functions, since the core install has no CEL.
POLICY = Policy(
    require=[
        Require(
            name="recent",
            tool="apply_refund",
            that=_is_recent,
            uses="query_order",
            message=f"Refunds end {REFUND_DAYS} days after the order. 下单 {REFUND_DAYS} 天后不能再退款。",
        )
    ],
    quotas=[
        Quota(
            name="order total",
            tool="apply_refund",
            sum="amount",
            per="args.order_id",
            at_most=lambda arguments, facts: _order(arguments, facts)["total"],
            uses="query_order",
        ),
        Quota(name="daily", tool="apply_refund", sum="amount", at_most=500, window="1 day"),
    ],
)


def set_up(registry: ToolRegistry, folder: Path, language: Language = "en") -> Principal:
    shop = Shop(folder / "shop.db", language)
    registry.register_all([shop.query_order, shop.query_logistics])
    registry.register(shop.apply_refund, approval_note=shop.describe_order)
    registry.register_all([shop.query_refund_policy, shop.search_product_info])
    registry.add_group("orders", "A customer's orders, parcels and refunds. 订单、物流和退款。")
    registry.add_group("knowledge", "The shop's policies and help pages. 政策和帮助。")
    registry.add_scene("support", groups=["orders", "knowledge"])
    return Principal("ann", roles=["customer"])


REFUND = Step(
    Phrase("A risky call waits for approval", "高风险调用需要批准"),
    "apply_refund",
    Phrase(
        '{"order_id": "ORD1234567890", "amount": 200, "reason": "The left side is silent"}',
        '{"order_id": "ORD1234567890", "amount": 200, "reason": "左耳没有声音"}',
    ),
    user=Phrase("The left side is silent. Please refund 200 yuan.", "左耳没有声音，我要退 200 元。"),
)

DEMO = Demo(
    title=Phrase("Customer service for a small shop", "网店客服"),
    system=Phrase(
        "You are a shop's customer-service agent. Use the tools for facts, and never invent an order number: "
        "ask for it. Answer briefly, in the customer's language.",
        "你是网店客服。请用工具查询事实，不要编造订单号，缺少时请向顾客询问。用顾客的语言简短作答。",
    ),
    set_up=set_up,
    policy=POLICY,
    try_saying=Phrase("What is the status of order ORD1234567890?", "帮我查一下订单 ORD1234567890"),
    script=[
        Step(
            Phrase("A good call", "正常的调用"),
            "query_order",
            '{"order_id": "ORD1234567890"}',
            user=Phrase("Have my headphones arrived?", "我的耳机到了吗？"),
        ),
        Step(
            Phrase("Broken JSON with one reading is repaired", "只有一种理解的错误 JSON 会被修复"),
            "query_logistics",
            "{'order_id': 'ORD1234567891',}",
            user=Phrase("And where is my keyboard?", "键盘到哪儿了？"),
        ),
        Step(
            Phrase(
                "Wrong arguments are refused, in words that a model can act on",
                "错误的参数会被拒绝，并告诉模型怎么改",
            ),
            "query_order",
            '{"order_id": "12345"}',
            user=Phrase("Look up order 12345.", "查一下订单 12345。"),
        ),
        Step(
            Phrase("Another customer's order is denied", "不能查看别人的订单"),
            "query_order",
            '{"order_id": "ORD9876543210"}',
            user=Phrase("What is in ORD9876543210?", "ORD9876543210 买了什么？"),
        ),
        Step(
            Phrase(
                "The policy looks the order up itself, and finds it too old",
                "策略自己查询订单，发现已过退款期限",
            ),
            "apply_refund",
            Phrase(
                '{"order_id": "ORD1234567893", "amount": 89, "reason": "It leaks"}',
                '{"order_id": "ORD1234567893", "amount": 89, "reason": "漏水"}',
            ),
            user=Phrase("Refund the kettle, ORD1234567893.", "电热水壶 ORD1234567893 帮我退了。"),
        ),
        REFUND,
        Step(
            Phrase("Refunds never add up to more than the order's total", "多次退款之和不会超过订单总额"),
            "apply_refund",
            REFUND.arguments,
            user=Phrase("Refund another 200.", "再退 200 元。"),
        ),
    ],
)
