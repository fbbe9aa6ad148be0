"""The audit log as JSON Lines or CSV."""

import json
from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

from toolcrib.base.errors import ToolcribError
from toolcrib.base.shapes import to_data
from toolcrib.store.db.database import Database
from toolcrib.store.log.events import decisions_on
from toolcrib.store.log.records import Record

Page = Callable[[str | None, int], list[Record]]
"""Gives at most so many records from before an id, newest first."""


def export_lines(database: Database, page: Page, format: str) -> Iterator[str]:
    if format not in ("jsonl", "csv"):
        raise ToolcribError(f"The audit log exports as 'jsonl' or 'csv', not {format!r}.")
    if format == "csv":
        # Without the byte order mark, Excel reads Chinese as rubbish.
        yield "\ufeff" + ",".join(field.name for field in fields(Record)) + ",decisions\r\n"
    for data in _with_decisions(database, page):
        if format == "csv":
            yield ",".join(map(_cell, data.values())) + "\r\n"
        else:
            yield json.dumps(data, ensure_ascii=False) + "\n"


def _with_decisions(database: Database, page: Page) -> Iterator[dict[str, Any]]:
    before = None
    while records := page(before, 1000):
        decisions = decisions_on(database, [record.id for record in records])
        for record in records:
            yield to_data(record) | {"decisions": decisions.get(record.id, [])}
        before = records[-1].id


def _cell(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run a cell that starts so as a formula, in a Chinese locale in full width too.
    if text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@＝＋－＠")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'
