"""Refusing a wrong setting or argument, in words that name it."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from toolcrib.base.calls import ANONYMOUS, Principal
from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import did_you_mean
from toolcrib.base.validation import Must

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


Url = Annotated[str, Must("an http:// or https:// URL", is_url)]


def caller_of(principal: Principal | None) -> Principal:
    if principal is None:
        return ANONYMOUS
    if not isinstance(principal, Principal):
        expect(False, "principal", "a Principal, such as Principal('ann', roles=['support'])", principal)
    return principal


def check_keys(where: str, given: Iterable[str], known: Collection[str], noun: str = "key") -> None:
    for key in given:
        if key not in known:
            hint = did_you_mean(key, known) or f" It takes {', '.join(known) or 'none'}."
            raise ToolcribError(f"{where} has no {noun} {key!r}.{hint}")


def make(factory: Callable[..., T], where: str, table: object, prepare: Callable[[Any], Any] = dict) -> T:
    """Call `factory` with a table's keys. A wrong key or value is an error that says where it is."""
    if not isinstance(table, Mapping):
        raise ToolcribError(f"{where} must be a table.")
    parameters = inspect.signature(factory).parameters
    check_keys(where, table, parameters)
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in table:
            raise ToolcribError(f"{where} needs the key {key!r}.")
    try:
        return factory(**prepare(table))
    except (ToolcribError, TypeError, ValueError) as error:
        raise ToolcribError(f"{where}: {error}") from error
