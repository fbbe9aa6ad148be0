"""The console's accounts, with their sessions, one-time links and wrong passwords.

An account is disabled, never deleted: its name is on record, and must not pass to someone else.
"""

import hashlib
import json
import re
import secrets
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Literal

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal, checked_id, identity
from toolcrib.base.errors import NotFoundError, ToolcribError
from toolcrib.base.text import is_hidden
from toolcrib.store import suspension_rows
from toolcrib.store.db.database import Database, Row, Session
from toolcrib.store.identity import connections
from toolcrib.store.log.events import add_event
from toolcrib.store.principals import ACCOUNT_PREFIX, TOKEN_PREFIX

LINK_SECONDS = 24 * 3600
CONFIRMED_SECONDS = 300
Link = Literal["first", "password", "entry"]
"""A one-time link creates the first administrator, sets a password, or signs in."""

_SELECT = "SELECT name, roles, contact, password, enabled, tenant, subject FROM toolcrib_accounts"


class _Certainty(IntEnum):
    """How sure an administrator's way in is."""

    INVITED = 0  # The link may be lost, and soon expires.
    PROVIDER = 1  # It may be down, or take the role away.
    PASSWORD = 2


@dataclass(frozen=True, slots=True)
class Account:
    name: str
    roles: tuple[str, ...] = ()
    contact: str = field(default="", repr=False)
    """An Apprise address. It may hold a gateway's password."""
    password_hash: str = field(default="", repr=False)
    enabled: bool = True
    tenant: str | None = None
    subject: str = ""
    """Who they are at the identity provider, which then decides their roles."""
    session: str = field(default="", repr=False, compare=False)
    """The hash of the session by which it was found, if it was."""

    @property
    def principal(self) -> Principal:
        if self.subject:
            return Principal(TOKEN_PREFIX + self.subject, self.roles, {"subject": self.subject}, self.tenant)
        return Principal(ACCOUNT_PREFIX + self.name, self.roles, tenant=self.tenant)

    @property
    def has_only_sign_on(self) -> bool:
        return bool(self.subject) and not self.password_hash

    @property
    def revision(self) -> str:
        """Changes with what an administrator sees of it. It tells nothing of the contact's address."""
        return _hash(json.dumps([self.roles, self.enabled, bool(self.contact)]))[:16]

    def check_revision(self, seen: str | None) -> None:
        if seen not in (None, self.revision):
            raise ToolcribError(reasons.ACCOUNT_CHANGED())


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Account]:
        return _read(self._database, "TRUE")

    def is_empty(self) -> bool:
        return not self._database.query(f"{_SELECT} LIMIT 1")

    def has_administrator(self) -> bool:
        """One for all tenants. Until there is, a `first` link works."""
        return _has_administrator(self._database)

    def find(self, name: str) -> Account | None:
        return next(iter(_read(self._database, "name = ?", folded(name))), None)

    def get(self, name: str) -> Account:
        return _get(self._database, name)

    def create(
        self, name: str, roles: Iterable[str], *, contact: str = "", tenant: str | None = None, by: str
    ) -> Account:
        """An account with no password yet. Its owner sets one through a `link`."""
        tenant = None if tenant is None else checked_id("A tenant", tenant, 200)
        with self._database.transaction() as session:
            return _create(session, Account(checked_name(name), _roles(roles), contact, tenant=tenant), by)

    def change(
        self,
        name: str,
        *,
        roles: Iterable[str] | None = None,
        contact: str | None = None,
        enabled: bool | None = None,
        revision: str | None = None,
        by: str,
    ) -> Account:
        """Change what is given, if it is still at `revision`. Disabling also ends its sessions and links."""
        with self._database.transaction() as session:
            session.lock("accounts")
            old = _get(session, name)
            old.check_revision(revision)
            if old.subject and roles is not None:
                raise ToolcribError(reasons.MANAGED_BY_PROVIDER())
            new = replace(
                old,
                roles=old.roles if roles is None else _roles(roles),
                contact=old.contact if contact is None else contact,
                enabled=old.enabled if enabled is None else enabled,
            )
            if not _is_administrator(new) and _is_last_way_in(session, old, _certainty(old)):
                raise ToolcribError(reasons.LAST_ADMINISTRATOR())
            return _update(session, old, new, by)

    def set_password(self, name: str, password_hash: str) -> None:
        """Also ends every session and link of the account."""
        with self._database.transaction() as session:
            _set_password(session, _get(session, name), password_hash)

    # Single sign-on

    def sign_on(self, person: Principal, names: Iterable[str]) -> Account:
        """Their account, with their roles of today. A new one takes the first of `names` that is free.

        One that they have from before there were tenants moves into theirs, or it would go on reaching all.
        """
        subject, roles = person.id.removeprefix(TOKEN_PREFIX), _roles(person.roles)
        with self._database.transaction() as session:
            session.lock("accounts")
            theirs = _of_subject(session, subject)
            if old := theirs.get(person.tenant) or theirs.get(None):
                return _update(session, old, replace(old, roles=roles, tenant=person.tenant), person.id)
            name = _free_name(session, names)
            return _create(session, Account(name, roles, tenant=person.tenant, subject=subject), person.id)

    def check_subject(self, name: str, subject: str, roles: Iterable[str] | None) -> None:
        """Raise what `set_subject` would, once the account had been given any new `roles`."""
        old = self.get(name)
        _check_subject(self._database, old if roles is None else replace(old, roles=_roles(roles)), subject)

    def set_subject(self, name: str, subject: str, *, by: str) -> Account:
        """Make a password account that person's for good: one id, however they sign in."""
        with self._database.transaction() as session:
            session.lock("accounts")
            _check_subject(session, old := _get(session, name), subject)
            return _update(session, old, replace(old, subject=subject), by)

    def connected_sources(self, account: Account) -> list[str]:
        return connections.sources_of(self._database, account.principal)

    def confirm(self, account: Account) -> str:
        """A token that stands for the password of someone who has none, for a few minutes."""
        with self._database.transaction(durable=False) as session:
            return _issue(session, "confirmed", account.name, CONFIRMED_SECONDS)

    def is_confirmed(self, account: Account, token: str) -> bool:
        sql = (
            "SELECT 1 FROM toolcrib_account_tokens"
            " WHERE hash = ? AND kind = 'confirmed' AND account = ? AND expires_at > ?"
        )
        return bool(self._database.query(sql, _hash(token), account.name, clock.now()))

    # One-time links

    def link(self, kind: Link, name: str = "", *, by: str = "") -> str:
        """A token that works once, for a day. It replaces the account's earlier one."""
        with self._database.transaction() as session:
            if name:
                if (account := _get(session, name)).subject:  # Whoever had the link would be that person.
                    raise ToolcribError(reasons.MANAGED_BY_PROVIDER())
                session.execute(
                    "DELETE FROM toolcrib_account_tokens WHERE account = ? AND kind = ?", name, kind
                )
                _log(session, "link made", account, by)
            return _issue(session, kind, name, LINK_SECONDS)

    def read_link(self, token: str) -> tuple[Link, str] | None:
        """The kind and the account's name, without using the link up."""
        return _read_link(self._database, token)

    def use_link(self, token: str, *, name: str = "", password_hash: str = "") -> Account | None:
        """Do what a link is for, or return None if it no longer works. `name` is for a `first` link."""
        with self._database.transaction() as session:
            session.lock("accounts")
            if (found := _read_link(session, token)) is None:
                return None
            session.execute("DELETE FROM toolcrib_account_tokens WHERE hash = ?", _hash(token))
            kind, owner = found
            if kind == "first":
                owner = _create(session, Account(checked_name(name), ("admin", "approver")), "").name
            if kind != "entry":
                _set_password(session, _get(session, owner), password_hash)
        return self.get(owner)

    # Sessions

    def open_session(self, account: Account, seconds: float) -> str | None:
        """None if the password has changed, or the account was disabled, since `account` was read."""
        with self._database.transaction(durable=False) as session:
            session.lock("accounts")
            same = f"{_SELECT} WHERE name = ? AND password = ? AND enabled = 1"
            if not session.query(same, account.name, account.password_hash):
                return None
            return _issue(session, "session", account.name, seconds)

    def of_session(self, token: str) -> Account | None:
        rows = self._database.query(
            f"{_SELECT} JOIN toolcrib_account_tokens ON account = name"
            " WHERE hash = ? AND kind = 'session' AND expires_at > ? AND enabled = 1",
            *(_hash(token), clock.now()),
        )
        return replace(_account(self._database, rows[0]), session=_hash(token)) if rows else None

    def close_session(self, token: str) -> None:
        with self._database.transaction() as session:
            session.execute("DELETE FROM toolcrib_account_tokens WHERE hash = ?", _hash(token))

    # Wrong passwords

    def take_try(self, allowances: Mapping[str, int], seconds: float) -> float:
        """Count a try against each subject; or, if one has used up its allowance, say how long to wait.

        A try is counted before its password is checked, so that parallel guesses gain nothing.
        """
        now = clock.now()
        with self._database.transaction(durable=False) as session:
            session.lock("password tries")
            session.execute("DELETE FROM toolcrib_password_tries WHERE expires_at < ?", now)
            spent = "SELECT expires_at FROM toolcrib_password_tries WHERE subject = ? AND tries >= ?"
            ends = [
                end for each, most in allowances.items() for (end,) in session.query(spent, _hash(each), most)
            ]
            for subject in () if ends else allowances:
                session.execute(
                    "INSERT INTO toolcrib_password_tries VALUES (?, 1, ?)"
                    " ON CONFLICT (subject) DO UPDATE SET tries = toolcrib_password_tries.tries + 1",
                    *(_hash(subject), now + seconds),
                )
        return float(max(ends, default=now) - now)

    def return_try(self, subjects: Iterable[str]) -> None:
        """A right password does not count."""
        with self._database.transaction(durable=False) as session:
            session.lock("password tries")
            for subject in subjects:
                session.execute(
                    "UPDATE toolcrib_password_tries SET tries = tries - 1 WHERE subject = ?", _hash(subject)
                )


