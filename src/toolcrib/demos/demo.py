"""What a demo is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from toolcrib.api.registry import ToolRegistry
from toolcrib.base.calls import Principal
from toolcrib.policy.entries import Policy

Language = Literal["en", "zh"]


class Text(NamedTuple):
    en: str
    zh: str

    def __call__(self, language: str) -> str:
        return self.zh if language == "zh" else self.en


@dataclass(frozen=True, slots=True)
class Step:
    """One call that a model might make. Only the call is scripted: its outcome is real."""

    point: Text
    """What this step shows."""
    tool: str
    arguments: str | Text | Callable[[list[str], Language], Mapping[str, Any]]
    """As a model would write them; or made from the texts of the earlier results, as a model would."""
    user: Text | None = None
    """What the user said first, if this call starts a turn."""


@dataclass(frozen=True, slots=True)
class Demo:
    title: Text
    system: Text
    set_up: Callable[[ToolRegistry, Path, Language], Principal]
    """Registers the tools, keeping their data in the folder. Returns the user whom the agent serves."""
    script: Sequence[Step]
    try_saying: Text
    policy: Policy = field(default_factory=Policy)
