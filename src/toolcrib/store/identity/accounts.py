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
from typing import Literal

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal, checked_id
from toolcrib.base.errors import NotFoundError, ToolcribError
from toolcrib.base.text import is_hidden
from toolcrib.store.db.database import Database, Row, Session
from toolcrib.store.log.events import add_event
from toolcrib.store.principals import ACCOUNT_PREFIX, TOKEN_PREFIX

LINK_SECONDS = 24 * 3600
CONFIRMED_SECONDS = 300
Link = Literal["first", "password", "entry"]
"""A one-time link creates the first administrator, sets a password, or signs in."""

_SELECT = "SELECT name, roles, contact, password, enabled, tenant, subject FROM toolcrib_accounts"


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
        return [_account(self._database, row) for row in self._database.query(f"{_SELECT} ORDER BY name")]

    def is_empty(self) -> bool:
        return not self._database.query(f"{_SELECT} LIMIT 1")

    def find(self, name: str) -> Account | None:
        rows = self._database.query(f"{_SELECT} WHERE name = ?", folded(name))
        return _account(self._database, rows[0]) if rows else None

    def get(self, name: str) -> Account:
        if (account := self.find(name)) is None:
            raise NotFoundError(f"There is no account {name!r}.")
        return account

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
            accounts = (_account(self._database, row) for row in session.query(_SELECT))
            everyone = {account.name: account for account in accounts}
            if (old := everyone.pop(folded(name), None)) is None:
                raise NotFoundError(f"There is no account {name!r}.")
            old.check_revision(revision)
            if old.subject and roles is not None:
                raise ToolcribError(reasons.MANAGED_BY_PROVIDER())
            new = replace(
                old,
                roles=old.roles if roles is None else _roles(roles),
                contact=old.contact if contact is None else contact,
                enabled=old.enabled if enabled is None else enabled,
            )
            if not _manages(new) and _is_last_administrator(old, everyone.values()):
                raise ToolcribError(reasons.LAST_ADMINISTRATOR())
            session.execute(
                "UPDATE toolcrib_accounts SET roles = ?, contact = ?, enabled = ? WHERE name = ?",
                *(json.dumps(new.roles), self._database.cipher.hide(new.contact), int(new.enabled), new.name),
            )
            if new.roles != old.roles:
                _log(session, "roles changed", f"{new.name}: {', '.join(new.roles)}", by)
            if new.contact != old.contact:
                _log(session, "contact changed", new.name, by)
                # The old address may be a lost phone.
                session.lock("challenges")
                session.execute(
                    "DELETE FROM toolcrib_challenges WHERE person = ? AND kind = 'code'", new.principal.id
                )
            if new.enabled != old.enabled:
                _log(session, "account enabled" if new.enabled else "account disabled", new.name, by)
                _sign_out(session, new.name)
        return new

    def set_password(self, name: str, password_hash: str) -> None:
        """Also ends every session and link of the account."""
        with self._database.transaction() as session:
            _set_password(session, name, password_hash)

    # Single sign-on

    def sign_on(self, person: Principal, names: Iterable[str]) -> Account:
        """Their account, with their roles of today. A new one takes the first of `names` that is free."""
        subject, roles = person.id.removeprefix(TOKEN_PREFIX), _roles(person.roles)
        with self._database.transaction() as session:
            session.lock("accounts")
            if (account := _of_subject(session, subject, person.tenant)) is None:
                name = _free_name(session, names)
                return _create(
                    session, Account(name, roles, tenant=person.tenant, subject=subject), person.id
                )
            if roles != account.roles:
                sql = "UPDATE toolcrib_accounts SET roles = ? WHERE name = ?"
                session.execute(sql, json.dumps(roles), account.name)
                _log(session, "roles changed", f"{account.name}: {', '.join(roles)}", person.id)
        return replace(account, roles=roles)

    def set_subject(self, name: str, subject: str, *, by: str) -> Account:
        """Make a password account that person's for good: one id, however they sign in."""
        old = self.get(name)
        new = replace(old, subject=checked_id("A subject", subject, 255))
        with self._database.transaction() as session:
            session.lock("accounts")
            if other := _of_subject(session, subject, old.tenant):
                raise ToolcribError(f"That subject has the account {other.name} already.")
            sql = "UPDATE toolcrib_accounts SET subject = ? WHERE name = ? AND subject = ''"
            if not session.execute(sql, subject, old.name):
                raise ToolcribError(f"{old.name} has a subject already, and it cannot be changed.")
            sql = "UPDATE toolcrib_factors SET person = ? WHERE person = ?"
            session.execute(sql, new.principal.id, old.principal.id)
            _sign_out(session, old.name)
            _log(session, "subject set", f"{old.name}: {new.principal.id}", by)
        return new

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
            if session.query(f"{_SELECT} WHERE name = ? AND subject <> ''", name):
                raise ToolcribError(
                    reasons.MANAGED_BY_PROVIDER()
                )  # Whoever had the link would be that person.
            if name:
                session.execute(
                    "DELETE FROM toolcrib_account_tokens WHERE account = ? AND kind = ?", name, kind
                )
                _log(session, "link made", name, by)
            return _issue(session, kind, name, LINK_SECONDS)

    def read_link(self, token: str) -> tuple[Link, str] | None:
        """The kind and the account's name, without using the link up."""
        with self._database.session() as session:
            return _read_link(session, token)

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
                _set_password(session, owner, password_hash)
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


