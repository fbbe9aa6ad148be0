"""The linter's rules, and what it reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from toolcrib.base.messages import Reason
from toolcrib.base.text import visible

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
    reason: Reason

    @property
    def message(self) -> str:
        return _one_visible_line(str(self.reason))

    def as_json(self) -> dict[str, str]:
        return {key: getattr(self, key) for key in ("tool", "rule", "severity", "path", "message")}


class Flaw(NamedTuple):
    """A finding, before it is tied to its tool."""

    rule: str
    path: str
    reason: Reason

    def of(self, tool: str) -> Finding:
        tool, path = _one_visible_line(tool), _one_visible_line(self.path)
        return Finding(tool, self.rule, RULES[self.rule], path, self.reason)


def _one_visible_line(text: str) -> str:
    return text if text.isascii() and text.isprintable() else visible(text).replace("\n", "\\n")
