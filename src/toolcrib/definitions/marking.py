"""`@toolcrib.tool`: options kept on a function until something registers it."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack, cast, overload

from toolcrib.definitions.options import ToolOptions, read_options
from toolcrib.definitions.signatures import layers_of
from toolcrib.errors import DefinitionError

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__toolcrib_options__"


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
    """Mark a function or method as a tool, with or without options. It stays an ordinary function."""

    def mark(function: F) -> F:
        target = getattr(function, "__func__", function)
        if not callable(target):
            raise DefinitionError(f"@tool takes options by keyword, as in @tool(name=...), not {function!r}.")
        read_options(getattr(target, "__name__", repr(target)), options)
        setattr(target, _MARK, options)
        return function

    return mark if function is None else mark(function)


def marked_options(function: object) -> ToolOptions | None:
    """The options of a marked function, however it is wrapped or bound; None for anything else."""
    for layer in layers_of(function) if callable(function) else ():
        if isinstance(options := getattr(layer, _MARK, None), dict):
            return cast(ToolOptions, dict(options))
    return None
