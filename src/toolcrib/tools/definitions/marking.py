"""`@toolcrib.tool`: options kept on a function until something registers it."""

from collections.abc import Callable
from inspect import isfunction
from typing import Any, TypeVar, Unpack, cast, overload

from toolcrib.base.errors import DefinitionError
from toolcrib.tools.definitions.options import ToolOptions, overlaid, read_options
from toolcrib.tools.definitions.signatures import layers_of

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__toolcrib_options__"
GUARD = "__toolcrib_guard__"
"""On a guarded function: its guard, which has `options`."""


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
    """Mark a function or method as a tool, as `@tool` or `@tool(risk="high")`.

    It stays an ordinary function, whose direct calls are not guarded. `ToolRegistry.register_all` and a
    `module` source in the config register what is marked in a module or an object.

    Args:
        options: Those of `ToolRegistry.register`. Any that are given at registration have priority.

    Raises:
        DefinitionError: An option is unknown, or has a wrong value.
    """

    def mark(function: F) -> F:
        target = getattr(function, "__func__", function)
        if not callable(target):
            raise DefinitionError(f"@tool takes options by keyword, as in @tool(name=...), not {function!r}.")
        read_options(getattr(target, "__name__", repr(target)), options)
        setattr(target, _MARK, options)
        return function

    return mark if function is None else mark(function)


def marked_options(function: object) -> ToolOptions | None:
    """The options of a marked or guarded function, however it is wrapped or bound; None for anything else."""
    layers = layers_of(function) if callable(function) else ()
    marks = [mark for layer in layers if isinstance(mark := getattr(layer, _MARK, None), dict)][:1]
    # A guard stands aside for a tool made from its function, so that tool must have the guard's options.
    found = [*marks, *(guard.options for guard in reversed(guards_of(function)))]
    return cast(ToolOptions, overlaid(*found)) if found else None


def guards_of(function: object) -> list[Any]:
    """Those that a call to it passes, outermost first."""
    layers = layers_of(function) if callable(function) else ()
    found = (vars(layer).get(GUARD) for layer in layers if isfunction(layer))
    return list(dict.fromkeys(filter(None, found)))
