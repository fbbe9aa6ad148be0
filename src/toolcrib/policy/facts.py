"""What a condition is given."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from toolcrib.base.calls import Principal
from toolcrib.tools.definitions.tool import Tool


class Earlier:
    """The latest `ok` call that an entry's `after` and `same` find. Using a masked value of it raises."""

    __slots__ = ("_on_use", "_result", "args")

    def __init__(self, args: Mapping[str, Any], result: Any, _on_use: Callable[[], object] = tuple) -> None:
        self.args, self._result, self._on_use = args, result, _on_use

    @property
    def result(self) -> Any:
        """A requirement or a rule that reads this makes its call use the read up."""
        self._on_use()
        return self._result

    def __repr__(self) -> str:
        return f"Earlier(args={self.args!r}, result={self.result!r})"


class Facts(NamedTuple):
    """The variables of CEL, and the second argument of a function."""

    args: Mapping[str, Any]
    """As the handler will get them: JSON data, except that a `Decimal` is still one."""
    caller: Principal
    tool: Tool
    earlier: Earlier | None
    now: datetime
