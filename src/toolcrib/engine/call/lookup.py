"""A call that the policy makes for itself. It takes the usual way, with a plan that has no guards."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from toolcrib.base.decimals import Path, decimal_paths, with_decimals
from toolcrib.base.parts import Relayed, read
from toolcrib.base.serialization import load_json, members_of, to_text
from toolcrib.engine.call.results import Noted
from toolcrib.policy.stored_values import as_data, shown_paths
from toolcrib.store.log.records import CallRow

_SCRUBBED = ("arguments", "repairs", "text", "whole", "detail", "context")


@dataclass(slots=True, eq=False, repr=False)
class ForPolicy:
    call_id: str
    """Of the call that is being judged."""
    scrubs: Sequence[Callable[[str], str]]
    """For what that call and its earlier lookups keep off the record, which this one's arguments may hold."""
    is_inner: bool = False
    """A lookup's handler has made it, and gets its result as from any call."""
    value: Any = None
    """The result as JSON data, before any mask."""
    decimals: Sequence[Path] = ()
    row: CallRow | None = None
    arguments: Mapping[str, Any] | None = None
    """As the handler got them."""

    def take(self, value: Any) -> Any:
        """Keep what the handler returned, and give what is to go on record."""
        if self.is_inner:
            return value
        value = value.value if type(value) is Noted else value
        value = read(value.parts).value if type(value) is Relayed else value
        if isinstance(value, str):
            self.value = as_data(value)
        else:
            self.decimals = list(decimal_paths(value, members_of))
            self.value = with_decimals(load_json(to_text(value)), self.decimals)
        return self.value

    def recorded(self, row: CallRow) -> CallRow:
        for scrub in self.scrubs:
            texts = {name: scrub(text) for name in _SCRUBBED if (text := getattr(row, name))}
            row = row._replace(reason="", **texts)  # type: ignore[arg-type]
        if paths := shown_paths(self.decimals, row.value_text):
            row = row._replace(context=json.dumps(json.loads(row.context or "{}") | {"decimals": paths}))
        self.row = row
        return row
