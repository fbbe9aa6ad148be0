"""Which conversation a call belongs to. A context variable carries it, so that it reaches nested calls."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from toolcrib.calls import Principal, checked_id

T = TypeVar("T")


class Enclosing(Protocol):
    """A call whose handler makes calls of its own."""

    principal: Principal
    scope: "Scope | None"

    @property
    def is_running(self) -> bool: ...
    def carry(self, labels: frozenset[str]) -> None: ...


@dataclass(frozen=True, slots=True)
class Scope:
    """The history that a call is judged by, and adds to."""

    owner: Principal
    """Whose conversation it is. A call made inside a handler may have another caller."""
    id: str = ""
    """Empty for no conversation, which stands for all that the owner has done lately."""
    run_id: str = ""
    """The agent's run that makes the call."""
    within: Enclosing | None = None


CURRENT: ContextVar[Scope | Enclosing | None] = ContextVar("toolcrib_scope", default=None)
"""While a handler runs it holds the call itself, which spares every call the making of a `Scope`."""


def conversation_id(given: object) -> str:
    return checked_id("A conversation's id", given, 200)


def current_scope() -> Scope | None:
    found = CURRENT.get()
    if found is None or isinstance(found, Scope):
        return found
    return replace(found.scope or Scope(found.principal), within=found)


def scope_in_force(wanted: Scope) -> Scope:
    """`wanted`, unless a handler is running: nothing that it does can leave its conversation."""
    now = current_scope()
    return now if now and now.within and now.within.is_running else wanted


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    """Calls made in the block belong to `scope`. A generator must not yield inside it."""
    token = CURRENT.set(scope_in_force(scope))
    try:
        yield
    finally:
        leave(token)


def leave(token: Token[Scope | Enclosing | None]) -> None:
    try:  # noqa: SIM105 - every call passes here, and `suppress` is slow
        CURRENT.reset(token)
    except ValueError:  # A dropped coroutine is closed in whichever context collects it.
        pass


def in_scope(
    scope: Scope | None, work: Callable[..., Coroutine[Any, Any, T]], /, *arguments: Any
) -> Coroutine[Any, Any, T]:
    """`work(*arguments)`, in `scope` if there is one."""

    async def scoped(scope: Scope) -> T:
        with entered(scope):
            return await work(*arguments)

    return work(*arguments) if scope is None else scoped(scope)
