"""Any value as the JSON text that a model reads."""

import inspect
import json
import marshal
import re
import sys
from base64 import urlsafe_b64encode
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from contextlib import suppress
from copy import copy
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from functools import cache, partial
from operator import is_
from types import SimpleNamespace
from typing import Any

import jiter

from toolcrib.base.calls import Media

_SCALARS = frozenset({int, float, bool, type(None)})
_JSON_TYPES = _SCALARS | {dict, list, str}
_MAX_DEPTH = 100  # Well within both the encoder's limit and Python's.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def to_text(value: Any) -> str:
    """JSON in plain UTF-8. The handler has run, so this never fails: what it cannot write, it marks."""
    if type(value) not in _JSON_TYPES:
        if isinstance(value, Media):
            return _describe(value)
        if isinstance(value, Iterator):
            value = _drained(value)
    try:
        return _encoder()(value).decode()
    except Exception:  # noqa: BLE001 - cycles, missing times, bytes that are not text, lone surrogates
        pass
    try:
        return _encoder()(_Repair().of(value)).decode()
    except Exception:  # noqa: BLE001 - such as a value that another thread is changing
        return _encoder()(_left_out(value)).decode()


def report_text(value: Any) -> str:
    """The same as `to_text`. A report is mostly JSON data, in a process too brief to load that encoder."""
    with suppress(ValueError, TypeError, RecursionError):
        exact = marshal.dumps(value, 2)  # Unlike `==`, it tells each type from every other.
        if exact == marshal.dumps(jiter.from_json(text := jiter.to_json(value, allow_inf_nan=False)), 2):
            return text.decode()
    return to_text(value)


def dump_json(data: Any) -> str:
    """For JSON data of our own. Like `load_json`, at a fifth of the standard library's cost."""
    try:
        return jiter.to_json(data).decode()
    except (ValueError, TypeError):  # A lone surrogate.
        return json.dumps(data)


def load_json(text: str) -> Any:
    try:
        return jiter.from_json(text.encode())
    except ValueError:
        return json.loads(text)


def same_json(one: object, other: object) -> bool:
    """Equal as JSON, where `1` is not `true`."""
    return one == other and json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def members_of(value: Any) -> Any:
    """An object as the plain containers that `to_text` shows, with values such as Decimals still in them."""
    from pydantic_core import SchemaSerializer

    with suppress(Exception):
        return SchemaSerializer({"type": "any"}).to_python(value, by_alias=True, fallback=_plain)
    return None


@cache
def _encoder() -> Callable[..., bytes]:
    from pydantic_core import to_json

    return partial(to_json, inf_nan_mode="strings", fallback=_plain)


def _left_out(value: Any, shown: str = "") -> str:
    return f"[Left out: {shown or f'a value of type {type(value).__name__}'} cannot be shown as text.]"


def _drained(iterator: Iterator[Any]) -> list[Any]:
    items = []
    try:
        for item in iterator:
            items.append(item)
    except Exception as error:  # noqa: BLE001
        items.append(f"[Left out: any further items, because reading them raised {type(error).__name__}.]")
    return items


# Types that the encoder does not know


def _plain(value: Any) -> Any:
    """Data that stands for `value`. An unknown object's attributes may be private, and are not read."""
    try:
        return _converted(value)
    except Exception:  # noqa: BLE001 - the value's own methods can raise anything
        return _left_out(value)


def _converted(value: Any) -> Any:
    kind = type(value)  # Methods are looked up here, because a data frame's columns are attributes too.
    if _is_missing(value):
        return None
    if hasattr(kind, "itertuples"):  # A pandas DataFrame.
        return _frame_rows(value)
    if hasattr(kind, "iloc") and hasattr(kind, "to_frame"):  # A pandas Series.
        if not value.index.is_unique:
            return _frame_rows(value.to_frame("value" if value.name is None else value.name))
        return dict(zip(_names(value.index), _cells(value), strict=True))
    if hasattr(kind, "column_names") and hasattr(kind, "to_pylist"):  # An Arrow table.
        return _rows(value.column_names, [column.to_pylist() for column in value.columns])
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):
        keys = list(value.keys())  # A database row iterates its values.
        return dict(zip(_names(keys), (value[key] for key in keys), strict=True))
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray | numpy.generic):
        return _from_numpy(value)
    for method in ("to_dicts", "to_pylist", "as_py", "tolist", "to_list"):  # Polars, Arrow and other arrays.
        if hasattr(kind, method):
            return getattr(value, method)()
    if isinstance(value, MappingView):
        return list(value)  # type: ignore[call-overload]
    return vars(value) if kind is SimpleNamespace else _describe(value)


def _is_missing(value: Any) -> bool:
    """Whether it is pandas' `NaT` or `NA`."""
    if isinstance(value, datetime):
        return value != value
    return value is getattr(sys.modules.get("pandas"), "NA", None)


def _describe(value: Any) -> str:
    if isinstance(value, Media):
        return f"[{value.uri or 'attached'}: {value.mime_type}, {len(value.data)} bytes]"
    text = str(value)
    if type(value).__str__ is not object.__str__:  # type: ignore[comparison-overlap]
        return text
    if _ADDRESS.search(text):
        return _left_out(value)
    # By Python's convention, a repr in angle brackets only names an object, and does not give its value.
    return _left_out(value, text) if text.startswith("<") else text


