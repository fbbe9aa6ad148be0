"""One difference between two definitions."""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal

from toolcrib.base.messages import Reason
from toolcrib.review import reasons

Effect = Literal["breaks", "risk", "compatible"]


@dataclass(frozen=True, slots=True)
class Change:
    """`effect` says whether it breaks callers, raises risk, or does neither."""

    path: str
    reason: Reason
    effect: Effect = "compatible"
    old: str | None = None
    new: str | None = None
    """With `old`, the whole of a text that changed: a reviewer must be able to read every word."""

    @property
    def message(self) -> str:
        return str(self.reason)

    @property
    def breaking(self) -> bool:
        return self.effect != "compatible"

    def as_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("path", "message", "effect", "old", "new")}

    def under(self, step: str) -> "Change":
        joint = "." if self.path and not self.path.startswith("[") else ""
        return replace(self, path=step + joint + self.path)


def compare_note(keyword: str, old: object, new: object) -> list[Change]:
    """A change to something that is read but not enforced. None stands for absent."""
    before, after = (None if v is None else v if isinstance(v, str) else compact(v) for v in (old, new))
    if (before or "").encode(errors="replace").split() == (after or "").encode(errors="replace").split():
        return []
    message = reasons.NOTE_ADDED if not before else reasons.NOTE_CHANGED if after else reasons.NOTE_REMOVED
    what = reasons.NOTE_NAMES[keyword]() if keyword in reasons.NOTE_NAMES else keyword
    return [Change("", message(keyword=keyword, what=what), old=before or None, new=after or None)]


def compact(value: object) -> str:
    """JSON text that is equal for equal values, whatever the order of their keys."""
    return json.dumps(_plain(value), ensure_ascii=False, sort_keys=True, default=str)


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
