"""A validated call as middleware sees it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from toolcrib.base.calls import Principal, Result
from toolcrib.tools.definitions.tool import Tool


@dataclass(frozen=True, slots=True)
class Call:
    """Read-only at every depth: what runs is what was validated and approved."""

    id: str
    tool: Tool
    principal: Principal
    arguments: Mapping[str, Any]
    repairs: tuple[str, ...]


Middleware = Callable[[Call, Callable[[Call], Awaitable[Result]]], Awaitable[Result]]


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError("A call's arguments are read-only.")


class _FrozenDict(dict[str, Any]):
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # A copy is the user's own to change.


class _FrozenList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def frozen(data: Any) -> Any:
    """A read-only copy of JSON data that still compares and serialises as JSON data."""
    if isinstance(data, dict):
        return _FrozenDict({key: frozen(value) for key, value in data.items()})
    if isinstance(data, list):
        return _FrozenList([each if type(each) is str else frozen(each) for each in data])
    return data
