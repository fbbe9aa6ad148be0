"""A direct call to a guarded function: its arguments, with what JSON cannot carry, and its refusal."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from toolcrib.base.calls import Result
from toolcrib.base.errors import ToolcribError
from toolcrib.tools.arguments.from_python import to_arguments
from toolcrib.tools.definitions.definition import Handler

Json = dict[str, Any]


class CallRefused(ToolcribError):
    """A direct call to a guarded function did not end `ok`. If the function raised, that is the cause."""

    def __init__(self, result: Result) -> None:
        self.args = (result.text,)  # A subclass may also be another framework's exception.
        self.result = result
        self.reason = result.reason or self.reason

    def __str__(self) -> str:
        return self.result.text

    def __reduce__(self) -> tuple[object, ...]:
        return CallRefused, (self.result,)


class DirectArguments(dict[str, Any]):
    """JSON data, which is what gets validated and recorded. The rest never leaves this process."""

    def __init__(self, originals: Json, hidden: Json) -> None:
        """Raises `ValueError` for a value with no JSON form."""
        super().__init__(to_arguments(originals))
        self.originals = originals
        """The caller's own objects, under the same keys."""
        self.hidden = hidden
        """Those that are no arguments of the tool, such as `self`."""
        self.error: Exception | None = None
        self.iterator: Any = None
        """What the function returned, if recording it would use it up."""

    def with_originals(self, handler: Handler, sent: Json, values: Json) -> Json:
        """The handler's `values`, with the caller's own objects wherever no check or edit changed them."""
        names = {key: name for name, key in handler.keys.items()}
        own = {}
        for key, original in self.originals.items():
            name = names.get(key, key)
            if name not in values or key not in sent or sent[key] != self[key]:
                continue
            is_unconverted = type(values[name]) is type(sent[key]) and values[name] == sent[key]
            # A model was validated when it was made, and its validators may not bear a second run.
            if is_unconverted or _holds_model(original) or original == values[name]:
                own[name] = original
        return values | own

    def changed(self) -> list[str]:
        """The arguments whose objects have been modified since the call was made."""
        now = to_arguments(self.originals)
        return [key for key in now if now[key] != self[key]]


def _holds_model(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_model, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_model, value))
    return is_dataclass(value) or hasattr(type(value), "__pydantic_fields__")
