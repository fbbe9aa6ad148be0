"""What quotas count: for each counter and tool, a running total, and each call's part in it.

Nothing here knows of entries, so that changing one resets nothing. Whoever writes holds `lock`.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from decimal import Context, Decimal
from functools import reduce
from itertools import chain
from typing import NamedTuple

from toolcrib.store.db.database import Reader, Session

EXACT = Context(prec=300)
"""Enough for any sum of the amounts that are let in."""
_MOST_READ = 1000
_MICRO = 1_000_000

Counts = Callable[[str, Collection[str]], bool]
"""Whether the calls of a tool, given its name and labels, count."""


class Spender(NamedTuple):
    """A counter, and columns of the last call that added to it."""

    counter: str
    principal: str
    tenant: str
    conversation: str
    owner: str
    arguments: str
    resolved_masked: str | None


def lock(session: Session) -> None:
    session.lock("quotas")


def spent(reader: Reader, counter: str, counts: Counts, since: float) -> dict[str, Decimal]:
    """By tool, after `since`. With 0, of all time."""
    rows = reader.query(
        "SELECT tool, labels, total, (SELECT total_before FROM toolcrib_spending s"
        " WHERE s.counter = c.counter AND s.tool = c.tool AND s.at > ? ORDER BY s.at LIMIT 1)"
        " FROM toolcrib_counters c WHERE counter = ?",
        *(round(since * _MICRO), counter),
    )
    return {
        tool: EXACT.subtract(Decimal(total), Decimal(before or total) if since else Decimal(0))
        for tool, labels, total, before in rows
        if counts(tool, json.loads(labels))
    }


def total(amounts: Collection[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, Decimal(0))


def oldest(
    reader: Reader, counter: str, tools: Collection[str], since: float
) -> Iterator[tuple[float, Decimal]]:
    """The first spendings after `since`, with their times."""
    sql = "SELECT at, amount FROM toolcrib_spending WHERE counter = ? AND tool = ? AND at > ?"
    sql += " ORDER BY at LIMIT ?"
    rows = (reader.query(sql, counter, tool, round(since * _MICRO), _MOST_READ) for tool in tools)
    return ((at / _MICRO, Decimal(amount)) for at, amount in sorted(chain(*rows))[:_MOST_READ])


def tools(reader: Reader) -> list[tuple[str, list[str]]]:
    """Those that have ever spent, with their labels."""
    rows = reader.query("SELECT DISTINCT tool, labels FROM toolcrib_counters")
    return [(tool, json.loads(labels)) for tool, labels in rows]


def latest(reader: Reader, tools: Sequence[str], since: float) -> list[Spender]:
    """Of the counters that these tools added to last, newest first. One whose call was pruned is left out."""
    counters = (
        f"SELECT counter, tool, at FROM toolcrib_counters WHERE tool IN ({','.join('?' * len(tools))})"
        f" AND at > ? ORDER BY at DESC LIMIT {_MOST_READ}"
    )
    spent = "SELECT call_id FROM toolcrib_spending WHERE counter = k.counter AND tool = k.tool"
    rows = reader.query(
        "SELECT k.counter, c.principal, c.tenant, c.conversation, c.owner, c.arguments, t.resolved_masked"
        f" FROM ({counters}) AS k JOIN toolcrib_calls c ON c.id = ({spent} ORDER BY at DESC LIMIT 1)"
        " LEFT JOIN toolcrib_tickets t ON t.id = c.id ORDER BY k.at DESC",
        *(*tools, round(since * _MICRO)),
    )
    return list(map(Spender._make, rows))


def everything(reader: Reader) -> list[tuple[str, str, str, str, str, float]]:
    """Each spending's tool, the tool's labels, and its call, counter, amount and time, oldest first."""
    rows = reader.query(
        "SELECT tool, labels, call_id, counter, amount, s.at FROM toolcrib_spending s"
        " JOIN toolcrib_counters USING (counter, tool) ORDER BY s.at"
    )
    return [
        (tool, labels, id, counter, amount, at / _MICRO) for tool, labels, id, counter, amount, at in rows
    ]


def has_counted(reader: Reader, call_id: str, counter: str) -> bool:
    rows = reader.query("SELECT counter FROM toolcrib_spending WHERE call_id = ?", call_id)
    return (counter,) in rows


def has_spent(reader: Reader, call_id: str) -> bool:
    return bool(reader.query("SELECT 1 FROM toolcrib_spending WHERE call_id = ? LIMIT 1", call_id))


def spend(
    session: Session,
    call_id: str,
    tool: str,
    labels: Sequence[str],
    amounts: Mapping[str, Decimal],
    now: float,
) -> None:
    """`amounts` is by counter."""
    marks = ",".join("?" * len(amounts))
    sql = f"SELECT counter, total, at FROM toolcrib_counters WHERE tool = ? AND counter IN ({marks})"
    known = {counter: (so_far, at) for counter, so_far, at in session.query(sql, tool, *amounts)}
    totals: list[object] = []
    parts: list[object] = []
    for counter, amount in amounts.items():
        before, last = known.get(counter, ("0", 0))
        at = max(round(now * _MICRO), last + 1)  # In order, whatever the machines' clocks say.
        totals += counter, tool, json.dumps(labels), str(EXACT.add(Decimal(before), amount)), at
        parts += counter, tool, at, call_id, str(amount), before
    session.execute(
        f"INSERT INTO toolcrib_counters VALUES {','.join(['(?,?,?,?,?)'] * len(amounts))}"
        " ON CONFLICT (counter, tool) DO UPDATE"
        " SET labels = excluded.labels, total = excluded.total, at = excluded.at",
        *totals,
    )
    session.execute(
        f"INSERT INTO toolcrib_spending VALUES {','.join(['(?,?,?,?,?,?)'] * len(amounts))}", *parts
    )


def give_back(session: Session, call_id: str) -> None:
    """As if the call had spent nothing. The totals of those that came after it are rewritten."""
    if not has_spent(session, call_id):
        return
    lock(session)
    sql = "DELETE FROM toolcrib_spending WHERE call_id = ? RETURNING counter, tool, at, amount"
    for counter, tool, at, amount in session.query(sql, call_id):
        where = "WHERE counter = ? AND tool = ?"
        for (so_far,) in session.query(f"SELECT total FROM toolcrib_counters {where}", counter, tool):
            session.execute(
                f"UPDATE toolcrib_counters SET total = ? {where}", _less(so_far, amount), counter, tool
            )
        sql = f"SELECT at, total_before FROM toolcrib_spending {where} AND at > ?"
        for later, before in session.query(sql, counter, tool, at):
            session.execute(
                f"UPDATE toolcrib_spending SET total_before = ? {where} AND at = ?",
                *(_less(before, amount), counter, tool, later),
            )


def _less(first: str, second: str) -> str:
    return str(EXACT.subtract(Decimal(first), Decimal(second)))
