"""Routing a model's calls to the tools that it was offered. `ToolSet` is the public view of this."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Progress, Result, Status
from toolcrib.base.drivers import Driver, Work
from toolcrib.base.scope import Scope, current_scope, in_scope, scope_in_force
from toolcrib.base.tracing import answering
from toolcrib.engine.backend import Backend, acting_caller, not_found
from toolcrib.selection.crediting import Task, for_task
from toolcrib.selection.on_demand import OnDemand
from toolcrib.selection.ranking import Ranking
from toolcrib.tools.arguments.refusals import InvalidArguments
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from toolcrib.tools.providers.wire import Wire, WireCall

T = TypeVar("T")

SEARCH_HINT = " Find tools with search_tools, and run them with call_tool."


class Dispatcher:
    """Only these tools can be called through it, on these versions, and as its principal."""

    def __init__(
        self,
        backend: Backend,
        principal: Principal,
        tools: Iterable[ToolVersion],
        ranking: Ranking,
        scope: Scope | None = None,
        task: Task | None = None,
    ) -> None:
        self.backend = backend
        self.named_caller = principal
        self.ranking = ranking
        self.scope = scope
        """The conversation of its calls. With None, each belongs to the one in which it is made."""
        self.task = task
        """What its calls are credited to, if selection learns."""
        self.tools = tuple(tools)
        self.named = {tool.name: tool for tool in self.tools}
        self.offers_results = any(
            tool.spec.options.background or tool.spec.options.max_result_chars for tool in self.tools
        )
        """Whether `get_call_result` is listed. Once it is, it stays."""

    @property
    def principal(self) -> Principal:
        return acting_caller(self.backend, self.named_caller, self.scope)

    def sliced(self, index: slice) -> Dispatcher:
        return Dispatcher(
            self.backend, self.named_caller, self.tools[index], self.ranking, self.scope, self.task
        )

    def credit_to(self, task: str) -> None:
        if learning := self.ranking.learning:
            self.task = learning.task(self.principal, task)

    def reachable(self) -> Mapping[str, ToolVersion]:
        return self.named

    def on_demand(self, residents: Iterable[ToolVersion] | None = None) -> Dispatcher:
        residents = self.ranking.residents(self.tools) if residents is None else residents
        return OnDemandDispatcher(self, OnDemand(self.named, residents, self.ranking, self.backend.limits))

    def listed(self) -> tuple[ToolVersion, ...]:
        """What a model is shown."""
        self.offers_results = self.offers_results or any(tool.shared.has_cut_results for tool in self.tools)
        return (*self.tools, self.backend.result_tool) if self.offers_results else self.tools

    def wire(self, format: str) -> Wire:
        from toolcrib.tools.providers.wire import Wire

        return Wire(self.listed(), format)

    def find(self, name: object) -> ToolVersion | None:
        result_tool = self.backend.result_tool
        if name == result_tool.name and result_tool in self.listed()[-1:]:
            return result_tool
        return self.named.get(name) if isinstance(name, str) else None

    def target(self, name: str, arguments: object) -> ToolVersion | None:
        """The tool that a call would run."""
        return self.find(name)

    def may_pause(self, name: str, arguments: object = None) -> bool:
        """Whether a call may need approval. Without arguments: whether any call under this name may."""
        tool = self.target(name, arguments)
        return tool is not None and self.backend.may_pause(tool)

    def call(
        self,
        name: str,
        arguments: object,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Work[Result]:
        work = in_scope(self.scope, self._call, name, arguments, driver, key, on_progress)
        return work if self.task is None else for_task(self.task, self.reachable(), work)

    async def answer(self, call: WireCall, driver: Driver) -> Result:
        with answering(call.id):
            if call.problem:
                return await in_scope(self.scope, self._refuse, call, driver, unusable(call.problem))
            return await self.call(call.name, call.arguments, driver)

    async def answer_all(
        self, calls: Sequence[WireCall], driver: Driver, wait_seconds: float
    ) -> list[Result]:
        results = await self.gather(calls, [partial(self.answer, call, driver) for call in calls], driver)
        if wait_seconds > 0:  # Only now, so that every approval is asked for before any is waited for.
            until = time.monotonic() + wait_seconds
            results = await self.gather(
                calls, [partial(self._wait, each, driver, until) for each in results], driver
            )
        return results

    async def gather(
        self, calls: Sequence[WireCall], works: Sequence[Callable[[], Work[T]]], driver: Driver
    ) -> list[T]:
        """Do each call's work side by side, except that those which share deps or a policy go in order."""
        tools = [self.target(call.name, call.arguments) for call in calls]
        scope = scope_in_force(self.scope) if self.scope else current_scope()
        is_serial = scope and scope.is_serial(any(tool.takes_deps for tool in tools if tool))
        related = list(range(len(calls))) if is_serial else self._related(tools)
        groups = [[place] for place in range(len(calls)) if place not in related] + [related] * bool(related)
        done: dict[int, T] = {}

        async def in_order(group: list[int]) -> None:
            for place in group:
                done[place] = await works[place]()

        inline = [
            any(tool.spec.options.inline for place in group if (tool := tools[place])) for group in groups
        ]
        await driver.gather(list(map(in_order, groups)), inline)
        return [done[place] for place in range(len(calls))]

    def related_tools(self) -> set[str]:
        """The names of the tools whose calls `gather` might have to put in order."""
        tools = self.reachable().values()
        needs = {tool: found for tool in tools if any(found := self.backend.dependencies(tool))}
        kinds = set(needs.values())
        return {tool.name for tool in tools if tool in needs or any(each.include(tool) for each in kinds)}

    def _related(self, tools: Sequence[ToolVersion | None]) -> list[int]:
        """The places of the calls that depend on another of them, or that another depends on."""
        counts = Counter(filter(None, tools)) if len(tools) > 1 else {}
        related = set()
        for tool in counts:
            dependencies = self.backend.dependencies(tool)
            for other in filter(dependencies.include, counts):
                if other is not tool or counts[tool] > 1:
                    related |= {tool, other}
        return [place for place, tool in enumerate(tools) if tool in related]

    def _call(
        self, name: str, arguments: object, driver: Driver, key: str | None, on_progress: Progress | None
    ) -> Work[Result]:
        if tool := self.find(name):
            return self.backend.call(tool, arguments, self.principal, driver, key, on_progress)
        return not_found(self.backend, str(name), arguments, self.principal, driver, list(self.named))

    def _refuse(self, call: WireCall, driver: Driver, refusal: Result) -> Work[Result]:
        if tool := self.find(call.name):
            return self.backend.refuse(tool, call.arguments, self.principal, driver, refusal)
        return self._call(call.name, call.arguments, driver, None, None)

    async def _wait(self, result: Result, driver: Driver, until: float) -> Result:
        if result.status in (Status.PENDING, Status.RUNNING):
            seconds = max(0, until - time.monotonic())
            return await in_scope(
                self.scope, self.backend.calls.wait, result.id, self.principal, driver, seconds
            )
        return result


