"""The options of `register`. Each is declared once, in `Options`, and other lists derive from that."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypedDict

from toolcrib.base.calls import RiskLevel
from toolcrib.base.checks import check_keys
from toolcrib.base.durations import seconds_in
from toolcrib.base.errors import DefinitionError, ToolcribError
from toolcrib.base.validation import AnyText, Count, CountOrZero, Flag, Must, Seconds, validate
from toolcrib.tools.definitions.personal_data import KINDS, Mask, read_masks


class Rate(NamedTuple):
    calls: int
    seconds: int


class Option(NamedTuple):
    takes: Any
    """An annotation whose `Must` gives the value in the form that the pipeline reads."""
    published: Any = None
    """Its type in a tool's JSON data, if REST, the command line and a remote registry are told of it."""
    is_guard: bool = False
    """Leaving it out makes a tool less safe, so binding a handler that is marked with it must not drop it."""
    per_source: bool = False
    """An upstream's table in the config may set it for all its tools."""
    joins: bool = False
    """A list that adds to those given elsewhere for the tool. Only "!name" takes something out."""


_Word = Annotated[str, Must("non-empty text", str.strip, quote=True)]


def _words(value: str | Iterable[str]) -> tuple[str, ...]:
    words = tuple(dict.fromkeys([value] if isinstance(value, str) else value))
    if not all(map(str.strip, words)):
        raise ValueError
    return words


def _paths(value: str | Iterable[str]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"\*|[^][*]+", step) for path in _words(value) for step in path.split(".")):
        raise ValueError
    return _words(value)


def _joined(read: Callable[[Any], tuple[Any, ...]]) -> Callable[[Any], tuple[Any, ...]]:
    def joined(value: Any) -> tuple[Any, ...]:
        found: list[Any] = []
        for each in listed(value):
            if isinstance(each, str) and each.startswith("!"):
                found = [kept for kept in found if getattr(kept, "name", kept) != each[1:]]
            else:
                found += read([each])
        return tuple(dict.fromkeys(found))

    return joined


def listed(value: Any) -> list[Any]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if is_list else [] if value is None else [value]


def _rate(value: str) -> Rate:
    match = re.fullmatch(r"([1-9]\d*) *(?:/|per)(.+)", value.strip(), re.IGNORECASE)
    if not match or not (seconds := seconds_in(match[2])) or seconds % 1:
        raise ValueError
    return Rate(int(match[1]), int(seconds))


_Function = Annotated[Callable[..., Any], Must("a function", quote=True)]
_Words = Annotated[Any, Must("a name or a list of names", read=_words, quote=True)]
_Paths = Annotated[
    Any, Must("a list of dotted paths, like ['contacts.email'] or ['*']", read=_paths, quote=True)
]
_JoinedWords = Annotated[Any, Must("a name or a list of names", read=_joined(_words), quote=True)]
_Label = Annotated[_Word | int, Must("text such as '2'", read=str, quote=True)]
_Risk = Annotated[
    str, Must("'low', 'medium' or 'high'", read=lambda text: RiskLevel(text.lower()), quote=True)
]
_Rate = Annotated[str, Must("like '10/minute' or '5/30 seconds'", read=_rate, quote=True)]
_Masks = Annotated[
    Any,
    Must(
        f"a list of {', '.join(map(repr, KINDS))} "
        "or tables of a regular expression as `pattern` and a `name`",
        read=_joined(read_masks),
        quote=True,
    ),
]
_Examples = Annotated[Sequence[Mapping[Any, Any]], Must("a list of argument objects", quote=True)]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Options:
    """The options as the pipeline reads them."""

    name: Annotated[str | None, Option(_Word)] = None
    description: Annotated[str | None, Option(AnyText)] = None
    group: Annotated[tuple[str, ...], Option(_Words)] = ()
    version: Annotated[str | None, Option(_Label)] = None
    risk: Annotated[RiskLevel, Option(_Risk, published=RiskLevel, is_guard=True, per_source=True)] = (
        RiskLevel.LOW
    )
    roles: Annotated[
        tuple[str, ...], Option(_Words, published=list[str], is_guard=True, per_source=True)
    ] = ()
    labels: Annotated[
        tuple[str, ...],
        Option(_JoinedWords, published=list[str], is_guard=True, per_source=True, joins=True),
    ] = ()
    rate_limit: Annotated[
        Rate | None, Option(_Rate, published=str | None, is_guard=True, per_source=True)
    ] = None
    timeout_seconds: Annotated[float | None, Option(Seconds, published=float | None, per_source=True)] = None
    retries: Annotated[int, Option(CountOrZero, published=int)] = 0
    idempotent: Annotated[bool, Option(Flag, published=bool)] = False
    read_only: Annotated[bool, Option(Flag, published=bool)] = False
    background: Annotated[bool, Option(Flag, published=bool)] = False
    inline: Annotated[bool, Option(Flag)] = False
    resident: Annotated[bool, Option(Flag, published=bool)] = False
    examples: Annotated[tuple[Mapping[str, Any], ...], Option(_Examples, published=list[dict[str, Any]])] = ()
    redact: Annotated[
        tuple[str, ...], Option(_JoinedWords, published=list[str], is_guard=True, joins=True)
    ] = ()
    editable: Annotated[tuple[str, ...], Option(_Words, published=list[str])] = ()
    trusted_fields: Annotated[tuple[str, ...], Option(_Paths, published=list[str])] = ()
    mask: Annotated[tuple[Mask, ...], Option(_Masks, is_guard=True, per_source=True, joins=True)] = ()
    max_result_chars: Annotated[int | None, Option(Count, published=int | None, per_source=True)] = None
    health_check: Annotated[Callable[[], Any] | None, Option(_Function)] = None
    approval_note: Annotated[Callable[[Mapping[str, Any]], Any] | None, Option(_Function)] = None
    stated: frozenset[str] = frozenset()
    """Not an option: those of `HINTED` and `read_only` that somebody gave, rather than left to default."""


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in Options.__annotations__.items() if name != "stated"
}
HINTED = frozenset({"risk", "idempotent"})
"""The options that an MCP client is given hints of."""
_DEFAULTS = Options()


