"""Where a value had a `Decimal`, which JSON turns into text. As text, "100" would be less than "80.00"."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Context, Decimal, InvalidOperation
from typing import Any

Path = Sequence[str | int]

EXACT = Context(prec=300)
"""Enough for any sum of the amounts that are let in."""
_PLAIN = (str, int, float, bool, type(None))
_KNOWN = (dict, list, tuple, Decimal, Mapping)
_DEEPEST = 64


def by_value(number: object) -> str:
    """A form that is equal for equal numbers, such as 7, 7.0 and "7.00"."""
    return str(EXACT.normalize(Decimal(str(number))) or 0)


def decimal_paths(value: Any, members: Callable[[Any], Any], path: Path = ()) -> Iterator[Path]:
    """`members` turns an object into the mapping, list or `Decimal` that its JSON shows."""
    if type(value) in _PLAIN or len(path) > _DEEPEST:
        return
    if not isinstance(value, _KNOWN):
        value = members(value)
    if isinstance(value, Decimal):
        yield path
    elif isinstance(value, (dict, Mapping)):
        for key, each in value.items():
            if type(each) not in _PLAIN:
                yield from decimal_paths(each, members, (*path, str(key)))
    elif isinstance(value, list | tuple | set | frozenset):
        for index, each in enumerate(value):
            if type(each) not in _PLAIN:
                yield from decimal_paths(each, members, (*path, index))


def with_decimals(data: Any, paths: Iterable[Path]) -> Any:
    """Changes JSON data in place. What is gone from it, or was masked, stays as it is."""
    root = [data]
    for path in paths:
        *steps, last = (0, *path)
        try:
            holder: Any = root
            for step in steps:
                holder = holder[step]
            holder[last] = Decimal(str(holder[last]))
        except (LookupError, TypeError, InvalidOperation):
            continue
    return root[0]
