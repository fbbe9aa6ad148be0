"""Refusing a wrong setting or argument, in words that name it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

from toolcrib.calls import ANONYMOUS, Principal
from toolcrib.errors import ToolcribError
from toolcrib.text import did_you_mean

T = TypeVar("T")


def expect(holds: bool, name: str, expected: str, value: object) -> None:
    if not holds:
        raise ToolcribError(f"{name} must be {expected}, not {value!r}.")


def is_url(value: Any) -> bool:
    """Whether this is an http or https address with a host."""
    if not isinstance(value, str) or not value.isprintable():
        return False
    try:
        parts = urlsplit(value)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def caller_of(principal: Principal | None) -> Principal:
    if principal is None:
        return ANONYMOUS
    if not isinstance(principal, Principal):
        expect(False, "principal", "a Principal, such as Principal('ann', roles=['support'])", principal)
    return principal


def make(factory: Callable[..., T], where: str, table: object, prepare: Callable[[Any], Any] = dict) -> T:
    """Call `factory` with a table's keys. A wrong key or value is an error that says where it is."""
    if not isinstance(table, Mapping):
        raise ToolcribError(f"{where} must be a table.")
    parameters = inspect.signature(factory).parameters
    for key in table.keys() - parameters.keys():
        raise ToolcribError(f"{where} has no key {key!r}.{did_you_mean(key, parameters)}")
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in table:
            raise ToolcribError(f"{where} needs the key {key!r}.")
    try:
        return factory(**prepare(table))
    except (ToolcribError, TypeError, ValueError) as error:
        raise ToolcribError(f"{where}: {error}") from error
