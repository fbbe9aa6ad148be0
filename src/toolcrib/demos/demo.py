"""What a demo is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from toolcrib.api.registry import ToolRegistry
from toolcrib.base.calls import Principal
from toolcrib.base.messages import Phrase
from toolcrib.policy.entries import Policy

Language = Literal["en", "zh"]


@dataclass(frozen=True, slots=True)
class Step:
    """One call that a model might make. Only the call is scripted: its outcome is real."""

    point: Phrase
    """What this step shows."""
    tool: str
    arguments: str | Phrase | Callable[[list[str], Language], Mapping[str, Any]]
    """As a model would write them; or made from the texts of the earlier results, as a model would."""
    user: Phrase | None = None
    """What the user said first, if this call starts a turn."""
    is_planted: bool = False
    """A stranger's text has asked for it."""


@dataclass(frozen=True, slots=True)
class Demo:
    title: Phrase
    system: Phrase
    set_up: Callable[[ToolRegistry, Path, Language], Principal]
    """Registers the tools, keeping their data in the folder. Returns the user whom the agent serves."""
    script: Sequence[Step]
    try_saying: Phrase
    policy: Policy = field(default_factory=Policy)