def folded(name: str) -> str:
    """Names that differ only in case or width are one name."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def checked_name(name: str) -> str:
    if not _is_name(name := folded(name)):
        raise ToolcribError(reasons.BAD_ACCOUNT_NAME())
    return name


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.@+·-]{0,63}", name)) and not any(map(is_hidden, name))


def _free_name(session: Session, wishes: Iterable[str]) -> str:
    """A name is only a label. People choose their own at many providers, so it never finds an account."""
    names = [name for wish in wishes if _is_name(name := folded(wish).replace(" ", "."))]
    free = (name for name in names if not session.query(f"{_SELECT} WHERE name = ?", name))
    return next(free, f"{names[0][:55] if names else 'person'}-{secrets.token_hex(4)}")


def _of_subject(reader: Database | Session, subject: str) -> dict[str | None, Account]:
    """By tenant."""
    return {each.tenant: each for each in _read(reader, "subject = ? AND subject <> ''", subject)}


def _check_subject(reader: Database | Session, account: Account, subject: str) -> None:
    for tenant, other in _of_subject(reader, checked_id("A subject", subject, 255)).items():
        if account.tenant is None or tenant in (None, account.tenant):
            raise ToolcribError(f"That subject has the account {other.name} already.")
    if account.subject:
        raise ToolcribError(f"{account.name} has a subject already, and it cannot be changed.")
    if _is_last_way_in(reader, account, _Certainty.PASSWORD):
        raise ToolcribError(
            f"The provider could take the role admin from {account.name}, and nobody would be left to manage "
            "accounts. First run `toolcrib accounts create NAME --role admin`, and set that one's password."
        )


def _roles(roles: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({role.strip() for role in roles} - {""}))


def _is_administrator(account: Account) -> bool:
    return account.enabled and "admin" in account.roles


def _administrators(reader: Database | Session) -> list[Account]:
    return list(filter(_is_administrator, _read(reader, "roles LIKE ?", '%"admin"%')))


def _has_administrator(reader: Database | Session) -> bool:
    return any(each.tenant is None for each in _administrators(reader))


def _certainty(account: Account) -> _Certainty:
    if account.subject:
        return _Certainty.PROVIDER
    return _Certainty.PASSWORD if account.password_hash else _Certainty.INVITED


def _is_last_way_in(reader: Database | Session, account: Account, needed: _Certainty) -> bool:
    """Whether it is an administrator, and no other who reaches as far has the `needed` certainty."""
    if account.tenant:  # A tenant need not be ready for the provider's outage.
        needed = min(needed, _Certainty.PROVIDER)
    return _is_administrator(account) and not any(
        other.name != account.name and other.tenant in (None, account.tenant) and _certainty(other) >= needed
        for other in _administrators(reader)
    )


def _create(session: Session, account: Account, by: str) -> Account:
    contact = session.database.cipher.hide(account.contact)
    if not session.execute(
        "INSERT INTO toolcrib_accounts VALUES (?, ?, ?, '', 1, ?, ?) ON CONFLICT DO NOTHING",
        *(account.name, json.dumps(account.roles), contact, account.tenant or "", account.subject),
    ):
        raise ToolcribError(reasons.ACCOUNT_EXISTS(name=account.name))
    _end_first_links(session, account)
    _log(session, "account created", account, by, ", ".join(account.roles))
    return account


def _update(session: Session, old: Account, new: Account, by: str) -> Account:
    """Store the difference, with its events and all that follows from it."""
    if new == old:
        return new
    session.execute(
        "UPDATE toolcrib_accounts SET roles = ?, contact = ?, enabled = ?, tenant = ?, subject = ?"
        " WHERE name = ?",
        *(json.dumps(new.roles), session.database.cipher.hide(new.contact), int(new.enabled)),
        *(new.tenant or "", new.subject, new.name),
    )
    _end_first_links(session, new)
    if new.roles != old.roles:
        _log(session, "roles changed", new, by, ", ".join(new.roles))
    if new.contact != old.contact:
        _log(session, "contact changed", new, by)
        # The old address may be a lost phone.
        session.lock("challenges")
        session.execute(
            "DELETE FROM toolcrib_challenges WHERE person = ? AND kind = 'code'", new.principal.id
        )
    if new.enabled != old.enabled:
        _log(session, "account enabled" if new.enabled else "account disabled", new, by)
        _sign_out(session, new.name)
    if new.subject != old.subject:
        _log(session, "subject set", new, by, new.principal.id)
        sql = "UPDATE toolcrib_factors SET person = ? WHERE person = ?"
        session.execute(sql, new.principal.id, old.principal.id)
    if new.tenant != old.tenant:
        _log(session, "tenant set", new, by, new.tenant)
    if identity(new.principal) != identity(old.principal):
        suspension_rows.extend(session, old.principal, new.principal, by)
        _sign_out(session, new.name)
        for source in connections.remove_all(session, old.principal):  # Nobody could see or use them now.
            connections.add_connection_event(session, "disconnected", source, old.principal, by)
    return new


def _end_first_links(session: Session, account: Account) -> None:
    """For good, or one would work again when the provider takes this administrator's role away."""
    if _is_administrator(account) and account.tenant is None:
        session.execute("DELETE FROM toolcrib_account_tokens WHERE kind = 'first'")


