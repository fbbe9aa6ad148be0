"""A condition or an amount written in CEL: checked once at start, then evaluated for each call."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from operator import attrgetter
from typing import Any, Literal, Protocol

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.policy.cel_values import (
    BAD_TYPE,
    CAUSES,
    MASKED,
    MASKED_VALUE,
    Selection,
    UndecidedError,
    to_cel,
    to_decimal,
)

__all__ = ["Expression", "UndecidedError"]


class _Facts(Protocol):
    @property
    def args(self) -> Mapping[str, Any]: ...
    @property
    def caller(self) -> Any: ...
    @property
    def tool(self) -> Any: ...
    @property
    def earlier(self) -> Any: ...
    @property
    def now(self) -> datetime: ...


class Expression:
    """CEL text that gives a bool or a number. A mistake in it raises `ToolcribError`, with the remedy."""

    def __init__(self, text: str, *, has_earlier: bool, gives: Literal["bool", "number"]) -> None:
        with needs_extra("policy"):
            from toolcrib.policy.cel_compiler import FIELDS, Compiled, full_path
        try:
            compiled = Compiled(text, has_earlier=has_earlier, gives=gives)
        except ToolcribError as error:
            raise ToolcribError(f"Cannot use `{text[:500]}`: {error!s:.2000}.") from None
        self.text = text
        self._gives = gives
        self._program = compiled.program
        self._variables = [
            (name, _reader(name, FIELDS.get(name), selection), selection)
            for name, selection in _selections(compiled.read, compiled.tested).items()
        ]
        self._reads = sorted(map(full_path, compiled.read))
        optional = list(map(full_path, compiled.tested | compiled.optional))
        self.arguments = _names_below(("args",), self._reads + optional)
        self.optional_arguments = _names_below(("args",), (path for path in optional if len(path) == 2))
        self.earlier_arguments = _names_below(("earlier", "args"), self._reads + optional)
        self.compared = frozenset(compiled.compared)
        earlier = [path for path in self._reads + optional if path[0] == "earlier"]
        self.reads_earlier = bool(earlier)
        self.reads_result = any(path[1:2] != ("args",) for path in earlier)

    def evaluate(self, facts: _Facts) -> bool | Decimal:
        """Give the answer, or raise `UndecidedError`. Thread-safe."""
        data = {}
        try:
            for name, read, selection in self._variables:
                # Without an earlier call the variable is unbound, which `||` and `&&` may still get past.
                if not name.startswith("earlier") or facts.earlier is not None:
                    data[name] = to_cel(read(facts), selection)
            result = self._program.eval(data=data)
            value = result.value()
        except (RuntimeError, TypeError, ValueError, OverflowError):
            # Broken Unicode, endless nesting or an unusable key. The exception's text may quote a value.
            raise UndecidedError(BAD_TYPE) from None
        if self._gives == "bool":
            if value is True or value is False:
                return value
        elif result.type().name() in ("INT", "UINT", "DOUBLE"):
            return to_decimal(value)
        if result.type().name() == "ERROR":
            raise UndecidedError(self._cause(value, facts))
        raise UndecidedError(f"it did not give {'true or false' if self._gives == 'bool' else 'a number'}")

    def _cause(self, error: str, facts: _Facts) -> str:
        """Say why in our own words, since the library's may quote a value."""
        if (cause := error.partition(": ")[2]) in CAUSES:
            return cause
        for path in self._reads:
            if path[0] == "earlier" and facts.earlier is None:
                return "there is no earlier call"
            depth = 1 if path[0] == "args" else 2
            value = attrgetter(".".join(path[:depth]))(facts)
            for key in path[depth:]:
                depth += 1
                if not isinstance(value, Mapping):
                    break
                if key not in value:
                    return f"{'.'.join(path[:depth])} is missing"
                value = value[key]
            if value is MASKED_VALUE:
                return MASKED
        return "a value is missing, masked, of the wrong type or out of range"


def _reader(name: str, fields: tuple[str, ...] | None, selection: Selection) -> Callable[[_Facts], Any]:
    read = attrgetter(name)
    if fields is None:
        return read
    used = list(selection or fields)
    return lambda facts: {key: getattr(read(facts), key) for key in used}


def _selections(read: Iterable[tuple[str, ...]], tested: Iterable[tuple[str, ...]]) -> dict[str, Selection]:
    """Merge paths into one tree for each variable, so that nothing else is converted."""
    root: dict[str, Selection] = {}
    for paths, whole in ((tested, False), (read, True)):
        for path in paths:
            level: Selection = root
            for key in path[:-1] if whole else path:
                level = None if level is None else level.setdefault(key, {})
            if whole and level is not None:
                level[path[-1]] = None
    return root


def _names_below(prefix: tuple[str, ...], paths: Iterable[tuple[str, ...]]) -> frozenset[str]:
    size = len(prefix)
    return frozenset(path[size] for path in paths if len(path) > size and path[:size] == prefix)
