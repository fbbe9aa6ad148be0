"""Marks the owner's code that a call runs beside its handler: middleware, validators, conditions, approvers.

It works on what a model or a stranger wrote, so a prompt that it gives an agent is not the user's.
"""

from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from toolcrib.base.scope import leave

T = TypeVar("T")

IN_CALL: ContextVar[bool] = ContextVar("toolcrib_in_call", default=False)


async def in_call(work: Coroutine[Any, Any, T]) -> T:
    token = IN_CALL.set(True)
    try:
        return await work
    finally:
        leave(token)
