"""The tools that one caller is offered: exporting them, and answering a model's calls to them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol, overload

from toolcrib.arguments.refusals import InvalidArguments
from toolcrib.calls import Principal, Progress, Result, Status
from toolcrib.definitions.tool import Tool
from toolcrib.drivers import Driver, Work, run_sync
from toolcrib.limits import Limits
from toolcrib.selection.on_demand import OnDemand
from toolcrib.selection.ranking import Ranking

if TYPE_CHECKING:
    from toolcrib.providers.wire import Wire, WireCall

SEARCH_HINT = " Find tools with search_tools, and run them with call_tool."


class Door(Protocol):
    """What a tool set needs of a registry, local or remote."""

    @property
    def blocking(self) -> Driver: ...
    @property
    def awaiting(self) -> Driver: ...
    @property
    def result_tool(self) -> Tool: ...
    @property
    def limits(self) -> Limits: ...

    def call(
        self,
        tool: Tool,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Work[Result]: ...

    def refuse(
        self, tool: Tool, arguments: object, principal: Principal, driver: Driver, why: str
    ) -> Work[Result]: ...

    def not_found(
        self, name: str, arguments: object, principal: Principal, driver: Driver, offered: list[str]
    ) -> Work[Result]: ...

    def wait(self, id: str, principal: Principal, driver: Driver, seconds: float | None) -> Work[Result]: ...


class Messages(list[Any]):  # Of dicts; typed loosely for the same reason as `ToolSet.export`.
    """The messages to append to a conversation, with the outcomes behind them."""

    def __init__(self, messages: Iterable[dict[str, Any]] = (), results: Iterable[Result] = ()) -> None:
        super().__init__(messages)
        self.results = list(results)
        """One for each call, in the model's order."""

    @property
    def pending(self) -> list[Result]:
        """The calls that wait for a person. Their ids are those of their approvals."""
        return [result for result in self.results if result.status is Status.PENDING]


