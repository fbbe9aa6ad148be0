"""`Conversation`: one caller's calls that belong together, and that the policy judges together."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from toolcrib.api.toolset import ToolSet, checked_error, checked_key, listed_tools, selected_tools
from toolcrib.base.calls import Elsewhere, Principal, Result
from toolcrib.base.checks import expect
from toolcrib.base.drivers import Driver, Work, async_twin, run_sync
from toolcrib.base.errors import ToolcribError
from toolcrib.base.in_call import IN_CALL
from toolcrib.base.questions import Answer
from toolcrib.base.scope import Scope, entered, in_scope, is_in_handler
from toolcrib.engine.backend import Backend, acting_caller
from toolcrib.store.log.records import Record

T = TypeVar("T")

_blocks: ContextVar[tuple[AbstractContextManager[None], ...]] = ContextVar("toolcrib_blocks", default=())
"""The open `with` blocks. Not on the conversation, which several tasks may enter at once."""


class Conversation:
    """Made by `ToolRegistry.conversation`. Its methods are the registry's, for its own caller."""

    def __init__(self, backend: Backend, scope: Scope) -> None:
        self._backend = backend
        self._threads = backend.threads
        self._scope = scope

    @property
    def id(self) -> str:
        return self._scope.id

    @property
    def principal(self) -> Principal:
        return acting_caller(self._backend, self._scope.owner, self._scope)

    def __repr__(self) -> str:
        return f"Conversation({self.id!r}, principal={self.principal.id!r})"

    def __enter__(self) -> Self:
        """Until the block ends, calls that name no conversation belong to this one."""
        block = entered(self._scope)
        block.__enter__()
        _blocks.set((*_blocks.get(), block))
        return self

    def __exit__(self, *_: object) -> None:
        *outer, block = _blocks.get()
        _blocks.set(tuple(outer))
        block.__exit__(None, None, None)

    def records(self) -> list[Record]:
        """Its calls, oldest first."""
        return self._backend.calls.records(self._scope)

    arecords = async_twin(records)

    def add_user_message(self, text: str) -> None:
        """Tell the policy what the user has said, for `user_messages`. `Agent` does so for a run's prompt.

        Raises within a call, where a model may have written it, and if it is needed and cannot be kept.
        """
        expect(isinstance(text, str), "text", "text", text)
        if is_in_handler() or IN_CALL.get():
            raise ToolcribError(
                "A handler cannot add a user message, nor can any part of a call: it may be a model's."
            )
        self._backend.add_user_message(self._scope, text)

    aadd_user_message = async_twin(add_user_message)

    def tools(self, *, scene: str | None = None, group: str | None = None) -> ToolSet:
        """The tools in service that its caller may call. Calls through them belong to this conversation."""
        return listed_tools(self._backend, self._scope.owner, scene, group, self._scope)

    def select(self, task: str, *, limit: int = 15, scene: str | None = None) -> ToolSet:
        """Those of `tools` that suit a task best, best first."""
        return selected_tools(self._backend, self._scope.owner, task, limit, scene, self._scope)

    aselect = async_twin(select)

    def execute(self, name: str, arguments: object = None, *, idempotency_key: str | None = None) -> Result:
        """As `ToolRegistry.execute`, judged by what this conversation has done."""
        key = checked_key(idempotency_key)
        return run_sync(
            self._do(self._backend.call, name, arguments, self.principal, self._threads.blocking, key)
        )

    async def aexecute(
        self, name: str, arguments: object = None, *, idempotency_key: str | None = None
    ) -> Result:
        key = checked_key(idempotency_key)
        return await self._do(
            self._backend.call, name, arguments, self.principal, self._threads.awaiting, key
        )

    def authorize(self, name: str, arguments: object = None, *, idempotency_key: str | None = None) -> Result:
        return run_sync(self._authorize(name, arguments, self._threads.blocking, idempotency_key))

    async def aauthorize(
        self, name: str, arguments: object = None, *, idempotency_key: str | None = None
    ) -> Result:
        return await self._authorize(name, arguments, self._threads.awaiting, idempotency_key)

    def _authorize(self, name: str, arguments: object, driver: Driver, key: str | None) -> Work[Result]:
        return self._do(
            self._backend.authorize, name, arguments, self.principal, driver, checked_key(key), Elsewhere()
        )

    def report(self, id: str, value: object = None, *, error: object = None) -> Result:
        calls, text = self._backend.calls, checked_error(value, error)
        return run_sync(self._do(calls.report, id, self.principal, value, text, self._threads.blocking))

    async def areport(self, id: str, value: object = None, *, error: object = None) -> Result:
        calls, text = self._backend.calls, checked_error(value, error)
        return await self._do(calls.report, id, self.principal, value, text, self._threads.awaiting)

    def result(self, id: str) -> Result:
        with entered(self._scope):
            return self._backend.calls.result(id, self.principal)

    async def aresult(self, id: str) -> Result:
        return await self._threads.awaiting.call(self.result, id)

    def resume(self, id: str) -> Result:
        return run_sync(self._do(self._backend.calls.resume, id, self.principal, self._threads.blocking))

    async def aresume(self, id: str) -> Result:
        return await self._do(self._backend.calls.resume, id, self.principal, self._threads.awaiting)

    def wait(self, id: str, timeout_seconds: float | None = None) -> Result:
        calls = self._backend.calls
        return run_sync(self._do(calls.wait, id, self.principal, self._threads.blocking, timeout_seconds))

    async def await_(self, id: str, timeout_seconds: float | None = None) -> Result:
        calls = self._backend.calls
        return await self._do(calls.wait, id, self.principal, self._threads.awaiting, timeout_seconds)

    def answer(self, id: str, data: object, *, number: int | None = None) -> Result:
        calls, answer = self._backend.calls, Answer.of(data, number)
        return run_sync(self._do(calls.answer, id, self.principal, answer, self._threads.blocking))

    async def aanswer(self, id: str, data: object, *, number: int | None = None) -> Result:
        calls, answer = self._backend.calls, Answer.of(data, number)
        return await self._do(calls.answer, id, self.principal, answer, self._threads.awaiting)

    def cancel(self, id: str) -> Result:
        with entered(self._scope):
            return self._backend.calls.cancel(id, self.principal)

    async def acancel(self, id: str) -> Result:
        return await self._threads.awaiting.call(self.cancel, id)

    def _do(self, work: Callable[..., Work[T]], *arguments: Any) -> Work[T]:
        return in_scope(self._scope, work, *arguments)


def scope_of(conversation: Conversation) -> Scope:
    return conversation._scope  # noqa: SLF001 - the one place where a Conversation hands over what it shows
