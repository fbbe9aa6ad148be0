"""What a restored store takes over from the one that it replaces, so that going back undoes no guard."""

import json

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Status, ended_early
from toolcrib.store import policies, suspension_rows, versions
from toolcrib.store.calls import ticket_rows
from toolcrib.store.calls.ticket import State
from toolcrib.store.db.database import Session
from toolcrib.store.db.encryption import is_encrypted
from toolcrib.store.history import conversations, labels, spending, transcripts
from toolcrib.store.log import chains
from toolcrib.store.log.call_rows import read_row, save_row
from toolcrib.store.log.events import add_event
from toolcrib.store.principals import ACCOUNT_PREFIX, TOKEN_PREFIX


def carry_over(old: Session, new: Session, actor: str, *, is_intact: bool) -> None:
    """`is_intact` says that the old log verifies. Otherwise no outcome of it is sealed into the new one."""
    is_later = _follows(old, new)  # Before any event is added.
    _keys(old, new, actor)
    _identities(old, new, actor)
    _tools(old, new, actor)
    suspension_rows.carry_over(old, new, actor, is_later=is_later)
    transcripts.carry_over(old, new, is_later=is_later)
    if is_later:
        _accounts(old, new, actor, is_intact)
        _removals(old, new)
    else:
        new.execute("DELETE FROM toolcrib_account_tokens")
    new.execute("DELETE FROM toolcrib_challenges")
    for history in (spending, labels, conversations, policies, versions):
        history.carry_over(old, new)
    _keyed_calls(old, new, actor, is_intact)
    # What they relied on stays undecided until they are settled.
    for id in conversations.undecided_calls(old):
        if not read_row(new, id) and (row := read_row(old, id)):
            unknown = ended_early(reasons.RESTORED(), Status.UNKNOWN, safe=False)
            save_row(new, row.with_outcome(*unknown)._replace(runner=""))


def _follows(old: Session, new: Session) -> bool:
    """Whether the replaced store once held all that the backup does, so that what it lacks was removed.

    Not so if it is another store, or was itself restored from an earlier backup.
    """
    if {head.log for head in chains.heads(old)}.isdisjoint(head.log for head in chains.heads(new)):
        return False
    events = "SELECT at, kind FROM toolcrib_events WHERE call_id = '' AND "
    latest = new.query(f"{events} kind <> 'restored' ORDER BY number DESC LIMIT 1")
    is_known = all(old.query(f"{events} at = ? AND kind = ?", *event) for event in latest)
    return is_known or not old.query(f"{events} kind = 'restored' LIMIT 1")


def _keys(old: Session, new: Session, actor: str) -> None:
    for id, at in old.query("SELECT id, revoked_at FROM toolcrib_api_keys WHERE revoked_at > 0"):
        sql = "UPDATE toolcrib_api_keys SET revoked_at = ? WHERE id = ? AND revoked_at = 0"
        for name, tenant in new.query(f"{sql} RETURNING name, tenant", at, id):
            add_event(new, "key_revoked", actor=actor, detail=name, tenant=tenant)


def _identities(old: Session, new: Session, actor: str) -> None:
    joined = "SELECT name, subject, tenant FROM toolcrib_accounts WHERE subject <> ''"
    for name, subject, tenant in old.query(joined):
        person = Principal(TOKEN_PREFIX + subject, tenant=tenant or None)
        # Or single sign-on would make them a second account.
        sql = "UPDATE toolcrib_accounts SET subject = ? WHERE name = ? AND subject = '' RETURNING tenant"
        for (within,) in new.query(sql, subject, name):
            was = Principal(ACCOUNT_PREFIX + name, tenant=within or None)
            new.execute("UPDATE toolcrib_factors SET person = ? WHERE person = ?", person.id, was.id)
            add_event(new, "subject set", actor=actor, detail=f"{name}: {person.id}", tenant=tenant)
            suspension_rows.extend(new, was, person, actor)
        sql = "UPDATE toolcrib_accounts SET tenant = ? WHERE name = ? AND subject = ? AND tenant = ''"
        if tenant and new.execute(sql, tenant, name, subject):  # Or it would reach all tenants again.
            add_event(new, "tenant set", actor=actor, detail=f"{name}: {tenant}", tenant=tenant)
            suspension_rows.extend(new, Principal(person.id), person, actor)
    for account in old.mappings("SELECT * FROM toolcrib_accounts WHERE enabled = 0"):
        add = f"INSERT INTO toolcrib_accounts VALUES ({','.join('?' * len(account))}) ON CONFLICT DO NOTHING"
        disable = "UPDATE toolcrib_accounts SET enabled = 0 WHERE name = ? AND enabled = 1"
        if new.execute(add, *account.values()) or new.execute(disable, account["name"]):
            add_event(new, "account disabled", actor=actor, detail=account["name"], tenant=account["tenant"])