class ToolSet(Sequence[Tool]):
    """Only these tools can be called through it, on these versions, and as its principal."""

    def __init__(
        self, door: Door, tools: Iterable[Tool], principal: Principal, ranking: Ranking | None = None
    ) -> None:
        self._door = door
        self._ranking = ranking
        self._tools = tuple(tools)
        self._principal = principal
        self._named = {tool.name: tool for tool in self._tools}
        self._offers_results = any(
            tool._options.background or tool._options.max_result_chars for tool in self._tools
        )

    def __len__(self) -> int:
        return len(self._tools)

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    @overload
    def __getitem__(self, index: int) -> Tool: ...
    @overload
    def __getitem__(self, index: slice) -> ToolSet: ...
    def __getitem__(self, index: int | slice) -> Tool | ToolSet:
        if isinstance(index, slice):
            return ToolSet(self._door, self._tools[index], self._principal, self._ranking)
        return self._tools[index]

    def __repr__(self) -> str:
        names = [tool.name for tool in self._tools[:15]]
        return f"ToolSet({', '.join(names)}{', ...' if len(self) > 15 else ''})"

    def export(self, format: str, *, strict: bool = False) -> list[Any]:
        """The `tools` field for "openai", "openai-responses", "anthropic", "gemini" or "mcp".

        `get_call_result` comes last once a model could need it: for a background tool, a tool with
        `max_result_chars`, or one whose result has been cut.
        """
        # Typed as `Any`, since a type checker takes no `dict` for one of an SDK's own TypedDicts.
        return self._wire(format).export(strict=strict)

    def on_demand(self) -> ToolSet:
        """The resident tools, with `search_tools` and `call_tool` leading to the rest of this set.

        Its export never changes, so a provider's prompt cache holds. A call through `call_tool` has the id,
        the outcome and the record of the tool that it names.
        """
        return OnDemandSet(self)

    def execute(self, name: str, arguments: object = None, *, idempotency_key: str | None = None) -> Result:
        """Like `ToolRegistry.execute`. A tool outside this set is `not_found`."""
        return run_sync(self._call(name, arguments, self._door.blocking, idempotency_key))

    async def aexecute(
        self, name: str, arguments: object = None, *, idempotency_key: str | None = None
    ) -> Result:
        return await self._call(name, arguments, self._door.awaiting, idempotency_key)

    def respond(self, reply: object, format: str, *, wait_seconds: float = 0) -> Messages:
        """Run the calls in a model's whole reply, side by side, and give the messages that answer them.

        A call that needs approval, or runs in the background, is waited for up to `wait_seconds`.
        """
        return run_sync(self._respond(reply, format, self._door.blocking, wait_seconds))

    async def arespond(self, reply: object, format: str, *, wait_seconds: float = 0) -> Messages:
        return await self._respond(reply, format, self._door.awaiting, wait_seconds)

    def _offered(self) -> tuple[Tool, ...]:
        self._offers_results = self._offers_results or any(
            tool._shared.has_cut_results for tool in self._tools
        )
        return (*self._tools, self._door.result_tool) if self._offers_results else self._tools

    def _find(self, name: object) -> Tool | None:
        if name == self._door.result_tool.name and self._door.result_tool in self._offered()[-1:]:
            return self._door.result_tool
        return self._named.get(name) if isinstance(name, str) else None

    def _wire(self, format: str) -> Wire:
        from toolcrib.providers.wire import Wire

        return Wire(self._offered(), format)

    def _call(
        self,
        name: str,
        arguments: object,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Work[Result]:
        if tool := self._find(name):
            return self._door.call(tool, arguments, self._principal, driver, key, on_progress)
        return self._door.not_found(str(name), arguments, self._principal, driver, list(self._named))

    async def _respond(self, reply: object, format: str, driver: Driver, wait_seconds: float) -> Messages:
        wire = self._wire(format)
        calls = wire.calls(reply)
        results = await self._answer_all(calls, driver, wait_seconds)
        return Messages(wire.messages(calls, results), results)

    async def _answer_all(
        self, calls: Sequence[WireCall], driver: Driver, wait_seconds: float = 0
    ) -> list[Result]:
        results = await driver.gather([self._answer(call, driver) for call in calls], self._inline(calls))
        if wait_seconds > 0:  # Only now, so that every approval is asked for before any is waited for.
            waits = [self._settled(result, driver, wait_seconds) for result in results]
            results = await driver.gather(waits, self._inline(calls))
        return results

    async def _answer(self, call: WireCall, driver: Driver) -> Result:
        if call.problem and (tool := self._find(call.name)):
            return await self._door.refuse(tool, call.arguments, self._principal, driver, call.problem)
        return await self._call(call.name, call.arguments, driver)

    async def _settled(self, result: Result, driver: Driver, seconds: float) -> Result:
        if result.status in (Status.PENDING, Status.RUNNING):
            return await self._door.wait(result.id, self._principal, driver, seconds)
        return result

    def _inline(self, calls: Sequence[WireCall]) -> list[bool]:
        return [bool((tool := self._target(call)) and tool._options.inline) for call in calls]

    def _target(self, call: WireCall) -> Tool | None:
        """The tool that a call would run."""
        return self._find(call.name)


class OnDemandSet(ToolSet):
    def __init__(self, whole: ToolSet) -> None:
        self._whole = whole
        self._fixed = fixed = OnDemand(whole._named, whole._ranking or Ranking.of(whole), whole._door.limits)
        tools = [*fixed.residents.values(), fixed.search_tool, fixed.call_tool]
        super().__init__(whole._door, tools, whole._principal)
        self._listed = (*tools, *whole._offered()[len(whole) :])

    def on_demand(self) -> ToolSet:
        return self

    def _offered(self) -> tuple[Tool, ...]:
        return self._listed

    def _find(self, name: object) -> Tool | None:
        # A cut result tells the model to use this tool, which the fixed list may have been made without.
        return self._whole._find(name) if name == self._door.result_tool.name else super()._find(name)

    async def _call(
        self,
        name: str,
        arguments: object,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Result:
        if name == self._fixed.call_tool.name:
            inner = await inner_call(
                self._door, self._fixed, self._whole._find, arguments, self._principal, driver
            )
            if isinstance(inner, Result):
                return inner
            result = await self._door.call(*inner, self._principal, driver, key, on_progress)
        else:
            result = await super()._call(name, arguments, driver, key, on_progress)
        if result.status is Status.NOT_FOUND:
            result.text += SEARCH_HINT
        return result

    async def _answer(self, call: WireCall, driver: Driver) -> Result:
        if call.problem and call.name == self._fixed.call_tool.name:
            return await _refuse_wrapper(self._door, self._fixed, self._principal, driver, call.problem)
        return await super()._answer(call, driver)

    def _target(self, call: WireCall) -> Tool | None:
        if call.name == self._fixed.call_tool.name:
            with suppress(InvalidArguments):
                return self._whole._find(self._fixed.unwrap(call.arguments)[0])
        return self._find(call.name)


async def inner_call(
    door: Door,
    fixed: OnDemand,
    find: Callable[[str], Tool | None],
    arguments: object,
    principal: Principal,
    driver: Driver,
) -> tuple[Tool, dict[str, Any]] | Result:
    """The tool and arguments that a call to `call_tool` stands for, or else its refusal, on record."""
    try:
        name, inner = fixed.unwrap(arguments)
    except InvalidArguments as refusal:
        return await _refuse_wrapper(door, fixed, principal, driver, str(refusal))
    if tool := find(name):
        return tool, inner
    result = await door.not_found(name, inner, principal, driver, list(fixed._tools))
    result.text += SEARCH_HINT
    return result


def _refuse_wrapper(
    door: Door, fixed: OnDemand, principal: Principal, driver: Driver, why: str
) -> Work[Result]:
    # With no inner tool to say which arguments are secret, none go on record.
    return door.refuse(fixed.call_tool, "[not kept]", principal, driver, why)
