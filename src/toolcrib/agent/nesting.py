"""Generators within a generator, of which the event loop knows only the outermost."""

import sys
import types
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any, Generic, Self, TypeVar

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
        with _hidden_from_loop():
            return anext(self._generator)


class NestedStream(Generic[T]):
    """An SDK's async stream, with the generators that it starts inside itself.

    They close one another. A loop that closed them too, in its arbitrary order, would find some already
    running, and log an error.
    """

    def __init__(self, stream: AsyncIterator[T], close: Callable[[], Awaitable[object]]) -> None:
        self._stream, self._close = stream, close
        self._generators: list[AsyncGenerator[Any, Any]] = []

    def __aiter__(self) -> Self:
        return self

    @types.coroutine
    def __anext__(self) -> Generator[Any, Any, T]:
        """`await anext(stream)`, step by step, because other tasks run in between and keep their hooks."""
        with _hidden_from_loop(self._generators.append):
            steps = anext(self._stream).__await__()
        resume: Callable[[Any], Any] = steps.send
        value = None
        while True:
            with _hidden_from_loop(self._generators.append):
                try:
                    awaited = resume(value)
                except StopIteration as done:
                    return done.value  # type: ignore[no-any-return]
            try:
                resume, value = steps.send, (yield awaited)
            except BaseException as error:  # noqa: BLE001 - it is raised again inside the stream
                resume, value = steps.throw, error

    async def aclose(self) -> None:
        """Close the stream, then whatever it left open, outermost first, even if one step is interrupted."""
        async with AsyncExitStack() as stack:
            for generator in reversed(self._generators):
                stack.push_async_callback(generator.aclose)
            await self._close()


@contextmanager
def _hidden_from_loop(on_start: Callable[[AsyncGenerator[Any, Any]], None] | None = None) -> Iterator[None]:
    # The hooks are this thread's, and are read when a generator's first step is asked for, before it runs.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=on_start, finalizer=lambda _: None)
    try:
        yield
    finally:
        sys.set_asyncgen_hooks(*hooks)
