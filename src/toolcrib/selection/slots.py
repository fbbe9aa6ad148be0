"""The indexed tools by slot, with quick ways to those of a scene or a role."""

from collections.abc import Collection, Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

from toolcrib.tools.definitions.tool import ToolVersion

Slots = NDArray[np.intp]
"""Always in ascending order."""

_Label = tuple[str, str | None]
_REMEMBERED_SCOPES = 32
_MOST_NEIGHBOURS = 100


class IndexedTools:
    """Its owner keeps threads apart."""

    def __init__(self) -> None:
        self.tools: dict[int, ToolVersion] = {}
        self.slots: dict[str, int] = {}
        """By the tool's name."""
        self.revision = 0
        self._labels: dict[int, tuple[_Label, ...]] = {}
        self._labelled: dict[_Label, set[int]] = {}
        self._scopes: dict[Hashable, Slots] = {}

    def put(self, slot: int, tool: ToolVersion) -> None:
        self.tools[slot] = tool
        self.slots[tool.name] = slot
        self._labels[slot] = (
            *(("group", group) for group in tool.groups or [None]),
            *(("role", role) for role in tool.spec.options.roles or [None]),
        )
        for label in self._labels[slot]:
            self._labelled.setdefault(label, set()).add(slot)
        self._scopes.clear()
        self.revision += 1

    def remove(self, slot: int) -> None:
        del self.slots[self.tools.pop(slot).name]
        for label in self._labels.pop(slot):
            self._labelled[label].remove(slot)
            if not self._labelled[label]:
                del self._labelled[label]
        self._scopes.clear()
        self.revision += 1

    def scope(self, groups: Collection[str | None] | None, roles: Collection[str] | None) -> Slots:
        """The tools in any of the groups that are open to any of the roles.

        None does not narrow, and None among the groups stands for the tools that are in no group.
        """
        key = tuple(names if names is None else frozenset(names) for names in (groups, roles))
        if key not in self._scopes:
            slots = _sorted(self.tools) if groups is None else self._having("group", groups)
            if roles is not None:
                slots = slots[np.isin(slots, self._having("role", [None, *roles]), kind="table")]
            if len(self._scopes) >= _REMEMBERED_SCOPES:
                del self._scopes[next(iter(self._scopes))]
            self._scopes[key] = slots
        return self._scopes[key]

    def neighbours(self, group: str) -> Slots:
        """The tools of a group, unless it is so large that being in it says nothing."""
        slots = self._labelled[("group", group)]
        return _sorted(slots if len(slots) <= _MOST_NEIGHBOURS else ())

    def _having(self, kind: str, names: Iterable[str | None]) -> Slots:
        sets = [self._labelled.get((kind, name), set()) for name in names]
        return _sorted(sets[0] if len(sets) == 1 else set().union(*sets))


def _sorted(slots: Collection[int]) -> Slots:
    return np.sort(np.fromiter(slots, np.intp, len(slots)))
