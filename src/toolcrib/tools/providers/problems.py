"""What an API would refuse or see differently, noted while a schema is adapted to it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import Place

Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True, slots=True)
class Problem:
    """An error fails the request, a warning weakens the tool, and an info is a change that loses nothing."""

    tool: str
    path: str
    keyword: str
    severity: Severity
    message: str


@dataclass(slots=True)
class Notes:
    """The problems of one tool."""

    tool: str
    problems: list[Problem] = field(default_factory=list)

    def add(self, severity: Severity, place: Place, keyword: str, message: str) -> None:
        path = "/".join(["#", *map(str, place)])
        self.problems.append(Problem(self.tool, path, keyword, severity, message))

    def tell(self, node: Schema, place: Place, keywords: Iterable[str], reason: str) -> None:
        """Move keywords that the API cannot express into the node's description."""
        for keyword in move_to_description(node, keywords):
            self.add("info", place, keyword, f"{reason}; it is told in the description instead.")


def move_to_description(node: Schema, keywords: Iterable[str]) -> list[str]:
    """Returns those that the node had."""
    moved = {keyword: node.pop(keyword) for keyword in keywords if keyword in node}
    if moved:
        describe(node, "(" + ", ".join(f"{k}: {compact(v)}" for k, v in moved.items()) + ")")
    return list(moved)


def describe(node: Schema, text: str) -> None:
    node["description"] = f"{node.get('description', '')} {text}".strip()


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
