"""What the adapters share: a tool set under its wire names, and taking a paused call to its end."""

from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import replace
from threading import Lock
from typing import Any, NamedTuple

from toolcrib.api.relays.origins import refusal_of_pooled
from toolcrib.api.relays.pauses import FrameworkCall, Pauses
from toolcrib.api.toolset import ToolSet, dispatcher_of
from toolcrib.base.calls import Principal, Result
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import Scope, current_scope, pinned, scope_in_force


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
        self._approver = approver
        self.pauses(backend.threads.blocking)  # A server refuses an approver that is not the key's own.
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

    def is_agent(self, name: str, arguments: object) -> bool:
        """Whether the tool was registered from an OpenAI agent's `as_tool`."""
        tool = self._tools.target(*self._wire.restore(name, arguments))
        return bool(tool and tool.spec.handler and getattr(tool.spec.handler.function, "is_agent", False))

    def is_serial(self, name: str, origin: Origin) -> bool:
        """Whether calls under this name must keep their order in a reply, for the policy or for deps."""
        name, reachable = self._wire.restore(name, None)[0], self._tools.reachable()
        # `call_tool` and `get_call_result` may run any tool.
        tools = [reachable[name]] if name in reachable else reachable.values()
        is_related = any(tool.name in self._related for tool in tools)
        return is_related or self._scope(origin).is_serial(any(tool.takes_deps for tool in tools))

    def pauses(self, driver: Driver) -> Pauses:
        return Pauses(self._tools.backend, self._tools.principal, self._approver, driver)

    async def call(
        self,
        name: str,
        arguments: object,
        origin: Origin,
        relay: FrameworkCall,
        driver: Driver,
        *,
        id: str = "",
        shown: object = None,
    ) -> Result:
        """With an `id`, take that earlier call to its end. Raises the framework's signal to pause."""
        tools, (own_name, restored) = self._tools, self._wire.restore(name, arguments)
        tool = tools.target(own_name, restored)
        relay.tool = tool.name if tool else ""

        async def call(key: str | None) -> Result:
            if id:
                return await pauses.outcome(id)
            if tool and (denial := refusal_of_pooled(tools.backend, tool, tools.principal)):
                # The tool's schema does not say which of `call_tool`'s arguments are secret.
                kept = restored if tool.name == own_name else "[not kept]"
                return await tools.backend.refuse(tool, kept, tools.principal, driver, denial)
            return await tools.call(own_name, restored, driver, key)

        async with relay.at_work(driver), self._turn(name, origin, relay, driver):
            pauses = self.pauses(driver)
            return await pauses.see_through(relay, (name, arguments if shown is None else shown), call)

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
    async def _turn(
        self, name: str, origin: Origin, relay: FrameworkCall, driver: Driver
    ) -> AsyncIterator[None]:
        """Enter the conversation. Serial calls of one reply go one at a time, as they come."""
        scope = replace(self._scope(origin), relay=relay)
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
