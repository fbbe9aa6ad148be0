"""A principal's attributes as JSON data that gives the same values back, types included.

JSON's own values stand for themselves. Any other is `{"$": its kind, "value": ...}`.
"""

import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from types import MappingProxyType
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.errors import ToolcribError

_PER_TOKEN = frozenset(
    {"exp", "iat", "nbf", "jti", "auth_time", "nonce", "at_hash", "c_hash", "uti", "aio", "rh"}
)
"""Claims that differ between two tokens of one caller. The last three are Microsoft Entra's."""


class UnstorableError(ToolcribError):
    """An attribute would not come back as it was."""


def encode_attributes(attributes: Mapping[str, Any]) -> Any:
    """Raises `UnstorableError`, which names the attribute."""
    for name, value in attributes.items():
        try:
            _encode([name, value])
        except (TypeError, RecursionError) as error:
            kind = str(error) if isinstance(error, TypeError) else type(value).__name__
            raise UnstorableError(reasons.ATTRIBUTE_NOT_STORABLE(name=str(name), type=kind)) from None
    return _encode(dict(attributes)) if attributes else {}


def decode_attributes(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(decode_attributes, data))
    if not isinstance(data, dict):
        return data
    if "$" in data:
        return _READERS[data["$"]](decode_attributes(data["value"]))
    return {name: decode_attributes(value) for name, value in data.items()}


def are_same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether these describe one caller, perhaps with a newer token."""

    def lasting(attributes: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in attributes.items() if name not in _PER_TOKEN}

    return lasting(first) == lasting(second)


def _encode(value: Any) -> Any:
    # By exact type, since a subclass would come back without what it adds.
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and abs(value) <= sys.float_info.max):
        return value
    if kind is list:
        return list(map(_encode, value))
    if kind is dict and "$" not in value and all(type(name) is str for name in value):
        return {name: _encode(each) for name, each in value.items()}
    name, parts = _taken_apart(value)
    return {"$": name, "value": _encode(parts)}


def _taken_apart(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if kind in (dict, MappingProxyType):
        return "dict", [list(pair) for pair in value.items()]
    if kind in (tuple, set, frozenset):
        return kind.__name__, list(value)
    if kind in (float, Decimal) or kind is getattr(sys.modules.get("uuid"), "UUID", None):
        return kind.__name__, str(value)
    if kind is datetime:
        return "datetime", [value.isoformat(), getattr(value.tzinfo, "key", None)]
    if kind in (date, time):
        return kind.__name__, value.isoformat()
    if kind is timedelta:
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if kind is bytes:
        return "bytes", b64encode(value).decode()
    if isinstance(value, Enum) and isinstance(value, str | int):
        parts = [kind.__module__, kind.__qualname__, value.value]
        if _member(parts) is value:
            return "enum", parts
    raise TypeError(kind.__name__)


def _member(parts: list[Any]) -> Any:
    """Nothing is imported. A process without the class gets the plain value, which equals the member."""
    module, path, value = parts
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    if isinstance(found, type) and issubclass(found, Enum):
        return next((member for member in found if member.value == value), value)
    return value


def _moment(parts: list[Any]) -> datetime:
    from zoneinfo import ZoneInfo

    text, zone = parts
    return datetime.fromisoformat(text).astimezone(ZoneInfo(zone)) if zone else datetime.fromisoformat(text)


def _uuid(text: str) -> object:
    from uuid import UUID

    return UUID(text)


_READERS: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: kind for kind in (dict, tuple, set, frozenset, float, Decimal)},
    "UUID": _uuid,
    "datetime": _moment,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "bytes": b64decode,
    "enum": _member,
}
