"""The options of `register`, checked and brought into one form."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from toolcrib.calls import RiskLevel
from toolcrib.errors import DefinitionError
from toolcrib.text import did_you_mean


class ToolOptions(TypedDict, total=False):
    """The options as users write them."""

    name: str
    description: str
    group: str | Sequence[str]
    version: str | None
    risk: RiskLevel | str
    roles: str | Sequence[str]
    rate_limit: str | None
    timeout_seconds: float | None
    retries: int
    idempotent: bool
    background: bool
    inline: bool
    resident: bool
    examples: Sequence[Mapping[str, Any]]
    redact: str | Sequence[str]
    max_result_chars: int | None
    health_check: Callable[[], Any] | None
    approval_note: Callable[[Mapping[str, Any]], str] | None


class Rate(NamedTuple):
    calls: int
    seconds: int


@dataclass(frozen=True, slots=True)
class Options:
    """The options as the pipeline reads them."""

    name: str | None = None
    description: str | None = None
    group: tuple[str, ...] = ()
    version: str | None = None
    risk: RiskLevel = RiskLevel.LOW
    roles: tuple[str, ...] = ()
    rate_limit: Rate | None = None
    timeout_seconds: float | None = None
    retries: int = 0
    idempotent: bool = False
    background: bool = False
    inline: bool = False
    resident: bool = False
    examples: tuple[Mapping[str, Any], ...] = ()
    redact: tuple[str, ...] = ()
    max_result_chars: int | None = None
    health_check: Callable[[], Any] | None = None
    approval_note: Callable[[Mapping[str, Any]], str] | None = None


def read_options(tool: str, given: Mapping[str, Any]) -> Options:
    """Check the options given for `tool`. An option set to None keeps its default."""
    values = {}
    for key, value in given.items():
        if key not in _READERS:
            raise DefinitionError(f"Tool {tool!r}: there is no option {key!r}.{did_you_mean(key, _READERS)}")
        if value is None:
            continue
        expected, read = _READERS[key]
        try:
            values[key] = read(value)
        except (TypeError, ValueError):
            raise DefinitionError(f"Tool {tool!r}: {key} must be {expected}, not {value!r}.") from None
    options = Options(**values)
    if options.retries and not options.idempotent:
        raise DefinitionError(f"Tool {tool!r}: retries could repeat an effect, so they need idempotent=True.")
    if options.inline and (options.timeout_seconds or options.background):
        raise DefinitionError(
            f"Tool {tool!r}: an inline handler stays on its caller's thread, "
            "so it can neither time out nor run in the background."
        )
    return options


def _when(test: Callable[[Any], object]) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not test(value):
            raise ValueError
        return value

    return read


_word = _when(lambda value: isinstance(value, str) and value.strip())
_mapping = _when(lambda value: isinstance(value, Mapping))


def _words(value: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_word, [value] if isinstance(value, str) else value)))


_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_UNITS |= {"s": 1, "sec": 1, "min": 60, "h": 3600, "秒": 1, "分钟": 60, "小时": 3600, "天": 86400}


def _rate(value: str) -> Rate:
    match = re.fullmatch(r"([1-9]\d*) *(?:/|per) *([1-9]\d*)? *(\w+?)s?", str.lower(value).strip())
    if not match or match[3] not in _UNITS:
        raise ValueError
    return Rate(int(match[1]), int(match[2] or 1) * _UNITS[match[3]])


_FLAG = ("true or false", _when(lambda value: isinstance(value, bool)))
_FUNCTION = ("a function", _when(callable))
_WORDS = ("a name or a list of names", _words)
_READERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "name": ("non-empty text", _word),
    "description": ("text", _when(lambda value: isinstance(value, str))),
    "group": _WORDS,
    "version": ("text such as '2'", lambda value: str(value) if type(value) is int else _word(value)),
    "risk": ("'low', 'medium' or 'high'", lambda value: RiskLevel(str.lower(value))),
    "roles": _WORDS,
    "rate_limit": ("like '10/minute' or '5/30 seconds'", _rate),
    "timeout_seconds": ("a number above 0", _when(lambda v: type(v) in (int, float) and 0 < v < 1e9)),
    "retries": ("a whole number, 0 or more", _when(lambda value: type(value) is int and value >= 0)),
    "idempotent": _FLAG,
    "background": _FLAG,
    "inline": _FLAG,
    "resident": _FLAG,
    "examples": ("a list of argument objects", lambda value: tuple(map(_mapping, value))),
    "redact": _WORDS,
    "max_result_chars": ("a whole number above 0", _when(lambda value: type(value) is int and value > 0)),
    "health_check": _FUNCTION,
    "approval_note": _FUNCTION,
}
