"""Python values as the JSON data that stands for them in a call."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from toolcrib.tools.definitions.parameters import key_of


def to_arguments(values: Mapping[str, Any]) -> dict[str, Any]:
    """Secrets are revealed. A value with no JSON form raises `ValueError`, which names it."""
    arguments = {}
    for name, value in values.items():
        try:
            arguments[str(name)] = _data(value)
        except (TypeError, ValueError, RecursionError):
            raise ValueError(f"{name!r} holds a {type(value).__name__} that has no JSON form.") from None
    return arguments


def _data(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    kind = type(value)
    if hasattr(kind, "get_secret_value"):
        return _data(value.get_secret_value())
    if getattr(kind, "__pydantic_root_model__", False):
        return _data(value.root)
    # Not through `model_dump`, whose serializers may change or leave out what a model takes in.
    if declared := getattr(kind, "__pydantic_fields__", None):
        members = {key_of(field, name): getattr(value, name) for name, field in declared.items()}
        value = members | (getattr(value, "model_extra", None) or {})
    elif is_dataclass(kind):
        value = {each.name: getattr(value, each.name) for each in fields(kind) if each.init}
    if isinstance(value, Mapping):
        return to_jsonable_python({key: _data(each) for key, each in value.items()})
    if isinstance(value, set | frozenset):  # In one order, so that a repeat is the same call.
        return sorted(map(_data, value), key=repr)
    if isinstance(value, list | tuple):
        return list(map(_data, value))
    if isinstance(value, Iterator):
        raise TypeError("Reading it would use it up.")
    return to_jsonable_python(value)