def _tools(old: Session, new: Session, actor: str) -> None:
    for name, enabled, pinned in old.query("SELECT name, enabled, pinned FROM toolcrib_tools"):
        new.execute("INSERT INTO toolcrib_tools VALUES (?, 1, '', 1) ON CONFLICT DO NOTHING", name)
        sql = "UPDATE toolcrib_tools SET enabled = 0 WHERE name = ? AND enabled = 1"
        if not enabled and new.execute(sql, name):
            add_event(new, "disable", tool=name, actor=actor)
        is_known = new.query("SELECT 1 FROM toolcrib_versions WHERE tool = ? AND version = ?", name, pinned)
        sql = "UPDATE toolcrib_tools SET pinned = ? WHERE name = ? AND pinned <> ?"
        if (is_known or not pinned) and new.execute(sql, pinned, name, pinned):
            detail = pinned and reasons.VERSION(version=pinned)
            add_event(new, "rollback" if pinned else "unpin", tool=name, actor=actor, detail=detail)
    # A process that is serving reads only revisions above the last that it saw, so they must not go back.
    [(revision,)] = old.query("SELECT coalesce(max(revision), 0) FROM toolcrib_tools")
    new.execute("UPDATE toolcrib_tools SET revision = revision + ?", revision)


def _accounts(old: Session, new: Session, actor: str, is_intact: bool) -> None:
    """A password or contact may have been changed because it was lost, or by an intruder.

    So the new one is kept if the log shows the change or writing it took the key, and otherwise neither is.
    """
    events = "SELECT at, kind, detail FROM toolcrib_events WHERE call_id = ''"
    changes = {event[1:] for event in set(old.query(events)) - set(new.query(events))} if is_intact else set()
    now = {account["name"]: account for account in old.mappings("SELECT * FROM toolcrib_accounts")}
    for then in new.mappings("SELECT * FROM toolcrib_accounts"):
        latest = now.get(name := then["name"], then)
        roles = [role for role in json.loads(then["roles"]) if role in json.loads(latest["roles"])]
        if roles != json.loads(then["roles"]):
            new.execute("UPDATE toolcrib_accounts SET roles = ? WHERE name = ?", json.dumps(roles), name)
            detail = f"{name}: {', '.join(roles)}"
            add_event(new, "roles changed", actor=actor, detail=detail, tenant=then["tenant"])
        for column, kind in (("password", "password set"), ("contact", "contact changed")):
            if latest[column] != then[column]:
                value = latest[column] if (kind, name) in changes or is_encrypted(latest[column]) else ""
                new.execute(f"UPDATE toolcrib_accounts SET {column} = ? WHERE name = ?", value, name)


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
        for call in ticket_rows.read(old, "t.id = ?", id):
            call.is_forged = False
            if call.state is not State.DONE or not is_intact:
                call.decisions, call.media = call.decisions if is_intact else [], ""
                call.end(*ended_early(reasons.RESTORED(), Status.UNKNOWN, safe=False))
            call.log("restored", actor, reasons.CARRIED_OVER())
            ticket_rows.save(new, call)
