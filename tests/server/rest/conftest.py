import pytest

from toolcrib import Context


@pytest.fixture
def effects():
    return []


@pytest.fixture
def shop(registry, serve, effects):
    """A served registry with a tool of each kind."""

    @registry.tool(group="maths")
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @registry.tool(group="orders", roles=["support"])
    def query_order(order_id: str, context: Context) -> dict:
        """查询订单的状态。"""
        return {"order": order_id, "caller": context.principal.id}

    @registry.tool(group="orders", risk="medium")
    def notify(text: str) -> str:
        """Send the customer a message."""
        effects.append(text)
        return "sent"

    @registry.tool(group="orders", risk="high")
    def refund(order_id: str) -> str:
        """Refund an order."""
        effects.append(order_id)
        return "refunded"

    registry.add_scene("support", ["orders"])
    return serve(registry)
