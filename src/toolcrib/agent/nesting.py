"""Generators within a generator, of which the event loop knows only the outermost."""

import sys
from collections.abc import AsyncGenerator, Awaitable
from typing import Generic, Self, TypeVar

T = TypeVar("T")


class Nested(Generic[T]):
    """Like `aclosing`, but nobody else closes the generator.

    A loop that ends closes every open generator that it knows, all at once. The outer one would then find
    the inner one already running, and give up the run's lease before the run was saved.
    """

    def __init__(self, generator: AsyncGenerator[T, None]) -> None:
        self._generator = generator

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._generator.aclose()

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[T]:
        # The hooks are this thread's, and are read when a step is asked for, before any of it runs.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
        try:
            return anext(self._generator)
        finally:
            sys.set_asyncgen_hooks(*hooks)
