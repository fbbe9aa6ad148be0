"""The words in which arguments are refused: each wrong field, what was expected, and what came."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import visible

if TYPE_CHECKING:
    from pydantic import ValidationError

Path = tuple[str | int, ...]

_MOST_CHARS = 1800  # Leaves the pipeline room to name the tool, within the promised 2,000.
MOST_PROBLEMS = 200
# The parser's own ceiling, which holds whatever the configured limit is.
DEEPEST = 200
_KEYWORDS = {
    "greater_than": "exclusiveMinimum",
    "greater_than_equal": "minimum",
    "less_than": "exclusiveMaximum",
    "less_than_equal": "maximum",
    "multiple_of": "multipleOf",
    "decimal_max_digits": "maxDigits",
    "decimal_max_places": "decimalPlaces",
}
"""By Pydantic's names. The schema cannot hold a `Decimal` that comes as text to these."""


class Fault(NamedTuple):
    """One problem as data, for a front end that words it for a person."""

    path: Path
    keyword: str = ""
    """Of JSON Schema; or `message` for a validator's own words. Empty where there is no more to say."""
    limit: Any = None


class InvalidArguments(ToolcribError):
    """The message is for the model: short, printable, and enough to correct the call."""

    faults: Sequence[Fault] = ()

    def __init__(self, message: str) -> None:
        super().__init__(clip(visible(message[: _MOST_CHARS + 1]), _MOST_CHARS))

    def as_result(self) -> Result:
        return Result(Status.INVALID, str(self), reason=reasons.INVALID_ARGUMENTS())


class Scrubber(Protocol):
    """Takes a tool's secrets out of free text."""

    def scrub(self, text: str, arguments: dict[str, Any]) -> str: ...
    def scrub_loosely(self, text: str, path: Path, value: object) -> str: ...


def refusal(problems: Iterable[str]) -> InvalidArguments:
    """One line for each problem, as many as fit."""
    found = list(islice(problems, MOST_PROBLEMS))
    lines = [f"- {clip(visible(problem[:900]), 800)}" for problem in dict.fromkeys(found)]
    room = _MOST_CHARS - 120
    # Every wrong field matters more than every detail of the first few.
    for width in (802, 300, 150):
        shown = [clip(line, width) for line in lines]
        if sum(len(line) + 1 for line in shown) <= room:
            break
    while sum(len(line) + 1 for line in shown) > room:
        shown.pop()
    if left := len(lines) - len(shown):
        shown.append(f"- and {'at least ' if len(found) == MOST_PROBLEMS else ''}{left} more.")
    return InvalidArguments("\n".join(["Invalid arguments. Correct these and call again:", *shown]))


def explain_validation_error(
    error: "ValidationError", secrets: Scrubber | None, arguments: dict[str, Any] | None = None
) -> str:
    """What a function's or model's own validators refused.

    Their messages are free text and may quote any argument: given `arguments`, every secret in them is
    removed, and otherwise those in the value that was refused.
    """

    def lines() -> Iterable[str]:
        for problem in error.errors(include_url=False, include_context=False):
            path, came, message = problem["loc"], problem["input"], _message(problem["msg"])
            if problem["type"] == "missing":
                yield f"{spell(path)}: required, but missing."
            elif secrets is None:
                yield f"{spell(path)}: {message.rstrip('.。')}; got {show(came)}."
            else:
                # Pydantic's paths hold the names of union members too, so the schema cannot follow them.
                message = secrets.scrub(message, arguments or {})
                message = secrets.scrub_loosely(message, path, came)
                yield f"{spell(path)}: {message.rstrip('.。')}."

    return str(refusal(lines()))


def faults_in(error: "ValidationError", explained: str) -> list[Fault]:
    """A validator's words are given only if they stand in `explained`, which has no secrets."""
    faults = []
    for problem in error.errors(include_url=False):
        path, kind, words = problem["loc"], problem["type"], _message(problem["msg"]).rstrip(".。")
        if words not in explained:
            faults.append(Fault(path))
        elif kind == "decimal_parsing":
            faults.append(Fault(path, "type", {"number"}))
        elif kind in _KEYWORDS and (limit := re.search(r"-?[0-9]\S*", words)):  # Its `ctx` is not kept.
            faults.append(Fault(path, _KEYWORDS[kind], limit[0]))
        else:
            faults.append(Fault(path, "message" if kind in ("value_error", "assertion_error") else "", words))
    return faults


def _message(text: str) -> str:
    return text.removeprefix("Value error, ").removeprefix("Assertion failed, ")


def spell(path: Sequence[str | int]) -> str:
    """A path as people write it: `lines[0].sku`."""
    text = ""
    for key in path:
        text += f"[{key}]" if isinstance(key, int) else "." * bool(text) + (clip(key, 60) or '""')
    return (text if len(text) <= 130 else f"{text[:40]}…{text[-80:]}") or "arguments"


def show(value: object, *, secret: bool = False) -> str:
    """What came, briefly. The members of a container are never shown."""
    if value is None:
        return "null"
    if isinstance(value, dict):
        return f"an object with {counted(len(value), 'field')}"
    if isinstance(value, list | tuple):
        return f"an array of {counted(len(value), 'item')}"
    if isinstance(value, str):
        if secret:
            return "a string (not shown)"
        return (
            literal(value) if len(value) <= 80 else f"{literal(value[:60] + '…')} ({len(value):,} characters)"
        )
    if secret:
        return "a value that is not shown"
    if isinstance(value, int) and value.bit_length() > 200:
        return "a very long integer"
    return literal(value) if isinstance(value, int | float) else f"a {type(value).__name__}"


def literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def counted(count: float, noun: str) -> str:
    return f"{int(count):,} {noun}{'s' * (count != 1)}"


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def too_deep(most_depth: int) -> InvalidArguments:
    return InvalidArguments(
        f"The arguments are nested more than {min(most_depth, DEEPEST)} levels deep. Send a flatter value."
    )
