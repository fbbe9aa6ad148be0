"""A tool that a caller could never call is not shown to them."""

from collections.abc import Hashable
from typing import Any

from toolcrib.base import clock
from toolcrib.base.calls import Principal, identity
from toolcrib.policy.cel.values import UndecidedError
from toolcrib.policy.coverage import Compiled, CompiledPolicy, covers
from toolcrib.policy.entries import Require
from toolcrib.policy.shell.frame import ShellFrame
from toolcrib.tools.definitions.tool import ToolVersion


class Hidden:
    """The tools that are denied to one caller by requirements which read only `caller` and `tool`."""

    def __init__(self, policy: CompiledPolicy, caller: Principal) -> None:
        self._policy, self._caller = policy, caller
        self._by_tool = [
            each for each in policy.standing if each.condition and "tool" in each.condition.facts
        ]
        self._unmet = [e for e in policy.standing if e not in self._by_tool and not self._is_met(e, None)]

    def __bool__(self) -> bool:
        return bool(self._by_tool or self._unmet)

    def __contains__(self, tool: ToolVersion) -> bool:
        return any(covers(each.entry, tool) for each in self._unmet) or any(
            covers(each.entry, tool) and not self._is_met(each, tool.view) for each in self._by_tool
        )

    @property
    def key(self) -> Hashable:
        """Callers with the same roles and the same key are shown the same tools."""
        is_own = bool(self._by_tool) and is_personal(self._policy)
        return (*self._unmet, is_own and (identity(self._caller), repr(dict(self._caller.attributes))))

    def _is_met(self, entry: Compiled[Require], tool: Any) -> bool:
        frame = ShellFrame(self._policy.definitions, {}, self._caller, tool, clock.moment())
        try:
            return bool(entry.condition and entry.condition.evaluate(frame))
        except UndecidedError:
            return False


def is_personal(policy: CompiledPolicy) -> bool:
    """Whether callers with the same roles may be shown different tools."""
    conditions = filter(None, (each.condition for each in policy.standing))
    paths = (path for each in conditions for path in each.read | each.optional)
    return any(path[0] == "caller" and path[1:2] != ("roles",) for path in paths)
