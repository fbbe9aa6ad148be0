"""What selection has learnt: a bounded list of lessons for each tenant and tool."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import NamedTuple

from toolcrib.base.calls import Principal, identity
from toolcrib.store.db.database import Database, Reader, Session
from toolcrib.store.principals import was_erased

_MOST_LESSONS = 50


class Lesson(NamedTuple):
    """One task that a tool served."""

    caller: str
    """See `name_of`. Empty for what `learn` was given."""
    terms: list[str]
    companions: list[str]
    """The other tools that served it."""


def merged(old: Iterable[Lesson], new: Iterable[Lesson]) -> list[Lesson]:
    """A repeat replaces its first. The caller who has the most makes room, so none can push out the rest."""
    kept: dict[tuple[str, ...], Lesson] = {}
    for lesson in (*old, *new):
        kept.pop(key := (lesson.caller, *lesson.terms), None)
        kept[key] = lesson
        if len(kept) > _MOST_LESSONS:
            [(largest, _)] = Counter(key[0] for key in kept).most_common(1)
            del kept[next(key for key in kept if key[0] == largest)]
    return list(kept.values())


class Lessons:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self,
        tenant: str | None,
        by_tool: Mapping[str, list[Lesson]],
        began: Iterable[tuple[Principal, str]] = (),
    ) -> None:
        """All or none. Adding the same again changes nothing, so it is safe to retry.

        `began` has the caller and the id of each task. Nothing is learnt from one who has been erased since.
        """
        with self._database.transaction(durable=False) as session:
            revision = _next_revision(session)
            erased = {name_of(caller) for caller, id in began if was_erased(session, caller, id)}
            for tool, given in by_tool.items():
                new = [each for each in given if each.caller not in erased]
                key = (tenant or "", tool)
                rows = session.query(
                    "SELECT lessons FROM toolcrib_lessons WHERE tenant = ? AND tool = ?", *key
                )
                session.execute(
                    "INSERT INTO toolcrib_lessons VALUES (?, ?, ?, ?) ON CONFLICT (tenant, tool)"
                    " DO UPDATE SET revision = excluded.revision, lessons = excluded.lessons",
                    *key,
                    revision,
                    json.dumps(merged(_parsed(rows[0][0]) if rows else (), new), ensure_ascii=False),
                )

    def forget(self, tenant: str | None) -> None:
        """One tenant's, or with None everyone's. The emptied rows stay, to tell the other replicas."""
        where, values = ("", ()) if tenant is None else (" WHERE tenant = ?", (tenant,))
        with self._database.transaction() as session:
            revision = _next_revision(session)
            session.execute(
                f"UPDATE toolcrib_lessons SET lessons = '[]', revision = ?{where}", revision, *values
            )
        self._database.purge()

    def revision(self) -> int:
        return _revision(self._database)

    def changed(self, tenant: str | None, since: int) -> Iterator[tuple[str, list[Lesson]]]:
        """Each tool whose lessons have changed after that revision, with all of them."""
        rows = self._database.query(
            "SELECT tool, lessons FROM toolcrib_lessons WHERE tenant = ? AND revision > ? ORDER BY tool",
            tenant or "",
            since,
        )
        return ((tool, _parsed(text)) for tool, text in rows)


def name_of(caller: Principal) -> str:
    return sha256(identity(caller).encode()).hexdigest()[:12]


def erase(session: Session, caller: Principal) -> None:
    name, revision, tenant = name_of(caller), _next_revision(session), caller.tenant or ""
    sql = "SELECT tool, lessons FROM toolcrib_lessons WHERE tenant = ? AND lessons LIKE ?"
    for tool, text in session.query(sql, tenant, f"%{name}%"):
        others = json.dumps([each for each in _parsed(text) if each.caller != name], ensure_ascii=False)
        sql = "UPDATE toolcrib_lessons SET lessons = ?, revision = ? WHERE tenant = ? AND tool = ?"
        session.execute(sql, others, revision, tenant, tool)


def _revision(reader: Reader) -> int:
    return int(reader.query("SELECT max(revision) FROM toolcrib_lessons")[0][0] or 0)


def _next_revision(session: Session) -> int:
    session.lock("lessons")  # Revisions must commit in order, or a reader would skip one.
    return _revision(session) + 1


def _parsed(text: str) -> list[Lesson]:
    return [Lesson(*lesson) for lesson in json.loads(text)]
