"""What the adapters share: a tool set under its wire names, and taking a paused call to its end."""

import json
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from copy import copy
from dataclasses import replace
from hashlib import sha256
from threading import Lock
from typing import Any, NamedTuple

from toolcrib.api.origins import refusal_of_pooled
from toolcrib.api.toolset import ToolSet, dispatcher_of
from toolcrib.base.calls import Principal, Result
from toolcrib.base.drivers import Driver, Work
from toolcrib.base.errors import NotFoundError, ToolcribError, log
from toolcrib.base.questions import Answer, nobody_to_ask
from toolcrib.base.scope import Scope, current_scope, pinned, scope_in_force
from toolcrib.engine.stored.calls import Pause, pause_of
from toolcrib.tools.providers.formats.common import Json


class Origin(NamedTuple):
    """What a framework says of the run that makes a call."""

    thread: str
    """Its conversation's id, or nothing."""
    deps: Any
    reply: Hashable = None
    """The same for calls of one reply that the framework may run side by side."""


class Bridge:
    def __init__(self, tools: ToolSet, approver: Principal | None) -> None:
        if not isinstance(tools, ToolSet):
            raise ToolcribError(f"Pass a ToolSet, such as registry.tools(), not a {type(tools).__name__}.")
        if not isinstance(approver, Principal | None):
            raise ToolcribError(f"approver= takes the Principal who answers the pauses, not {approver!r}.")
        self._tools = dispatcher = copy(dispatcher_of(tools))
        self._own, dispatcher.scope = dispatcher.scope, None  # `_turn` enters it, with the framework's deps.
        backend = dispatcher.backend
        self._decider = backend.calls.decider(dispatcher.principal, approver)
        # The frameworks adapt OpenAI's shape to other APIs, and its names are legal on all of them.
        self._wire = dispatcher.wire("openai-responses")
        self.declarations = self._wire.export()
        self.blocking, self.awaiting = backend.threads.blocking, backend.threads.awaiting
        self._related = dispatcher.related_tools()
        self._lock = Lock()
        self._latest: dict[object, Future[None]] = {}
        """For each reply, when the last of its calls to have come will have ended."""

    def may_pause(self, name: str, arguments: object = None) -> bool:
        """Without arguments: whether any call to this tool may."""
        return self._tools.may_pause(*self._wire.restore(name, arguments))

    def is_serial(self, name: str, origin: Origin) -> bool:
        """Whether calls under this name must keep their order in a reply, for the policy or for deps."""
        name, reachable = self._wire.restore(name, None)[0], self._tools.reachable()
        # `call_tool` and `get_call_result` may run any tool.
        tools = [reachable[name]] if name in reachable else reachable.values()
        is_related = any(tool.name in self._related for tool in tools)
        return is_related or self._scope(origin).is_serial(any(tool.takes_deps for tool in tools))

    async def call(
        self, name: str, arguments: object, origin: Origin, driver: Driver, key: str | None = None
    ) -> Result:
        async with self._turn(name, origin, driver):
            tools, (name, arguments) = self._tools, self._wire.restore(name, arguments)
            tool = tools.target(name, arguments)
            if tool and (denial := refusal_of_pooled(tools.backend, tool, tools.principal)):
                # The tool's schema does not say which of `call_tool`'s arguments are secret.
                kept = arguments if tool.name == name else "[not kept]"
                return await tools.backend.refuse(tool, kept, tools.principal, driver, denial)
            return await self._unattended(tools.call(name, arguments, driver, key), driver)

    async def outcome(self, name: str, id: str, origin: Origin, driver: Driver) -> Result:
        """Run an earlier call if it is approved, or give what is on record. Never a second effect.

        Raises in an outage: the call may still run, and a run that went on would never learn of it.
        """
        async with self._turn(name, origin, driver):
            result = await self._unattended(
                self._tools.backend.calls.finish(id, self._tools.principal, driver), driver
            )
        if pause_of(result) is Pause.OUTAGE:
            raise ToolcribError(f"Call {id} has no outcome yet, so resume this run again. {result.text}")
        return result

    def request(self, id: str) -> Json | None:
        """The approval as JSON data, if it still waits for a decision."""
        with suppress(NotFoundError):
            if (approval := self._decider.read(id))["status"] == "pending":
                return approval
        return None

    def decide(self, id: str, *, approved: bool, reason: str = "") -> str:
        """Why the decision did not count, or nothing."""
        try:
            (self._decider.approve if approved else self._decider.reject)(id, reason)
        except ToolcribError as error:
            log.warning("A framework's answer did not count: %s", error)
            return str(error)
        return ""

    async def _unattended(self, work: Work[Result], driver: Driver) -> Result:
        """The frameworks pause for a yes or a no, and have no place for a question."""
        with nobody_to_ask():
            result = await work
        while result.question:  # The handler runs in another process, or from the queue.
            answer = Answer("unasked", None, result.question.number)
            result = await self._tools.backend.calls.answer(result.id, self._tools.principal, answer, driver)
        return result

    def _scope(self, origin: Origin) -> Scope:
        """The tool set's own conversation, or an open `with` block's, comes before the framework's."""
        scope = self._own
        if scope is None:
            here = current_scope()
            scope = here if here and here.id else Scope(self._tools.principal, origin.thread)
        if origin.deps is not None and scope.deps_for(is_typed=False) is None:
            scope = replace(scope, deps=origin.deps, typed_only=True)
        return scope_in_force(scope)

    @asynccontextmanager
    async def _turn(self, name: str, origin: Origin, driver: Driver) -> AsyncIterator[None]:
        """Enter the conversation. Serial calls of one reply go one at a time, as they come."""
        scope = self._scope(origin)
        if origin.reply is None or not self.is_serial(name, origin):
            with pinned(scope):
                yield
            return
        key = origin.reply, scope.within  # A handler's own calls must not wait for it to end.
        mine: Future[None] = Future()

        def leave(_: object = None) -> None:
            with self._lock:
                if self._latest[key] is mine:
                    del self._latest[key]
            mine.set_result(None)

        with self._lock:
            before, self._latest[key] = self._latest.get(key), mine
        try:
            if before:
                await driver.wait(before)
            with pinned(scope):
                yield
        finally:
            if before:  # One that is cancelled while it waits must not let the next go early.
                before.add_done_callback(leave)
            else:
                leave()


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()