class ToolOptions(TypedDict, total=False):
    """What type checkers let users write, which they cannot derive. A test holds it to `Options`."""

    name: str
    description: str
    group: str | Sequence[str]
    version: str | None
    risk: RiskLevel | str
    roles: str | Sequence[str]
    labels: str | Sequence[str]
    rate_limit: str | None
    timeout_seconds: float | None
    retries: int
    idempotent: bool
    read_only: bool
    background: bool
    inline: bool
    resident: bool
    examples: Sequence[Mapping[str, Any]]
    redact: str | Sequence[str]
    editable: str | Sequence[str]
    trusted_fields: str | Sequence[str]
    mask: str | Sequence[str | Mapping[str, str]]
    max_result_chars: int | None
    health_check: Callable[[], Any] | None
    approval_note: Callable[[Mapping[str, Any]], Any] | None


def overlaid(*layers: Mapping[str, Any] | None) -> dict[str, Any]:
    """Options from several places. A later one wins, except that the lists which guard a tool join."""
    options: dict[str, Any] = {}
    for layer in filter(None, layers):
        for key, value in layer.items():
            is_joined = key in options and key in OPTIONS and OPTIONS[key].joins
            options[key] = listed(options[key]) + listed(value) if is_joined else value
    return options


def read_options(tool: str, given: Mapping[str, Any], kind: str = "Tool") -> Options:
    """Check the options of a tool, or of another `kind` of thing. One set to None keeps its default."""
    if not given:
        return _DEFAULTS
    try:
        check_keys(where := f"{kind} {tool!r}", given, OPTIONS, "option")
        values = {
            key: validate(f"{where}: {key}", OPTIONS[key].takes, value)
            for key, value in given.items()
            if value is not None
        }
    except ToolcribError as error:
        raise DefinitionError(str(error)) from None
    options = Options(**values, stated=(HINTED | {"read_only"}).intersection(values))
    if options.retries and not options.idempotent:
        raise DefinitionError(f"{where}: retries could repeat an effect, so they need idempotent=True.")
    if options.inline and (options.timeout_seconds or options.background):
        raise DefinitionError(
            f"{where}: an inline handler stays on its caller's thread, "
            "so it can neither time out nor run in the background."
        )
    return options


def published_options(options: Options) -> dict[str, Any]:
    """As JSON data that `read_options` reads back."""
    data = {name: getattr(options, name) for name, option in OPTIONS.items() if option.published}
    rate = options.rate_limit
    return data | {"risk": options.risk.value, "rate_limit": rate and f"{rate.calls}/{rate.seconds} seconds"}
