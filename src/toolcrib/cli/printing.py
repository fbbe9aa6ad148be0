"""Output. Text that came from a model or an upstream server cannot steer the terminal."""

from __future__ import annotations

import json
import logging
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from toolcrib.base.text import visible

if TYPE_CHECKING:
    from toolcrib.base.calls import Result


def say(text: str = "", *, err: bool = False) -> None:
    print(visible(text), file=sys.stderr if err else sys.stdout)


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}", err=True)


@contextmanager
def warnings_shown(logger: str = "toolcrib") -> Iterator[None]:
    """For a command whose result would mislead without them, as when ranking goes on though a model fails."""
    log = logging.getLogger(logger)
    log.addHandler(handler := _Say(logging.WARNING))
    try:
        yield
    finally:
        log.removeHandler(handler)


def print_json(data: object) -> None:
    """Records, approvals and the like are printed as REST gives them."""
    from toolcrib.base.shapes import to_data

    print(json.dumps(data, ensure_ascii=False, indent=2, default=to_data))


def compact(data: object) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str, is_whole: bool = False
) -> None:
    """One line a row. Only the last column is ever shortened, and never if it `is_whole`.

    A column that is all None is left out.
    """
    from rich.cells import cell_len, set_cell_size

    if not (rows := list(rows)):
        print(empty)
        return
    kept = [at for at in range(len(headers)) if any(row[at] is not None for row in rows)]
    lines = [[_cell(row[at]) for at in kept] for row in ([header.upper() for header in headers], *rows)]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)][:-1]
    room = max(30, shutil.get_terminal_size((160, 0)).columns - sum(widths))
    for *first, last in lines:
        end = last if is_whole or cell_len(last) <= room else set_cell_size(last, room - 1) + "…"
        print(("".join(map(set_cell_size, first, widths)) + end).rstrip())


def _cell(value: object) -> str:
    return "" if value is None else visible(" ".join(str(value).split()))


def print_result(result: Result, as_json: bool, *, fine: Sequence[str] = ("ok", "running")) -> None:
    """Exits 1 unless the status is one of `fine`."""
    from toolcrib.base.shapes import result_data

    if as_json:
        print_json(result_data(result))
    else:
        for repair in result.repairs:
            say(f"repaired: {repair}", err=True)
        say(result.text if result.status == "ok" else f"{result.status}: {result.text}")
    if result.status not in fine:
        raise typer.Exit(1)
