"""Where a value stands in a call's arguments, and where it first appeared in its conversation."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from toolcrib.policy.cel.links import MOST_CHARS, links
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.stored_values import as_data
from toolcrib.policy.trust.words import is_whole, leaves, number_in
from toolcrib.store.db.database import Database
from toolcrib.store.log.records import CallRow, parsed
from toolcrib.store.log.searching import Search

_DISTINCT = 8
"""A value of this length stands beside no sign by chance."""
_MOST_READ = 50
"""Of the results that may have a value."""


class Place(NamedTuple):
    argument: str
    path: str
    form: Literal["value", "key", "link", "part"]


class Places:
    """In one call's arguments."""

    def __init__(self, arguments: Mapping[str, Any], found: Mapping[str, list[str]] | None = None) -> None:
        """`found` has the links of any texts that have been read already."""
        self._found = found or {}
        self._leaves = [(name, *leaf) for name, each in arguments.items() for leaf in leaves(each, name)]

    def of(self, value: Any) -> list[Place]:
        """Where it stands by itself; or else as a link; or else within a text, in any letter case."""
        return (
            [
                Place(name, path.removesuffix("."), "key" if path.endswith(".") else "value")
                for name, path, leaf in self._leaves
                if _is_same(value, leaf)
            ]
            or [Place(name, path, "link") for name, path, found in self._links if value in found]
            or [
                Place(name, path, "part")
                for name, path, e in self._leaves
                if str(value).lower() in str(e).lower()
            ]
        )

    @cached_property
    def _links(self) -> list[tuple[str, str, set[str]]]:
        if sum(len(str(leaf)) for *_, leaf in self._leaves) > MOST_CHARS:
            return []
        found = self._found
        return [
            (name, path, set(found[e] if e in found else links(str(e)))) for name, path, e in self._leaves
        ]


def origin_of(database: Database, call: ProposedCall, value: Any) -> tuple[CallRow, str] | None:
    """The first call that gave it without being sent it, and the field. Lookups reach no model."""
    text = value if isinstance(value, str) else str(abs(int(value)))[-3:]
    result, position = "CASE whole WHEN '' THEN text ELSE whole END", database.position_of
    escaped = json.dumps(text[:200])[1:-1].lower()  # As some writer of JSON may have it.
    forms = {escaped, escaped.replace("/", "\\/")}
    tests = " OR ".join(
        [f"{position}({result}, ?) > 0", *[f"{position}(lower({result}), ?) > 0"] * len(forms)]
    )
    search = Search.within(
        call.scope, call.remembered_since, (f"lookup_for = '' AND ({tests})", text[:200], *forms)
    )
    for row in search.oldest(database, _MOST_READ):
        field = _field_with(value, as_data(row.value_text)) if row.status in ("ok", "error") else None
        if field is not None and _field_with(value, parsed(row.arguments)) is None:
            return row, field
    return None


def _field_with(value: Any, data: Any) -> str | None:
    """Looser than trust, since a model reads an address whatever signs stand round it."""
    text = str(value).lower()
    for path, leaf in leaves(data):
        is_near = len(text) >= _DISTINCT and text in (around := str(leaf).lower())
        is_apart = is_near and re.search(rf"(?<![a-z0-9]){re.escape(text)}(?![a-z0-9])", around)
        if is_apart or _is_same(value, leaf) or is_whole(value, str(leaf)):
            return path.removesuffix(".")
    return None


def _is_same(value: Any, leaf: Any) -> bool:
    return bool(value == leaf or (not isinstance(value, str) and number_in(value) == number_in(leaf)))
