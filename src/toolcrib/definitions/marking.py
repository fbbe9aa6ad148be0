"""`@toolcrib.tool`: options kept on a function until something registers it."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack, cast, overload

from toolcrib.definitions.options import ToolOptions, read_options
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
    """The options of a marked function, bound method or partial; None for anything else."""
    options = getattr(function, _MARK, None) if callable(function) else None
    if options is None and callable(inner := getattr(function, "func", None)):
        options = getattr(inner, _MARK, None)
    return cast(ToolOptions, dict(options)) if isinstance(options, dict) else None
