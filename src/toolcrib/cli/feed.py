"""`toolcrib audit follow`: the feed as JSON Lines, and keeping its place in a file."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from toolcrib.base.errors import StoreError, ToolcribError
from toolcrib.cli.printing import say

if TYPE_CHECKING:
    from toolcrib.api.registry import ToolRegistry

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 2


def print_changes(
    registry: ToolRegistry, after: str | None, file: Path | None, tenant: str | None, *, once: bool
) -> None:
    """The cursor is saved after its lines are written, so a kill repeats some and loses none."""
    from toolcrib.base.shapes import to_data
    from toolcrib.base.text import read_text

    saved = read_text(file).strip() if file and file.exists() else None
    cursor = after or saved
    while True:
        try:
            page = registry.audit.changes(cursor, tenant=tenant)
        except StoreError as error:
            if once:
                raise
            say(f"{error} Trying again.", err=True)
            time.sleep(_RETRY_SECONDS)
            continue
        for change in page:
            # A line at a time, so that a kill leaves no half of one.
            sys.stdout.write(json.dumps(to_data(change), ensure_ascii=False) + "\n")
            sys.stdout.flush()
        cursor = page.cursor
        if file and cursor != saved:
            _save(file, saved := cursor)
        if not page.has_more:
            if once:
                return
            time.sleep(_POLL_SECONDS)


def _save(file: Path, cursor: str) -> None:
    try:
        (draft := file.with_name(f".{file.name}.new")).write_text(f"{cursor}\n", encoding="utf-8")
        draft.replace(file)
    except OSError as error:
        raise ToolcribError(f"Cannot write {file}: {error.strerror}.") from error
