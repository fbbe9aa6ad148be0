"""Checking a setting against its annotation: tool options, config tables, policies and toolkit options alike.

Pydantic is not used here, because importing it would cost a program more than the rest of its start.
"""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from toolcrib.base.errors import ToolcribError

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    int: int,
    float: float,
    bool: lambda text: _FLAGS.get(text.lower()),
}


class Must:
    """What a setting must be: `Annotated[int, Must("a whole number above 0", gt=0)]`.

    Args:
        be: Ends the sentence "NAME must be ...". Where annotations nest, the outermost speaks.
        test: A further condition, on a value that has the right type.
        read: Gives the value in the form that is kept, or raises `ValueError` or `TypeError`.
        quote: Repeat a wrong value in the error. Only for a setting that cannot hold a credential.
        bounds: Any of `gt`, `ge`, `lt` and `le`.
    """

    def __init__(
        self,
        be: str,
        test: Callable[[Any], object] = lambda _: True,
        *,
        read: Callable[[Any], Any] = lambda value: value,
        quote: bool = False,
        **bounds: float,
    ) -> None:
        self.be, self.quote, self._test, self._read = be, quote, test, read
        self._bounds = [(getattr(operator, name), bound) for name, bound in bounds.items()]

    def apply(self, value: object) -> Any:
        if not (all(holds(value, bound) for holds, bound in self._bounds) and self._test(value)):
            raise ValueError
        return self._read(value)


Flag = Annotated[bool, Must("true or false", quote=True)]
Count = Annotated[int, Must("a whole number above 0", gt=0, quote=True)]
CountOrZero = Annotated[int, Must("a whole number, 0 or more", ge=0, quote=True)]
Seconds = Annotated[float, Must("a number above 0", gt=0, lt=1e9, quote=True)]
Text = Annotated[str, Must("non-empty text", bool)]
AnyText = Annotated[str, Must("text")]
OptionalText = Annotated[str | Literal[False] | None, Must("text")]  # TOML has no null, so false will do.


def check_fields(kind: type[Any], settings: object) -> None:
    """For the `__post_init__` of the dataclass `kind`."""
    for field in fields(kind):
        if (value := getattr(settings, field.name)) is not field.default:
            validate(field.name, field.type, value)


def validate(name: str, annotation: Any, value: object, *, strict: bool = True) -> Any:
    """The value as it is kept, or a `ToolcribError` that says what `name` must be.

    Unless `strict`, text may stand for a number or a flag, and any collection for a list or a tuple.
    """
    with suppress(TypeError, ValueError):  # Their words may quote a credential, so they are not attached.
        return _read(annotation, value, strict)
    while get_origin(annotation) in (Union, UnionType):
        annotation = get_args(annotation)[0]
    must = getattr(annotation, "__metadata__", [Must(f"of the type {annotation}")])[-1]
    raise ToolcribError(f"{name} must be {must.be}{f', not {value!r}' if must.quote else ''}.")


def _read(annotation: Any, value: Any, strict: bool) -> Any:
    """Raises `TypeError` or `ValueError`."""
    if type(value) is annotation or annotation is Any:
        return value
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Annotated:
        value = _read(parts[0], value, strict)
        for must in parts[1:]:
            value = must.apply(value)
        return value
    if kind in (Union, UnionType):
        for part in parts:
            with suppress(TypeError, ValueError):
                return _read(part, value, strict)
        raise TypeError
    if not strict and isinstance(value, str) and kind in _FROM_TEXT:
        value = _FROM_TEXT[kind](value)
    elif not strict and kind in (list, tuple) and _is_list(value):
        value = kind(value)
    if not _is_a(kind, parts, value):
        raise TypeError
    if parts and kind in (dict, Mapping):
        return {_read(parts[0], key, strict): _read(parts[1], each, strict) for key, each in value.items()}
    if parts and kind in (list, tuple, Sequence):
        return (list if kind is list else tuple)(_read(parts[0], each, strict) for each in value)
    return value


def _is_a(kind: Any, parts: tuple[Any, ...], value: object) -> bool:
    if kind is Literal:
        return any(isinstance(value, type(choice)) and value == choice for choice in parts)
    if kind in (int, float):
        return isinstance(value, int | kind) and not isinstance(value, bool)
    return isinstance(value, kind) and (kind is not Sequence or _is_list(value))


def _is_list(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
