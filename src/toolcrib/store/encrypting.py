"""Encrypting what a store holds already: once it has a key, and when that key changes."""

from collections import Counter

from toolcrib.store.calls import ticket_rows
from toolcrib.store.db.database import Database
from toolcrib.store.db.encryption import MARK, is_encrypted
from toolcrib.store.identity import connections

_COLUMNS = (  # The table, its key, the column, and the rows in which that holds a secret.
    ("toolcrib_factors", "id", "material", "kind = 'authenticator'"),
    ("toolcrib_accounts", "name", "contact", "contact <> ''"),
    ("toolcrib_runs", "id", "state", "ended = 0"),
)


def encrypt_clear(database: Database) -> None:
    """What was stored before there was a key."""
    if _encrypt(database, f"NOT LIKE '{MARK}%'"):
        database.purge()


def rekey(database: Database) -> tuple[int, int]:
    """Encrypt every secret under the first key. Gives how many were, and how many no key decrypts."""
    database.cipher.require_key()
    counts = _encrypt(database, "<> ''") + connections.rekey(database)
    database.purge()
    return counts[True], counts[False]


def _encrypt(database: Database, test: str) -> Counter[bool]:
    """The values that pass this SQL test, counted by whether they could be read."""
    cipher, counts = database.cipher, Counter[bool]()
    for table, key, column, secret in _COLUMNS:
        for id, stored in database.query(
            f"SELECT {key}, {column} FROM {table} WHERE {secret} AND {column} {test}"
        ):
            counts[not is_encrypted(value := cipher.reveal(stored))] += 1
            with database.transaction() as session:
                sql = f"UPDATE {table} SET {column} = ? WHERE {key} = ? AND {column} = ?"
                session.execute(sql, cipher.hide(value), id, stored)
    waiting = f"{ticket_rows.OPEN} AND t.has_secrets = 1 AND t.payload {test}"
    for (id,) in database.query(f"SELECT t.id FROM toolcrib_tickets t WHERE {waiting}"):
        with database.transaction() as session:
            session.lock(id)
            for found in ticket_rows.select(session, f"t.id = ? {database.for_update}", id):
                if not (call := found.call(database)).is_forged:
                    counts[not call.is_locked] += 1
                    ticket_rows.save(session, call, found, encrypt_anew=True)
    return counts
