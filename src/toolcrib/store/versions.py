"""Each tool's history, and what operators have pinned, disabled or accepted."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import DefinitionError
from toolcrib.store.db.database import Database, Row, Session
from toolcrib.store.log.events import add_event
from toolcrib.tools.definitions.definition import Definition
from toolcrib.tools.definitions.options import Options
from toolcrib.tools.definitions.tool import ToolVersion

Hold = Callable[[ToolVersion, ToolVersion], bool]
"""Given the last accepted version and a new one: whether the new one must wait for review."""

_HISTORY = (
    "SELECT version, fingerprint, description, parameters, risk, created_at, details, held"
    " FROM toolcrib_versions WHERE tool = ? ORDER BY position"
)
_NOTE_HANDLER = "INSERT INTO toolcrib_handlers VALUES (?) ON CONFLICT DO NOTHING"


class Setting(NamedTuple):
    enabled: bool = True
    pinned: str = ""
    held: frozenset[str] = frozenset()


class Versions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def number(self, tools: Sequence[ToolVersion], hold: Hold | None) -> None:
        """Give each tool its version, adding new ones to the history: all of them, or none."""
        with self._database.transaction(durable=False) as session:
            session.lock("versions")
            for tool in tools:
                _number(session, tool, hold)
                if tool.spec.handler:
                    session.execute(_NOTE_HANDLER, tool.name)

    def note_handler(self, name: str) -> None:
        with self._database.transaction(durable=False) as session:
            session.execute(_NOTE_HANDLER, name)

    def has_handler(self, name: str) -> bool:
        """Whether any process has given it one, in any version."""
        return bool(self._database.query("SELECT 1 FROM toolcrib_handlers WHERE tool = ?", name))

    def history(self, name: str) -> list[ToolVersion]:
        """Every stored version, oldest first, without handlers."""
        return [_tool(name, row) for row in self._database.query(_HISTORY, name)]

    def change(self, name: str, kind: str, actor: str, version: str = "", *, is_bare: bool = False) -> None:
        """Record an operator's `enable`, `disable`, `rollback`, `unpin`, `accept` or `close breaker`.

        To accept a tool that `is_bare` is to say that no process has a handler for it any more.
        """
        with self._database.transaction() as session:
            session.lock("versions")  # So that revisions commit in order.
            session.execute("INSERT INTO toolcrib_tools VALUES (?, 1, '', 0) ON CONFLICT DO NOTHING", name)
            if kind == "accept":
                session.execute(
                    "UPDATE toolcrib_versions SET held = 0 WHERE tool = ? AND version = ?", name, version
                )
                if is_bare:
                    session.execute("DELETE FROM toolcrib_handlers WHERE tool = ?", name)
            elif kind in ("enable", "disable"):
                session.execute(
                    "UPDATE toolcrib_tools SET enabled = ? WHERE name = ?", int(kind == "enable"), name
                )
            elif kind in ("rollback", "unpin"):
                session.execute("UPDATE toolcrib_tools SET pinned = ? WHERE name = ?", version, name)
            session.execute(
                "UPDATE toolcrib_tools SET revision = (SELECT max(revision) + 1 FROM toolcrib_tools)"
                " WHERE name = ?",
                name,
            )
            add_event(
                session, kind, tool=name, actor=actor, detail=version and reasons.VERSION(version=version)
            )

    def settings(self, after: int) -> tuple[dict[str, Setting], int]:
        """The settings that changed after a revision, and the latest revision."""
        with self._database.session() as session:
            rows = session.query(
                "SELECT name, enabled, pinned, revision FROM toolcrib_tools WHERE revision > ?", after
            )
            held = "SELECT version FROM toolcrib_versions WHERE held = 1 AND tool = ?"
            found = {
                name: Setting(bool(enabled), pinned, frozenset(v for (v,) in session.query(held, name)))
                for name, enabled, pinned, _ in rows
            }
        return found, max((row[3] for row in rows), default=after)


def carry_over(old: Session, new: Session) -> None:
    for (name,) in old.query("SELECT tool FROM toolcrib_handlers"):
        new.execute(_NOTE_HANDLER, name)


def _number(session: Session, tool: ToolVersion, hold: Hold | None) -> None:
    definition, label = tool.spec.definition, tool.spec.options.version
    rows = session.query(_HISTORY, tool.name)
    # Going back to an earlier definition is going back to its version, so that a pin on it still holds.
    same = [row for row in rows if (row[0] == label if label else row[1] == definition.fingerprint)]
    details = _dump_details(definition)
    same = [row for row in same if not (details and row[-2]) or row[-2] == details]
    accepted = [row for row in rows if not row[-1]]
    if hold and same and same[-1] in accepted[:-1] and hold(_tool(tool.name, accepted[-1]), tool):
        # But an upstream that goes back, perhaps to a lower risk, is reviewed again, unless an operator led.
        pin = "SELECT 1 FROM toolcrib_tools WHERE name = ? AND pinned = ?"
        same = same[-1:] if session.query(pin, tool.name, same[-1][0]) else []
    if same:
        version, fingerprint, *_, created_at, known, held = same[-1]
        if fingerprint != definition.fingerprint:
            raise DefinitionError(
                f"Tool {tool.name!r}: version {label!r} already stands for another description or other "
                "parameters. Give this one a new label, or none."
            )
        if details and not known:  # Like the definition itself, they are trusted when they are first seen.
            sql = "UPDATE toolcrib_versions SET details = ? WHERE tool = ? AND version = ?"
            session.execute(sql, details, tool.name, version)
        tool.version, tool.created_at, tool.state.held = version, created_at, bool(held)
        return
    numbers = [int(row[0]) for row in rows if row[0].isdecimal()]
    tool.version = label or str(max([len(rows), *numbers]) + 1)
    tool.state.held = bool(hold and accepted and hold(_tool(tool.name, accepted[-1]), tool))
    session.execute(
        "INSERT INTO toolcrib_versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(tool.name, tool.version, len(rows), definition.fingerprint, definition.description),
        *(json.dumps(definition.parameters), tool.risk.value, tool.created_at, int(tool.state.held)),
        details,
    )
    if tool.state.held:
        add_event(session, "held", tool=tool.name, detail=reasons.VERSION(version=tool.version))


def _dump_details(definition: Definition) -> str:
    details = definition.reviewed_details
    return "" if details is None else json.dumps(details, sort_keys=True)


def _tool(name: str, row: Row) -> ToolVersion:
    version, fingerprint, description, parameters, risk, created_at, details, held = row
    definition = Definition(
        name, description, json.loads(parameters), fingerprint, details=json.loads(details or "null")
    )
    tool = ToolVersion(definition, None, Options(version=version, risk=RiskLevel(risk)))
    tool.created_at, tool.state.held = created_at, bool(held)
    return tool
