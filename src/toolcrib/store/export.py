"""The audit log as JSON Lines or CSV."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import islice
from typing import Any

from toolcrib.base.errors import ToolcribError
from toolcrib.base.shapes import to_data
from toolcrib.store.audit_log import AuditLog, Filters
from toolcrib.store.db.database import Database
from toolcrib.store.log.events import decisions_on
from toolcrib.store.log.records import Record


def export_lines(log: AuditLog, format: str, filters: Filters) -> Iterator[str]:
    def records() -> Iterator[Record]:
        before = None
        while page := log.query(filters, before, 1000):
            yield from page
            before = page[-1].id

    return record_lines(log.database, records(), format)


def record_lines(database: Database, records: Iterable[Record], format: str) -> Iterator[str]:
    if format not in ("jsonl", "csv"):
        raise ToolcribError(f"The audit log exports as 'jsonl' or 'csv', not {format!r}.")
    if format == "csv":
        # Without the byte order mark, Excel reads Chinese as rubbish.
        yield "\ufeff" + ",".join(field.name for field in fields(Record)) + ",decisions\r\n"
    for data in _with_decisions(database, iter(records)):
        if format == "csv":
            yield ",".join(map(_cell, data.values())) + "\r\n"
        else:
            yield json.dumps(data, ensure_ascii=False) + "\n"


def _with_decisions(database: Database, records: Iterator[Record]) -> Iterator[dict[str, Any]]:
    while page := list(islice(records, 500)):
        decisions = decisions_on(database, [record.id for record in page])
        for record in page:
            yield to_data(record) | {"decisions": decisions.get(record.id, [])}


def _cell(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run a cell that starts so as a formula, in a Chinese locale in full width too.
    if text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@＝＋－＠")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'
