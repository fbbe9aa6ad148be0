from contextlib import ExitStack

import pytest

from toolcrib import ToolRegistry


@pytest.fixture
def effects():
    return []


@pytest.fixture
def shop(store, effects):
    """`shop(...)` opens one more registry on the store, as another process would."""
    with ExitStack() as stack:

        def open_registry(*, policy=None, approver=None, description="Refund.", **options):
            registry = stack.enter_context(ToolRegistry(store, policy=policy, approver=approver))

            def refund(amount: float):
                effects.append(amount)
                return {"refunded": amount}

            registry.register(refund, description=description, **{"risk": "high", **options})
            return registry

        yield open_registry
