"""Where a value stands in a call's arguments, and where it first appeared in its conversation."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from toolcrib.base.serialization import to_text
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.earlier import as_data
from toolcrib.policy.trust.words import is_whole, leaves, number_in
from toolcrib.store.db.database import Database
from toolcrib.store.log.records import CallRow, parsed
from toolcrib.store.log.searching import Search

_DISTINCT = 8
"""A value of this length is no part of another by chance."""
_MOST_READ = 50
"""Of the results that may have a value."""


class Place(NamedTuple):
    argument: str
    path: str
    is_all: bool
    """The value is all that stands there, and no part of a text."""


def places_of(value: Any, arguments: Mapping[str, Any]) -> list[Place]:
    """Where it stands by itself; or else within a text, in any letter case."""
    found = [(name, *leaf) for name, each in arguments.items() for leaf in leaves(each, name)]
    return [Place(name, path, True) for name, path, leaf in found if _is_same(value, leaf)] or [
        Place(name, path, False) for name, path, leaf in found if str(value).lower() in str(leaf).lower()
    ]


def is_in(value: Any, data: Any) -> bool:
    return any(_is_same(value, leaf) or is_whole(value, str(leaf)) for _, leaf in leaves(data))


def origin_of(database: Database, call: Candidate, value: Any) -> tuple[CallRow, str] | None:
    """The first call that gave it without being sent it, and the field. Lookups reach no model."""
    # A part that JSON does not escape.
    part = max(
        re.findall(r"[\w@]+" if not str(value).isascii() else r"[\w.@-]+", _text(value)) or [""], key=len
    )
    has_part = f"{database.position_of}(CASE whole WHEN '' THEN text ELSE whole END, ?) > 0"
    search = Search.within(call.scope, call.remembered_since, ("lookup_for = ''",), (has_part, part[:200]))
    for row in search.oldest(database, _MOST_READ):
        if row.status in ("ok", "error") and not _shows(value, parsed(row.arguments)):
            for path, leaf in leaves(as_data(row.value_text)):
                if _shows(value, leaf):
                    return row, path
    return None


def _shows(value: Any, data: Any) -> bool:
    return is_in(value, data) or (len(str(value)) >= _DISTINCT and str(value) in to_text(data))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(abs(int(value)))[-3:]


def _is_same(value: Any, leaf: Any) -> bool:
    return bool(value == leaf or (not isinstance(value, str) and number_in(value) == number_in(leaf)))
