"""A function with some of its parameters out of sight, which other code then fills."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from inspect import BoundArguments, Parameter
from typing import Any

from toolcrib.base.errors import DefinitionError
from toolcrib.tools.definitions.signatures import is_async, signature_of

Proceed = Callable[[Mapping[str, Any]], Any]
"""Calls the function, given the values of its hidden parameters."""
Run = Callable[[Proceed, dict[str, Any]], Any]
"""Its second argument holds the values of any `added` parameters."""


def hiding(
    function: Callable[..., Any], hidden: Collection[str], run: Run, added: Iterable[Parameter] = ()
) -> Callable[..., Any]:
    """`function` without its `hidden` parameters, plus the keyword-only `added`. Calls go through `run`."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(f"{function!r} is a generator, and a call has one result. Return a list.")
    whole, extra = signature_of(function), list(added)
    own = whole.replace(parameters=[p for p in whole.parameters.values() if p.name not in hidden])

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        taken = {p.name: named.pop(p.name) for p in extra}
        given = own.bind(*positional, **named).arguments

        def proceed(values: Mapping[str, Any]) -> Any:
            bound = BoundArguments(whole, {**given, **values})
            return function(*bound.args, **bound.kwargs)

        return run(proceed, taken)

    @wraps(function)
    async def call_async(*positional: Any, **named: Any) -> Any:
        value = call(*positional, **named)
        return await value if inspect.isawaitable(value) else value

    shown: Any = call_async if is_async(function) else call
    shown.__signature__ = own.replace(
        parameters=sorted([*own.parameters.values(), *extra], key=lambda parameter: parameter.kind)
    )
    return shown  # type: ignore[no-any-return]
