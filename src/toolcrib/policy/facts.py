"""What a condition is given."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from toolcrib.base.calls import Principal
from toolcrib.tools.definitions.tool import Tool


class Earlier(NamedTuple):
    """The latest `ok` call that an entry's `after` and `same` find. Using a masked value of it raises."""

    args: Mapping[str, Any]
    result: Any


class Facts(NamedTuple):
    """The variables of CEL, and the second argument of a function."""

    args: Mapping[str, Any]
    """As the handler will get them: JSON data, except that a `Decimal` is still one."""
    caller: Principal
    tool: Tool
    earlier: Earlier | None
    now: datetime
