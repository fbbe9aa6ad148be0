"""The hash chains that seal the log.

A transaction that changes sealed rows adds one link, which lists the entries that came and went. It takes
any chain that no other transaction holds, so writers do not wait for each other. Only a chain's head is
signed. That vouches for all its links, and so changing the key rewrites nothing else.
"""

import base64
import json
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jiter

from toolcrib.base import clock, reasons
from toolcrib.base.errors import StoreError, ToolcribError
from toolcrib.store.db.database import Database, Reader, Session
from toolcrib.store.db.signing import Signer, is_keyed
from toolcrib.store.log.seals import hash_of

PRUNING = 0
"""The chain for what pruning deletes, and for what it keeps from the links that it drops."""
CHAINS = range(17)
_UNSEALED = "chain = 1"
"""The one that a store in memory uses."""


class Head(NamedTuple):
    """The columns of `toolcrib_chains`."""

    chain: int
    log: str
    pruned: int
    base_hash: str
    number: int
    hash: str
    signature: str = ""

    def text(self) -> str:
        return f"head {self[:-1]!a}"

    def is_signed_by(self, signer: Signer) -> bool:
        return signer.has_signed(self.text(), self.signature)


class Link(NamedTuple):
    """The columns of `toolcrib_seals`."""

    chain: int
    number: int
    at: float
    added: str
    removed: str
    hash: str = ""

    def hash_after(self, previous: str) -> str:
        return hash_of(
            f"{previous} {self.chain} {self.number} {self.at!r}\n{self.added}\n{self.removed}".encode()
        )


_HEADS = f"SELECT {', '.join(Head._fields)} FROM toolcrib_chains"
_ADVANCE = (
    "UPDATE toolcrib_chains SET number = ?, hash = ?, signature = ? WHERE chain ="
    f" (SELECT chain FROM toolcrib_chains WHERE {' = ? AND '.join(Head._fields)} = ? {{}})"
)
_ADD_LINK = "INSERT INTO toolcrib_seals VALUES (?,?,?,?,?,?)"
_ADD_NOTE = (
    f"INSERT INTO toolcrib_seals SELECT chain, number, ?, ?, '[]', '' FROM toolcrib_chains WHERE {_UNSEALED}"
)


def heads(reader: Reader, lock: str = "") -> list[Head]:
    return list(map(Head._make, reader.query(f"{_HEADS} ORDER BY chain {lock}")))


def links(reader: Reader, head: Head, last: int = 2**62) -> Iterator[Link]:
    sql = (
        f"SELECT {', '.join(Link._fields)} FROM toolcrib_seals WHERE chain = ? AND number > ? AND number <= ?"
    )
    after, size = head.pruned, 2  # Few at first, since one may list thousands of rows.
    while after != last and (
        page := reader.query(f"{sql} ORDER BY number LIMIT {size}", head.chain, after, last)
    ):
        yield from map(Link._make, page)
        after, size = page[-1][1], min(size * 2, 100)


def create(session: Session, key: bytes) -> None:
    signer = session.database.signer = Signer(os.urandom(8).hex(), key)
    session.database.seal = _seal if session.database.shared else _note
    for chain in CHAINS:
        head = Head(chain, signer.log, 0, "", 0, "")
        session.execute(
            "INSERT INTO toolcrib_chains VALUES (?,?,?,?,?,?,?)", *head[:-1], signer.sign(head.text())
        )


def unlock(database: Database, key: bytes) -> None:
    """Raises unless the log is sealed with this key, or like it with none.

    Opening never sets the key, since an intruder could make a forged log look like one that never had any.
    """
    if database.shared:  # Nothing outside this process can reach a store in memory, so it is not sealed.
        found = heads(database)
        database.signer = _signer_of(database, found, key)
        database.seal = _seal


def _signer_of(database: Database, found: Sequence[Head], key: bytes) -> Signer:
    for head in found:
        if head.is_signed_by(signer := Signer(head.log, key)):
            return signer
    if any(is_keyed(head.signature) for head in found):
        raise StoreError((reasons.WRONG_AUDIT_KEY if key else reasons.AUDIT_KEY_NEEDED)(store=database.name))
    raise StoreError(reasons.AUDIT_KEY_NOT_SET(store=database.name) if key else reasons.LOG_CHANGED())


def _seal(session: Session) -> None:
    database, now = session.database, clock.now()
    if (head := database.signer.head) and _extend_own(session, head, now):
        return
    for lock in (database.skip_locked, database.for_update):
        after = PRUNING
        while rows := session.query(f"{_HEADS} WHERE chain > ? ORDER BY chain LIMIT 1 {lock}", after):
            # A head that was changed by hand is left as it is, for `verify` to find.
            if (head := Head._make(rows[0])).is_signed_by(database.signer):
                new = extend(session, head, now, session.added, session.removed)
                database.signer.head = save_head(session, new)
                return
            after = head.chain
    # A restore may have brought another log with the same key, which the next transaction can use.
    database.signer = _signer_of(database, heads(session), database.signer.key)
    raise database.failure("its audit log has been replaced")