def _from_numpy(value: Any) -> Any:
    names, kind = value.dtype.names, value.dtype.kind
    if value.ndim:
        return list(value) if names or kind in "mM" else value.tolist()
    if names:
        return {name: value[name] for name in names}
    item = value.tolist()
    if kind in "mM" and isinstance(item, int):  # Python's times have no nanoseconds, so NumPy gave a count.
        coarse = value.astype(f"{kind}8[us]")
        is_exact = coarse.astype(value.dtype) == value and not isinstance(coarse.tolist(), int)
        return coarse.tolist() if is_exact else str(value)
    return str(item) if type(item) is type(value) else item  # A long double has no Python equivalent.


def _frame_rows(frame: Any) -> list[dict[str, Any]]:
    """The index comes first in each row, unless it has no name and only counts the rows from 0."""
    index, labels = frame.index, list(frame.columns)
    columns = [column for _, column in frame.items()]
    if list(index.names) != [None] or index.dtype.kind not in "iu" or list(index) != list(range(len(index))):
        names = ("index" if name is None else name for name in index.names)
        labels = _names(names, taken=_names(labels)) + labels
        columns = [index.get_level_values(level) for level in range(index.nlevels)] + columns
    return _rows(labels, map(_cells, columns))


def _cells(column: Any) -> list[Any]:
    return [None if missing else cell for cell, missing in zip(column.tolist(), column.isna(), strict=True)]


def _rows(labels: Iterable[Any], columns: Iterable[list[Any]]) -> list[dict[str, Any]]:
    names = _names(labels)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _names(labels: Iterable[Any], taken: Iterable[str] = ()) -> list[str]:
    """Labels as JSON keys. Equal ones are numbered, so that no value replaces another."""
    names, counts = [], dict.fromkeys(taken, 1)
    for label in labels:
        parts = label if isinstance(label, tuple) else (label,)
        name = first = _encodable(",".join(map(_describe, parts)))
        while name in counts:
            counts[first] += 1
            name = f"{first} ({counts[first]})"
        counts[name] = 1
        names.append(name)
    return names


# Values that the encoder refuses


class _Repair:
    """Replaces only the parts that cannot be written, in a copy. What needs no repair keeps its type."""

    def __init__(self) -> None:
        self._in_cycle: dict[int, Any] = {}
        self._cycles_found = 0

    def of(self, value: Any, depth: int = 0) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, str):
            return value if (text := _encodable(value)) == value else text
        if id(value) in self._in_cycle:
            self._cycles_found += 1
            return _left_out(value, f"a circular reference to an earlier {type(value).__name__}")
        if depth > _MAX_DEPTH:
            return _left_out(value, f"data more than {_MAX_DEPTH} levels deep")
        self._in_cycle[id(value)], cycles_before = value, self._cycles_found
        try:
            return self._parts(value, partial(self.of, depth=depth + 1))
        except Exception:  # noqa: BLE001
            return _left_out(value)
        finally:
            # A member of a cycle is written once. Following every path through a graph takes factorial time.
            if self._cycles_found == cycles_before:
                del self._in_cycle[id(value)]

    def _parts(self, value: Any, repair: Callable[[Any], Any]) -> Any:
        if isinstance(value, Mapping):
            keys = list(value) if _is_writable(dict.fromkeys(value)) else _names(value)
            return dict(zip(keys, map(repair, value.values()), strict=True))
        if isinstance(value, list | tuple | set | frozenset | deque):
            items = list(map(repair, value))
            return value if all(map(is_, items, value)) else items
        if isinstance(value, Iterator):
            is_new = inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CREATED
            lost = [] if is_new else ["[Left out: any earlier items, which could be read only once.]"]
            return repair(lost + _drained(value))
        if hasattr(type(value), "model_computed_fields"):
            # A copy, not its fields as a dict: the model's own exclusions and serializers still apply.
            model = value.model_copy(update={name: repair(member) for name, member in _members(value)})
            return model if _is_writable(model) else _writable_fields(model)
        if is_dataclass(value) and not isinstance(value, type):
            twin = copy(value)
            for field in fields(value):
                object.__setattr__(twin, field.name, repair(getattr(value, field.name)))
            return twin if _is_writable(twin) else _left_out(value)
        if _is_writable(value):
            return value
        if isinstance(value, bytes | bytearray):
            return urlsafe_b64encode(value).decode()
        return repair(value.value if isinstance(value, Enum) else _plain(value))


def _members(model: Any) -> Iterator[tuple[str, Any]]:
    from pydantic import BaseModel

    return BaseModel.__iter__(model)  # A model of a list often iterates its items instead.


def _writable_fields(model: Any) -> dict[str, Any]:
    """A Pydantic model in which a serializer or a computed field fails."""
    data: dict[str, Any] = {}
    for name in [*dict(_members(model)), *type(model).model_computed_fields]:
        try:
            data |= model.model_dump(mode="json", include={name}, by_alias=True, fallback=_plain)
        except Exception:  # noqa: BLE001
            data[name] = _left_out(model, "this field")
    return data


def _is_writable(value: Any) -> bool:
    with suppress(Exception):
        _encoder()(value)
        return True
    return False


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
