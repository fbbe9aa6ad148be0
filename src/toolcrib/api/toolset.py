"""The tools that one caller is offered: exporting them, and answering a model's calls to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

from toolcrib.api.dispatch import Dispatcher
from toolcrib.base.calls import Principal, Result, Status
from toolcrib.base.checks import expect
from toolcrib.base.drivers import Driver, run_sync
from toolcrib.base.scope import Scope
from toolcrib.engine.backend import Backend, acting_caller
from toolcrib.tools.definitions.tool import Tool


class Messages(list[Any]):  # Of dicts; typed loosely for the same reason as `ToolSet.export`.
    """The messages to append to a conversation, with the outcomes behind them."""

    def __init__(self, messages: Iterable[dict[str, Any]] = (), results: Iterable[Result] = ()) -> None:
        super().__init__(messages)
        self.results = list(results)
        """One for each call, in the model's order."""

    @property
    def pending(self) -> list[Result]:
        """The calls that wait for a person. Each has a `question`, or else the id of its approval."""
        return [result for result in self.results if result.status is Status.PENDING]


class ToolSet(Sequence[Tool]):
    """Only these tools can be called through it, on these versions, and as its principal."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._threads = dispatcher.backend.threads

    def __len__(self) -> int:
        return len(self._dispatcher.tools)

    def __iter__(self) -> Iterator[Tool]:
        return (tool.view for tool in self._dispatcher.tools)

    @overload
    def __getitem__(self, index: int) -> Tool: ...
    @overload
    def __getitem__(self, index: slice) -> ToolSet: ...
    def __getitem__(self, index: int | slice) -> Tool | ToolSet:
        if isinstance(index, slice):
            return ToolSet(self._dispatcher.sliced(index))
        return self._dispatcher.tools[index].view

    def __repr__(self) -> str:
        names = [tool.name for tool in self._dispatcher.tools[:15]]
        return f"ToolSet({', '.join(names)}{', ...' if len(self) > 15 else ''})"

    def export(self, format: str, *, strict: bool = False) -> list[Any]:
        """The `tools` field for "openai", "openai-responses", "anthropic", "gemini" or "mcp".

        `get_call_result` comes last once a model could need it: for a background tool, a tool with
        `max_result_chars`, or one whose result has been cut.
        """
        # Typed as `Any`, since a type checker takes no `dict` for one of an SDK's own TypedDicts.
        return self._dispatcher.wire(format).export(strict=strict)

    def on_demand(self) -> ToolSet:
        """The resident tools, with `search_tools` and `call_tool` leading to the rest of this set.

        Its export never changes, so a provider's prompt cache holds. A call through `call_tool` has the id,
        the outcome and the record of the tool that it names.
        """
        dispatcher = self._dispatcher.on_demand()
        return self if dispatcher is self._dispatcher else ToolSet(dispatcher)

    def execute(self, name: str, arguments: object = None, *, idempotency_key: str | None = None) -> Result:
        """Like `ToolRegistry.execute`. A tool outside this set is `not_found`."""
        return run_sync(
            self._dispatcher.call(name, arguments, self._threads.blocking, checked_key(idempotency_key))
        )

    async def aexecute(
        self, name: str, arguments: object = None, *, idempotency_key: str | None = None
    ) -> Result:
        return await self._dispatcher.call(
            name, arguments, self._threads.awaiting, checked_key(idempotency_key)
        )

    def respond(self, reply: object, format: str, *, wait_seconds: float = 0) -> Messages:
        """Run the calls in a model's whole reply, side by side, and give the messages that answer them.

        A call that needs approval, or runs in the background, is waited for up to `wait_seconds`.
        """
        return run_sync(self._respond(reply, format, self._threads.blocking, wait_seconds))

    async def arespond(self, reply: object, format: str, *, wait_seconds: float = 0) -> Messages:
        return await self._respond(reply, format, self._threads.awaiting, wait_seconds)

    async def _respond(self, reply: object, format: str, driver: Driver, wait_seconds: float) -> Messages:
        wire = self._dispatcher.wire(format)
        calls = wire.calls(reply)
        results = await self._dispatcher.answer_all(calls, driver, wait_seconds)
        return Messages(wire.messages(calls, results), results)


def listed_tools(
    backend: Backend, caller: Principal, scene: str | None, group: str | None, scope: Scope | None = None
) -> ToolSet:
    offered = backend.tools(acting_caller(backend, caller, scope), scene, group)
    return ToolSet(Dispatcher(backend, caller, *offered, scope))


def selected_tools(
    backend: Backend, caller: Principal, task: str, limit: int, scene: str | None, scope: Scope | None = None
) -> ToolSet:
    expect(isinstance(task, str), "task", "text", task)
    expect(type(limit) is int and limit > 0, "limit", "a whole number above 0", limit)
    offered = backend.select(acting_caller(backend, caller, scope), task, limit, scene)
    dispatcher = Dispatcher(backend, caller, *offered, scope)
    dispatcher.credit_to(task)
    return ToolSet(dispatcher)


def dispatcher_of(tools: ToolSet) -> Dispatcher:
    return tools._dispatcher  # noqa: SLF001 - the one place where a ToolSet hands over what it shows


def checked_error(value: object, error: object) -> str | None:
    """A report's, as text."""
    expect(isinstance(error, str | Exception | None), "error", "text or an exception", error)
    expect(error is None or value is None, "value", "left out of a report that has an error", value)
    return None if error is None else str(error)


def checked_key(key: str | None) -> str | None:
    if key is not None:
        expect(isinstance(key, str) and bool(key), "idempotency_key", "non-empty text", key)
    return key
