"""What the tools ask of a database."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from toolcrib.base.errors import ToolError
from toolcrib.base.text import did_you_mean

CELL_CHARS = 2000
OWN_PREFIX = "toolcrib_"
"""Of the store's tables, which may share the database. No option lets them be read."""


@dataclass(frozen=True)
class Bounds:
    tables: list[str] | None
    max_rows: int
    timeout_seconds: float

    def too_slow(self) -> ToolError:
        return ToolError(
            f"The query was stopped at the time limit of {self.timeout_seconds:g} s. "
            "Filter on an indexed column, or join fewer rows."
        )


class Column(NamedTuple):
    name: str
    type: str
    nullable: bool
    primary_key: bool
    references: str | None
    comment: str | None


class Rows(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]
    """One more than `max_rows` if there are more. Likewise, long text is one character over `CELL_CHARS`."""
    note: str = ""


class Backend(Protocol):
    title: str

    def tables(self) -> dict[str, str]:
        """The tables that may be read, in order: from name to "table" or "view"."""

    def columns(self, table: str) -> list[Column]: ...

    def run(self, sql: str) -> Rows: ...


def not_allowed(name: str, allowed: Collection[str]) -> ToolError:
    hint = did_you_mean(name, allowed) or " See list_tables."
    return ToolError(f"{name!r} is not among the tables that may be read.{hint}", status="denied")


def shows_beyond(name: str) -> ToolError:
    return ToolError(f"A plan would show what lies behind {name!r}. Leave out EXPLAIN.", status="denied")


def reaches_store() -> ToolError:
    return ToolError("The query could reach toolcrib's own tables, which cannot be read.", status="denied")
