"""The linter's rules, and what it reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "info"]

RULES: dict[str, Severity] = {
    "broken-definition": "error",
    "duplicate-name": "error",
    "missing-description": "error",
    "invalid-example": "error",
    "hidden-characters": "error",
    "hidden-instructions": "error",
    "unknown-name": "error",
    "vague-description": "warning",
    "undescribed-parameter": "warning",
    "untyped-parameter": "warning",
    "prose-choices": "warning",
    "prose-bounds": "warning",
    "invalid-default": "warning",
    "meaningless-name": "warning",
    "several-jobs": "warning",
    "confusable-tools": "warning",
    "large-scene": "warning",
    "token-waste": "warning",
    "understated-risk": "warning",
    "prose-format": "info",
    "no-boundaries": "info",
    "no-examples": "info",
}


@dataclass(frozen=True, slots=True)
class Finding:
    """`message` ends with the remedy. A finding about a whole scene or set has the tool `*`."""

    tool: str
    rule: str
    severity: Severity
    path: str
    message: str


class Flaw(NamedTuple):
    """A finding, before it is tied to its tool."""

    rule: str
    path: str
    message: str