class OnDemandDispatcher(Dispatcher):
    """The resident tools of `whole`, with `search_tools` and `call_tool` leading to the rest."""

    def __init__(
        self, whole: Dispatcher, fixed: OnDemand, tools: Sequence[ToolVersion] | None = None
    ) -> None:
        if tools is None:
            tools = [*fixed.residents.values(), fixed.search_tool, fixed.call_tool]
        super().__init__(whole.backend, whole.named_caller, tools, whole.ranking, whole.scope, whole.task)
        self._whole, self._fixed = whole, fixed
        self._listed = (*tools, *whole.listed()[len(whole.tools) :])

    def sliced(self, index: slice) -> Dispatcher:
        return OnDemandDispatcher(self._whole, self._fixed, self.tools[index])

    def on_demand(self, residents: Iterable[ToolVersion] | None = None) -> Dispatcher:
        return self

    def reachable(self) -> Mapping[str, ToolVersion]:
        return self._whole.named

    def listed(self) -> tuple[ToolVersion, ...]:
        return self._listed

    def find(self, name: object) -> ToolVersion | None:
        # A cut result tells the model to use this tool, which the fixed list may have been made without.
        return self._whole.find(name) if name == self.backend.result_tool.name else super().find(name)

    def target(self, name: str, arguments: object) -> ToolVersion | None:
        if not self._is_wrapper(name):
            return self.find(name)
        with suppress(InvalidArguments):
            return self._reach(self._fixed.unwrap(arguments)[0])
        return None

    def may_pause(self, name: str, arguments: object = None) -> bool:
        return (arguments is None and self._is_wrapper(name)) or super().may_pause(name, arguments)

    async def _call(
        self, name: str, arguments: object, driver: Driver, key: str | None, on_progress: Progress | None
    ) -> Result:
        if self._is_wrapper(name):
            inner = await inner_call(
                self.backend, self._fixed, self._reach, arguments, self.principal, driver
            )
            if isinstance(inner, Result):
                return inner
            result = await self.backend.call(*inner, self.principal, driver, key, on_progress)
        else:
            result = await super()._call(name, arguments, driver, key, on_progress)
        if result.status is Status.NOT_FOUND:
            result.text += SEARCH_HINT
        return result

    def _refuse(self, call: WireCall, driver: Driver, refusal: Result) -> Work[Result]:
        if self._is_wrapper(call.name):
            return _refuse_wrapper(self.backend, self._fixed, self.principal, driver, refusal)
        return super()._refuse(call, driver, refusal)

    def _is_wrapper(self, name: object) -> bool:
        return self.find(name) is self._fixed.call_tool

    def _reach(self, name: str) -> ToolVersion | None:
        """The tool that `call_tool` names. A resident that a slice has left out stays out."""
        return self.named.get(name) if name in self._fixed.residents else self._whole.find(name)


def unusable(why: str) -> Result:
    """The refusal of a call that cannot be run as it came, such as one in a reply that was cut off."""
    return Result(Status.INVALID, why, reason=reasons.UNUSABLE_CALL())


async def inner_call(
    backend: Backend,
    fixed: OnDemand,
    find: Callable[[str], ToolVersion | None],
    arguments: object,
    principal: Principal,
    driver: Driver,
) -> tuple[ToolVersion, dict[str, Any]] | Result:
    """The tool and arguments that a call to `call_tool` stands for, or else its refusal, on record."""
    try:
        name, inner = fixed.unwrap(arguments)
    except InvalidArguments as error:
        return await _refuse_wrapper(backend, fixed, principal, driver, error.as_result())
    if tool := find(name):
        return tool, inner
    result = await not_found(backend, name, inner, principal, driver, list(fixed.tools))
    result.text += SEARCH_HINT
    return result


def _refuse_wrapper(
    backend: Backend, fixed: OnDemand, principal: Principal, driver: Driver, refusal: Result
) -> Work[Result]:
    # With no inner tool to say which arguments are secret, none go on record.
    return backend.refuse(fixed.call_tool, "[not kept]", principal, driver, refusal)