def _of_subject(session: Session, subject: str, tenant: str | None) -> Account | None:
    sql = f"{_SELECT} WHERE subject = ? AND tenant = ? AND subject <> ''"
    rows = session.query(sql, subject, tenant or "")
    return _account(session.database, rows[0]) if rows else None


def _roles(roles: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({role.strip() for role in roles} - {""}))


def _manages(account: Account) -> bool:
    return account.enabled and "admin" in account.roles and account.tenant is None


def _is_last_administrator(account: Account, others: Iterable[Account]) -> bool:
    """An invitation is no stand-in for someone who can sign in: its link may be lost, and soon expires."""
    return _manages(account) and not any(
        _manages(other) and (other.password_hash or not account.password_hash) for other in others
    )


def _create(session: Session, account: Account, by: str) -> Account:
    contact = session.database.cipher.hide(account.contact)
    if not session.execute(
        "INSERT INTO toolcrib_accounts VALUES (?, ?, ?, '', 1, ?, ?) ON CONFLICT DO NOTHING",
        *(account.name, json.dumps(account.roles), contact, account.tenant or "", account.subject),
    ):
        raise ToolcribError(reasons.ACCOUNT_EXISTS(name=account.name))
    session.execute("DELETE FROM toolcrib_account_tokens WHERE kind = 'first'")
    _log(session, "account created", f"{account.name}: {', '.join(account.roles)}", by)
    return account


def _set_password(session: Session, name: str, password_hash: str) -> None:
    session.lock("accounts")
    session.execute("UPDATE toolcrib_accounts SET password = ? WHERE name = ?", password_hash, name)
    _sign_out(session, name)
    _log(session, "password set", name, ACCOUNT_PREFIX + name)


def _sign_out(session: Session, name: str) -> None:
    session.execute("DELETE FROM toolcrib_account_tokens WHERE account = ?", name)


def _issue(session: Session, kind: str, name: str, seconds: float) -> str:
    token, now = secrets.token_urlsafe(32), clock.now()
    session.execute("DELETE FROM toolcrib_account_tokens WHERE expires_at < ?", now)
    session.execute(
        "INSERT INTO toolcrib_account_tokens VALUES (?, ?, ?, ?)", _hash(token), kind, name, now + seconds
    )
    return token


def _read_link(session: Session, token: str) -> tuple[Link, str] | None:
    rows = session.query(
        "SELECT kind, account FROM toolcrib_account_tokens"
        " WHERE hash = ? AND kind IN ('first', 'password', 'entry') AND expires_at > ?"
        " AND (kind <> 'first' OR NOT EXISTS (SELECT 1 FROM toolcrib_accounts))",
        *(_hash(token), clock.now()),
    )
    return (rows[0][0], rows[0][1]) if rows else None


def _log(session: Session, kind: str, detail: str, by: str) -> None:
    add_event(session, kind, tool="", actor=by, detail=detail)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _account(database: Database, row: Row) -> Account:
    name, roles, contact, password, enabled, tenant, subject = row
    contact = database.cipher.reveal(contact)
    return Account(name, tuple(json.loads(roles)), contact, password, bool(enabled), tenant or None, subject)
