"""The tools that are offered whatever the task."""

import time
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from toolcrib.tools.definitions.tool import ToolVersion

# In a long run every tool passes any threshold, which would leave no room for what a task needs.
_MOST_CALLED = 5


def residents_of(tools: Iterable[ToolVersion], after_calls: int | None) -> list[ToolVersion]:
    """Those among a fixed list of tools, in its order."""
    numbered = dict(enumerate(tools))
    residents = Residents(numbered, after_calls)
    for slot in numbered:
        residents.changed(slot)
    return [numbered[slot] for slot in sorted(residents.among(lambda _: True, 15))]


class Residents:
    """Slots of `tools`, which its owner keeps up to date. The owner also keeps threads apart."""

    def __init__(self, tools: Mapping[int, ToolVersion], after_calls: int | None) -> None:
        self._tools = tools
        self._after_calls = after_calls
        self._declared: set[int] = set()
        self._often_called: list[int] = []
        self._count_again_at = 0.0

    def changed(self, slot: int) -> None:
        self._declared.discard(slot)
        if slot in self._tools and self._tools[slot].spec.options.resident:
            self._declared.add(slot)
        self._count_again_at = 0

    def among(self, allowed: Callable[[ToolVersion], bool], limit: int) -> list[int]:
        """The residents that are allowed. Call counts earn at most a third of `limit`."""
        declared = [slot for slot in sorted(self._declared) if allowed(self._tools[slot])]
        earned = (slot for slot in self._by_calls() if allowed(self._tools[slot]))
        room = min(_MOST_CALLED, limit // 3, max(limit - len(declared), 0))
        return [*declared, *islice(earned, room)]

    def _by_calls(self) -> list[int]:
        if self._after_calls is not None and time.monotonic() >= self._count_again_at:
            calls = {
                slot: count
                for slot, tool in self._tools.items()
                if (count := tool.shared.stats.calls) >= self._after_calls and slot not in self._declared
            }
            self._often_called = sorted(calls, key=lambda slot: (-calls[slot], slot))
            # Counting reads every tool, so a large catalog is counted less often: 100,000 once a second.
            self._count_again_at = time.monotonic() + len(self._tools) // 1000 / 100
        return self._often_called