def _note(session: Session) -> None:
    """In memory nothing is sealed, and a link only tells the feed which rows were written."""
    session.execute(f"UPDATE toolcrib_chains SET number = number + 1 WHERE {_UNSEALED}")
    session.execute(_ADD_NOTE, clock.now(), _listed(session.added))


def forget(session: Session, before: float) -> None:
    """In memory: tell the feed that calls were deleted, and drop the links from before then."""
    update, links = "UPDATE toolcrib_chains SET", f"FROM toolcrib_seals WHERE {_UNSEALED}"
    session.execute(f"{update} number = number + 1, pruned = number + 1 WHERE chain = {PRUNING}")
    last = f"coalesce((SELECT number - 1 {links} AND at >= ? ORDER BY number LIMIT 1), number)"
    [(pruned,)] = session.query(f"{update} pruned = {last} WHERE {_UNSEALED} RETURNING pruned", before)
    session.execute(f"DELETE {links} AND number <= ?", pruned)


def _extend_own(session: Session, head: Head, now: float) -> bool:
    """Without reading or checking its head, unless another process has extended or restored the log since."""
    signer, link = session.database.signer, _link(head, now, session.added, session.removed)
    new = Head(*head[:4], link.number, link.hash)
    new = Head(*new[:-1], signer.sign(new.text()))
    if session.execute(_ADVANCE.format(session.database.skip_locked), *new[4:], *head):
        session.execute(_ADD_LINK, *link)
        signer.head = new
        return True
    return False


def seal_pruning(session: Session, head: Head, at: float) -> None:
    """Seal a transaction in the pruning chain, whose `head` it holds. `at` is the age of what it deleted."""
    if session.database.shared:
        save_head(session, extend(session, head, at, session.added, session.removed))
    else:
        forget(session, 0)
    session.added, session.removed = [], []


def hold(session: Session, chain: int) -> Head:
    """One chain's head, locked until the transaction ends. Raises if it was changed by hand."""
    database = session.database
    for head in map(Head._make, session.query(f"{_HEADS} WHERE chain = ? {database.for_update}", chain)):
        if not database.shared or head.is_signed_by(database.signer):
            return head
    raise StoreError(reasons.LOG_CHANGED())


def extend(session: Session, head: Head, at: float, added: Sequence[str], removed: Sequence[str]) -> Head:
    """Add a link. The head that is returned has yet to be saved."""
    session.execute(_ADD_LINK, *(link := _link(head, at, added, removed)))
    return Head(*head[:4], link.number, link.hash)


def _link(head: Head, at: float, added: Sequence[str], removed: Sequence[str]) -> Link:
    link = Link(head.chain, head.number + 1, float(at), _listed(added), _listed(removed))
    return Link(*link[:-1], link.hash_after(head.hash))


def save_head(session: Session, head: Head) -> Head:
    head = head._replace(signature=session.database.signer.sign(head.text()))
    session.execute(
        "UPDATE toolcrib_chains SET pruned = ?, base_hash = ?, number = ?, hash = ?, signature = ?"
        " WHERE chain = ?",
        *(*head[2:], head.chain),
    )
    return head


class Checkpoint(NamedTuple):
    log: str
    ends: dict[int, tuple[int, str]]
    """The number and hash of the last link, for each chain that has one."""

    @classmethod
    def of(cls, database: Database) -> "Checkpoint":
        if not database.shared:
            return cls(database.signer.log, {})
        found = heads(database)
        if [head.chain for head in found if head.is_signed_by(database.signer)] != list(CHAINS):
            raise StoreError(reasons.LOG_CHANGED())
        return cls(
            database.signer.log, {head.chain: (head.number, head.hash) for head in found if head.number}
        )

    def __str__(self) -> str:
        ends = [(chain, *end) for chain, end in self.ends.items()]
        data = json.dumps([self.log, ends], separators=(",", ":")).encode()
        return f"toolcrib1.{base64.urlsafe_b64encode(data).decode().rstrip('=')}.{hash_of(data)[:8]}"

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        """The last part is a checksum, so that a slip in copying is not taken for a changed log."""
        try:
            log, ends = json.loads(base64.urlsafe_b64decode(text.strip().split(".")[1] + "=="))
            found = cls(log, {int(chain): (int(number), digest) for chain, number, digest in ends})
            if str(found) == text.strip():
                return found
        except (ValueError, TypeError, IndexError, AttributeError):
            pass
        raise ToolcribError(reasons.NOT_A_CHECKPOINT())


def _listed(entries: Sequence[str]) -> str:
    return jiter.to_json(entries).decode() if entries else "[]"
