"""What a restored store takes over from the one that it replaces, so that going back undoes no guard."""

import json
from decimal import Decimal

from toolcrib import reasons
from toolcrib.calls import Status, ended_early
from toolcrib.store import chains, earlier_calls, spending, tickets
from toolcrib.store.database import Session
from toolcrib.store.durable_call import State


def carry_over(old: Session, new: Session, actor: str, *, is_intact: bool) -> None:
    """`is_intact` says that the old log verifies. Otherwise no outcome of it is sealed into the new one."""
    _revocations(old, new)
    if {head.log for head in chains.heads(old)} & {head.log for head in chains.heads(new)}:
        _removals(old, new)  # What another store lacks, such as one just made empty, was never removed.
    for tool, labels, call_id, counter, amount, at in spending.everything(old):
        if not spending.has_counted(new, call_id, counter):
            spending.spend(new, call_id, tool, json.loads(labels), {counter: Decimal(amount)}, at)
    for row in old.query("SELECT subject, conversation, at FROM toolcrib_labels"):
        new.execute(
            "INSERT INTO toolcrib_labels VALUES (?, ?, ?) ON CONFLICT (subject, conversation)"
            " DO UPDATE SET at = excluded.at WHERE excluded.at > toolcrib_labels.at",
            *row,
        )
    for row in old.query("SELECT * FROM toolcrib_earlier_calls"):
        new.execute("INSERT INTO toolcrib_earlier_calls VALUES (?,?,?,?,?,?,?) ON CONFLICT DO NOTHING", *row)
    earlier_calls.outdate_all(new)
    _keyed_calls(old, new, actor, is_intact)


def _revocations(old: Session, new: Session) -> None:
    for id, at in old.query("SELECT id, revoked_at FROM toolcrib_api_keys WHERE revoked_at > 0"):
        new.execute("UPDATE toolcrib_api_keys SET revoked_at = ? WHERE id = ? AND revoked_at = 0", at, id)
    for account in old.mappings("SELECT * FROM toolcrib_accounts"):
        name = account["name"]
        if rows := new.query("SELECT roles, enabled FROM toolcrib_accounts WHERE name = ?", name):
            roles = [role for role in json.loads(rows[0][0]) if role in json.loads(account["roles"])]
            new.execute(  # The password and the contact may have been changed because they were lost.
                "UPDATE toolcrib_accounts SET roles = ?, enabled = ?, password = ?, contact = ?"
                " WHERE name = ?",
                *(json.dumps(roles), min(rows[0][1], account["enabled"])),
                *(account["password"], account["contact"], name),
            )
        elif not account["enabled"]:  # Or single sign-on would make it anew.
            marks = ",".join("?" * len(account))
            new.execute(
                f"INSERT INTO toolcrib_accounts VALUES ({marks}) ON CONFLICT DO NOTHING", *account.values()
            )
    for name, enabled, pinned in old.query("SELECT name, enabled, pinned FROM toolcrib_tools"):
        new.execute("INSERT INTO toolcrib_tools VALUES (?, 1, '', 1) ON CONFLICT DO NOTHING", name)
        if not enabled:
            new.execute("UPDATE toolcrib_tools SET enabled = 0 WHERE name = ?", name)
        if new.query("SELECT 1 FROM toolcrib_versions WHERE tool = ? AND version = ?", name, pinned):
            new.execute("UPDATE toolcrib_tools SET pinned = ? WHERE name = ?", pinned, name)
    # A process that is serving reads only revisions above the last that it saw, so they must not go back.
    [(revision,)] = old.query("SELECT coalesce(max(revision), 0) FROM toolcrib_tools")
    new.execute("UPDATE toolcrib_tools SET revision = revision + ?", revision)


def _removals(old: Session, new: Session) -> None:
    """Sessions, links, second factors and connections that were ended stay so, and the rest are current."""
    for table, key, changing in (
        ("toolcrib_account_tokens", "hash", "expires_at"),
        ("toolcrib_factors", "id", "counter"),
        ("toolcrib_connections", "id", "sealed"),
    ):
        kept: dict[str, object] = dict(old.query(f"SELECT {key}, {changing} FROM {table}"))
        for (id,) in new.query(f"SELECT {key} FROM {table}"):
            if id in kept:
                new.execute(f"UPDATE {table} SET {changing} = ? WHERE {key} = ?", kept[id], id)
            else:
                new.execute(f"DELETE FROM {table} WHERE {key} = ?", id)
    new.execute("DELETE FROM toolcrib_challenges")


def _keyed_calls(old: Session, new: Session, actor: str, is_intact: bool) -> None:
    """An idempotency key answers with its call's record, so that comes too."""
    for key_hash, digest, id in old.query(
        "SELECT key_hash, digest, ticket_id FROM toolcrib_idempotency_keys"
    ):
        new.execute(
            "INSERT INTO toolcrib_idempotency_keys VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            key_hash,
            digest,
            id,
        )
        if new.query("SELECT 1 FROM toolcrib_calls WHERE id = ?", id):
            continue
        for call in tickets.read(old, "t.id = ?", id):
            call.is_forged = False
            if call.state is not State.DONE or not is_intact:
                call.decisions, call.media = call.decisions if is_intact else [], ""
                call.end(*ended_early(reasons.RESTORED(), Status.UNKNOWN, safe=False))
            call.log("restored", actor, reasons.CARRIED_OVER())
            tickets.save(new, call)
