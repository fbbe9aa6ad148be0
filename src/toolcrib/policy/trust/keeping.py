"""What a user's message or a tool's result adds to what its conversation trusts."""

from collections.abc import Container, Iterator, Sequence
from decimal import Decimal
from hashlib import sha256
from typing import Any

from toolcrib.base import clock
from toolcrib.base.serialization import dump_json
from toolcrib.policy.cel.values import MASKED_VALUE
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.stored_values import as_data, without_masks
from toolcrib.policy.trust.echoes import Echoes
from toolcrib.policy.trust.words import APART, is_one_value, leaves, number_in, words
from toolcrib.store.history import transcripts
from toolcrib.store.history.trusted import INDEXED, UNINDEXED, USER, Row
from toolcrib.tools.definitions.tool import ToolVersion

MOST_CHARS = 2_000_000
"""Of one message, or of one result's trusted fields. More gives no trust at all."""
_MOST_ARGUMENT_CHARS = 20_000
"""The same for a call's arguments, through which each of its values is sought."""
_INDEXED_CHARS, _INDEXED_WORDS, _INDEXED_VALUES = 300_000, 12_000, 50_000
"""Of one text, of a message, and of a result. Beyond them, indexing would keep the caller waiting."""


def name_of(value: Any) -> str:
    """Of a text or a number, in the index. It is a digest, since a word may turn out to be a secret."""
    return f"={_digest(value)}" if isinstance(value, str) else f"#{_digest(str(number_in(value)))}"


def source_of(tool: ToolVersion) -> str:
    """Trust ends if its owner changes their mind about the fields."""
    return f"{tool.name} {_digest(repr(sorted(tool.spec.options.trusted_fields)))[:8]}"


def of_message(key: str, text: str) -> list[Row]:
    return _rows(Row(key, "", USER, clock.now()), [text], (), ()) if len(text) <= MOST_CHARS else []


def of_result(call: ProposedCall, text: str) -> list[Row]:
    """`text` is the result as it is on record."""
    data, paths = as_data(text), call.tool.spec.options.trusted_fields
    values = list(dict.fromkeys(e for path in paths for _, e in leaves(list(_at(data, path.split("."))))))
    text, arguments = dump_json(values), dump_json(call.masked())
    if len(text) > MOST_CHARS or len(dump_json(call.arguments)) > _MOST_ARGUMENT_CHARS:
        return []
    values = [each for each in without_masks(values, text, call.coverage.masks) if each is not MASKED_VALUE]
    row = Row(transcripts.key_of(call.scope), "", source_of(call.tool), clock.now(), arguments)
    return _rows(row, list(map(str, values)), values, Echoes(dict(call.arguments)))


def _rows(row: Row, texts: Sequence[str], fields: Sequence[Any], echoes: Container[Any]) -> list[Row]:
    """Each of `fields` is trusted as it is, whatever it is made of."""
    is_short = max(map(len, texts), default=0) <= _INDEXED_CHARS
    values = {*fields, *words(APART.join(texts))} if is_short else set()
    kind = (
        INDEXED if is_short and len(values) <= (_INDEXED_VALUES if fields else _INDEXED_WORDS) else UNINDEXED
    )
    names = set()
    for value in values if kind == INDEXED else ():
        if value not in echoes:
            names.add(name_of(str(value)))
            names.update([name_of(Decimal(number))] if (number := number_in(value)) else ())
    rows = [Row(row.conversation, name, row.source, row.at) for name in names]
    if text := APART.join(e for e in texts if kind == UNINDEXED or row.source == USER or not is_one_value(e)):
        rows.append(row._replace(name=kind + _digest(row.arguments + text), text=text))
    return rows


def _at(data: Any, path: Sequence[str]) -> Iterator[Any]:
    """It passes through lists, but never into a text, where anyone could have written JSON."""
    if not path or path == ["*"]:
        yield data
    elif isinstance(data, list):
        for each in data:
            yield from _at(each, path)
    elif isinstance(data, dict):
        for key in data if path[0] == "*" else data.keys() & path[:1]:
            yield from _at(data[key], path[1:])


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
