"""Which conversation a call belongs to. A context variable carries it, so that it reaches nested calls."""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

from toolcrib.base.calls import ANONYMOUS, Principal, Status, checked_id, identity
from toolcrib.base.relay import Relay

T = TypeVar("T")


class Enclosing(Protocol):
    """A call whose handler makes calls of its own."""

    @property
    def id(self) -> str: ...
    @property
    def principal(self) -> Principal: ...
    @property
    def scope(self) -> "Scope | None": ...
    @property
    def is_running(self) -> bool: ...
    @property
    def relay(self) -> Relay | None: ...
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
    deps: Any = field(default=None, repr=False, compare=False)
    """What handlers get as `Context.deps`. It is never stored."""
    typed_only: bool = False
    """`deps` are another framework's, and only for handlers typed `Context[X]`."""
    parallel: bool | None = None
    backend: object = field(default=None, repr=False, compare=False)
    """That of the registry which made the conversation, if one did."""
    relay: Relay | None = field(default=None, repr=False, compare=False)

    def is_same_conversation(self, other: "Scope") -> bool:
        """Two owners may use one id."""
        return self.id == other.id and identity(self.owner) == identity(other.owner)

    def enclosing_ids(self) -> list[str]:
        """Of the running calls whose handlers are making this one."""
        outer = self.within
        return (
            [outer.id, *(outer.scope.enclosing_ids() if outer.scope else ())]
            if outer and outer.is_running
            else []
        )

    def deps_for(self, is_typed: bool) -> Any:
        return self.deps if is_typed or not self.typed_only else None

    def is_serial(self, is_typed: bool) -> bool:
        """Whether a call must not overlap the others of its reply. A database session seldom allows it."""
        return self.deps_for(is_typed) is not None if self.parallel is None else not self.parallel

    def with_deps_of(self, other: "Scope") -> "Scope":
        """Where `other` has nothing to say, this one's own stay."""
        if other.deps is None:
            return self if other.parallel is None else replace(self, parallel=other.parallel)
        return replace(self, deps=other.deps, typed_only=other.typed_only, parallel=other.parallel)

    def resumed_from(self, here: "Scope | None", caller: Principal) -> "Scope":
        """A stored call or run stays in its conversation. Only its own caller or owner can bring it deps."""
        is_own = here and identity(here.owner) in (identity(self.owner), identity(caller))
        return self.with_deps_of(here) if here and is_own else self


class Observed(NamedTuple):
    """A call whose caller has been answered, for metrics and for learning."""

    id: str
    tool: str
    version: str
    """Empty if the name is no tool's."""
    principal: Principal
    scope: Scope | None
    status: Status
    seconds: float


CURRENT: ContextVar[Scope | Enclosing | None] = ContextVar("toolcrib_scope", default=None)
"""While a handler runs it holds the call itself, which spares every call the making of a `Scope`."""


_open: ContextVar[Sequence[Scope]] = ContextVar("toolcrib_open", default=())
"""Emptied when the block that set `CURRENT` ends, which a task's copy of the context then sees."""


def conversation_id(given: object) -> str:
    return checked_id("A conversation's id", given, 200)


def current_scope() -> Scope | None:
    found = CURRENT.get()
    if found is None or isinstance(found, Scope):
        return found
    return replace(found.scope or Scope(found.principal), within=found, relay=None)


def is_in_handler() -> bool:
    """Or in a task that one has started."""
    return bool((scope := current_scope()) and scope.within)


def current_caller() -> Principal:
    """Whose call it is if it names nobody: the running handler's caller, or the open conversation's.

    A task that outlives the handler or the block has nobody, since it may go on to serve other callers.
    """
    scope = current_scope()
    if scope and scope.within:
        return scope.within.principal if scope.within.is_running else ANONYMOUS
    return scope.owner if scope and _open.get() else ANONYMOUS


def scope_in_force(wanted: Scope) -> Scope:
    """`wanted`, unless a handler is running: nothing that it does can leave its conversation."""
    now = current_scope()
    if now and now.within and now.within.is_running:
        return replace(now.with_deps_of(wanted), run_id=wanted.run_id or now.run_id, relay=wanted.relay)
    return wanted


def entered(scope: Scope) -> AbstractContextManager[None]:
    """Calls made in the block belong to `scope`. A generator must not yield inside it."""
    return pinned(scope_in_force(scope))


@contextmanager
def pinned(scope: Scope) -> Iterator[None]:
    """`entered`, for a scope that was settled earlier, whatever handler is running now."""
    token, opened = CURRENT.set(scope), _open.set(block := [scope])
    try:
        yield
    finally:
        block.clear()
        leave(opened)
        leave(token)


def leave(token: Token[Any]) -> None:
    try:  # noqa: SIM105 - every call passes here, and `suppress` is slow
        token.var.reset(token)
    except ValueError:  # A dropped coroutine is closed in whichever context collects it.
        pass


def in_scope(
    scope: Scope | None, work: Callable[..., Coroutine[Any, Any, T]], /, *arguments: Any
) -> Coroutine[Any, Any, T]:
    """`work(*arguments)`, in `scope` if there is one."""

    async def scoped(scope: Scope) -> T:
        token, opened = CURRENT.set(scope := scope_in_force(scope)), _open.set(block := [scope])
        try:  # As `entered` does, at a fraction of its cost.
            return await work(*arguments)
        finally:
            block.clear()
            leave(opened)
            leave(token)

    return work(*arguments) if scope is None else scoped(scope)
