"""Who calls, what a handler is told about its call, and what comes back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.errors import ToolcribError
from toolcrib.base.messages import Reason
from toolcrib.base.questions import Asker, Question, ask_for

if TYPE_CHECKING:  # The default lets a strict type checker take a bare `Context`. Python 3.11 has none.
    from typing_extensions import TypeVar

    Deps = TypeVar("Deps", default=Any)
else:
    from typing import TypeVar

    Deps = TypeVar("Deps")

T = TypeVar("T")


class RiskLevel(StrEnum):
    """How much harm a call can do. By default, medium and high need approval."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    # The spelling that configs and the command line use.
    low = LOW
    medium = MEDIUM
    high = HIGH

    @property
    def rank(self) -> int:
        """For ordering: as strings, "high" would sort below "low"."""
        return ("low", "medium", "high").index(self)


class Status(StrEnum):
    """The status of a call. Each compares equal to its lower-case name."""

    OK = "ok"
    ERROR = "error"
    INVALID = "invalid"
    NOT_FOUND = "not_found"
    DENIED = "denied"
    RATE_LIMITED = "rate_limited"
    """Past a rate limit or a quota."""
    UNAVAILABLE = "unavailable"
    PENDING = "pending"
    """It waits for an approver, or for its user's answer."""
    RUNNING = "running"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    """It was cut short, and may have taken effect. It is not repeated."""


@dataclass(frozen=True, slots=True, init=False)
class Principal:
    """A caller or an approver. The tenant and the id together say who it is.

    Tools and rules ask for its `roles`, and conditions can read its `attributes`.
    """

    id: str
    roles: tuple[str, ...]
    attributes: Mapping[str, Any] = field(hash=False)
    tenant: str | None

    def __init__(
        self,
        id: str,
        roles: Iterable[str] = (),
        attributes: Mapping[str, Any] | None = None,
        tenant: str | None = None,
    ) -> None:
        object.__setattr__(self, "id", checked_id("A principal's id", id))
        object.__setattr__(self, "roles", (roles,) if isinstance(roles, str) else tuple(roles))
        object.__setattr__(self, "attributes", MappingProxyType(dict(attributes or {})))
        object.__setattr__(self, "tenant", None if tenant is None else checked_id("A tenant", tenant, 200))

    def __reduce__(self) -> tuple[Any, ...]:
        return Principal, (self.id, self.roles, dict(self.attributes), self.tenant)


def checked_id(what: str, id: object, most: int = 400) -> str:
    # Databases mangle these characters, which could make two ids one, and cannot index a longer id.
    if (
        not isinstance(id, str)
        or not 0 < len(id) <= most
        or "\0" in id
        or (not id.isascii() and any("\ud800" <= c <= "\udfff" for c in id))
    ):
        raise ToolcribError(f"{what} must be text of 1 to {most} characters, not {id!r:.80}.")
    return id


def identity(principal: Principal) -> str:
    """Equal for one caller and no other. To be hashed or kept in memory, not stored as it is."""
    return principal.id if principal.tenant is None else f"{principal.tenant}\0{principal.id}"


ANONYMOUS = Principal("anonymous")


@dataclass(frozen=True, slots=True)
class Media:
    """An image, a sound or a file. A handler returns one, or a list that mixes them with other values."""

    data: bytes = field(repr=False)
    mime_type: str
    uri: str | None = None


Parts = dict[str, Any]
"""See `parts.py`."""


@dataclass(slots=True)
class Result:
    """The outcome of a call: `text` is what the model reads, `value` what the handler returned."""

    status: Status
    text: str = ""
    value: Any = None
    id: str = ""
    repairs: tuple[str, ...] = ()
    """What was changed in the arguments, by a repair or by an approver."""
    media: tuple[Media, ...] = ()
    reason: Reason | None = field(default=None, repr=False, compare=False)
    """Why, as a stable code with its values. An `ok` result has one only if its text was truncated."""
    parts: Parts | None = field(default=None, repr=False, compare=False)
    """All that an MCP upstream answered, as JSON data. None if a middleware changed the result."""
    question: Question | None = field(default=None, repr=False, compare=False)
    """Set while the call waits for its user's answer."""


def outcome(status: Status, reason: Reason, id: str = "") -> Result:
    """A result whose text is made from its reason."""
    return Result(status, str(reason), id=id, reason=reason)


def ended_early(why: Reason, status: Status, *, safe: bool) -> tuple[Status, Reason]:
    """The honest outcome of a call that was cut short: `status` if it is safe to repeat, else unknown."""
    return (
        (status, reasons.SAFE_TO_REPEAT(why=why)) if safe else (Status.UNKNOWN, reasons.MAY_HAVE_RUN(why=why))
    )


def is_truncated(result: Result) -> bool:
    return result.reason is not None and "truncated" in result.reason.values


class Elsewhere(NamedTuple):
    """What a program says of a call that it will run itself."""

    asks_user: bool = False
    """It can ask its own user first, so a call that they may confirm need not wait."""
    reference: str = ""
    """Its own name for the call, by which another of its processes finds it."""


Progress = Callable[[float, float | None, str | None], None]


class Context(Generic[Deps]):
    """Given to a handler's parameter of this type, which the model never sees."""

    __slots__ = ("_asker", "_listener", "call_id", "cancelled", "conversation_id", "deps", "principal")

    def __init__(
        self,
        principal: Principal = ANONYMOUS,
        call_id: str = "",
        _listener: Progress | None = None,
        _asker: Asker | None = None,
        *,
        conversation_id: str | None = None,
        deps: Any = None,
    ) -> None:
        self.principal = principal
        self.call_id = call_id
        self.conversation_id = conversation_id
        self.deps: Deps = deps
        """The conversation's `deps`. None if it has none, and in a background tool."""
        self.cancelled = False
        """True once the call timed out or was cancelled. A long sync handler should look, and stop."""
        self._listener = _listener
        self._asker = _asker

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Say how far the work has come. It never blocks, so async handlers call it without `await`."""
        if self._listener is not None:
            self._listener(done, total, message)

    async def ask(self, message: str, model: type[T]) -> T:
        """Ask the caller's user to fill in a Pydantic model. The call is `pending` until they do.

        Raises `ToolError` if they decline, or if there is nobody to ask.
        """
        return await ask_for(self._asker, message, model)


def asker_of(context: Context) -> Asker | None:
    """None if there is known to be nobody to ask."""
    return context._asker  # noqa: SLF001 - the one place where a Context hands over its way to the user