def _set_password(session: Session, account: Account, password_hash: str) -> None:
    session.lock("accounts")
    session.execute("UPDATE toolcrib_accounts SET password = ? WHERE name = ?", password_hash, account.name)
    _sign_out(session, account.name)
    _log(session, "password set", account, account.principal.id)


def _sign_out(session: Session, name: str) -> None:
    session.execute("DELETE FROM toolcrib_account_tokens WHERE account = ?", name)


def _issue(session: Session, kind: str, name: str, seconds: float) -> str:
    token, now = secrets.token_urlsafe(32), clock.now()
    session.execute("DELETE FROM toolcrib_account_tokens WHERE expires_at < ?", now)
    session.execute(
        "INSERT INTO toolcrib_account_tokens VALUES (?, ?, ?, ?)", _hash(token), kind, name, now + seconds
    )
    return token


def _read_link(reader: Database | Session, token: str) -> tuple[Link, str] | None:
    rows = reader.query(
        "SELECT kind, account FROM toolcrib_account_tokens"
        " WHERE hash = ? AND kind IN ('first', 'password', 'entry') AND expires_at > ?",
        *(_hash(token), clock.now()),
    )
    return next(
        ((kind, name) for kind, name in rows if kind != "first" or not _has_administrator(reader)), None
    )


def _log(session: Session, kind: str, account: Account, by: str, value: str | None = None) -> None:
    detail = account.name if value is None else f"{account.name}: {value}"
    add_event(session, kind, actor=by, detail=detail, tenant=account.tenant)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _read(reader: Database | Session, where: str, *values: object) -> list[Account]:
    database = reader.database if isinstance(reader, Session) else reader
    return [
        _account(database, row) for row in reader.query(f"{_SELECT} WHERE {where} ORDER BY name", *values)
    ]


def _get(reader: Database | Session, name: str) -> Account:
    for account in _read(reader, "name = ?", folded(name)):
        return account
    raise NotFoundError(f"There is no account {name!r}.")


def _account(database: Database, row: Row) -> Account:
    name, roles, contact, password, enabled, tenant, subject = row
    contact = database.cipher.reveal(contact)
    return Account(name, tuple(json.loads(roles)), contact, password, bool(enabled), tenant or None, subject)
