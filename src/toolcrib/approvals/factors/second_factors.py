"""Enrolling second factors, and approving with them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from toolcrib.approvals.access import Via, objection
from toolcrib.approvals.approval import Approval
from toolcrib.approvals.factors import codes, passkeys
from toolcrib.approvals.factors.errors import FactorError
from toolcrib.approvals.notifications.channels import Channel
from toolcrib.approvals.notifications.wording import code_message
from toolcrib.approvals.service import ApprovalService, DecisionError
from toolcrib.base import reasons
from toolcrib.base.errors import NotFoundError, NotReachedError, StoreError, log
from toolcrib.store.db.database import Database
from toolcrib.store.db.encryption import is_encrypted
from toolcrib.store.identity.accounts import Account, Accounts
from toolcrib.store.identity.factors import Challenges, Factor, Factors, Kind

SETTINGS = "settings"
"""In place of an approval's id: the proof is for `unlock`."""
_SECONDS = 300
_MOST_FACTORS = 10
_ALLOWANCES = {"tries": ((5, 900), (20, 86400)), "sends": ((10, 900), (100, 86400))}
"""How many in how many seconds. They belong to the person, so a new challenge or approval adds none."""


class SecondFactors:
    """Every method blocks.

    To approve, offer the person their `kinds`. Call `send_code` first for a code, `ask_passkey` first for a
    passkey, and nothing for an authenticator. Then call `approve`.

    To enrol, call `begin_authenticator` and `add_authenticator`, or `begin_passkey` and `add_passkey`.
    A code needs no enrolling: it goes to the account's contact. While `is_locked`, first take a proof
    as for an approval, with `SETTINGS` as its id and `unlock` in place of `approve`.

    `url` is the console's address as the browser has it. Only its origin matters, and only to passkeys.
    A refusal is a `FactorError`; a plain `ApprovalError` means that they cannot approve this call at all.
    """

    def __init__(self, database: Database, approvals: ApprovalService) -> None:
        self._approvals = approvals
        self._accounts = Accounts(database)
        self._factors = Factors(database)
        self._challenges = Challenges(database)

    def enrolled(self, account: Account) -> list[Factor]:
        """Their authenticators and passkeys. Show `.kind`, `.name` and `.created_at`; remove by `.id`."""
        return self._factors.of(account.principal.id)

    def kinds(self, account: Account) -> list[Kind]:
        """The proofs that this person can give, strongest first."""
        has = {factor.kind: True for factor in self.enrolled(account)} | {"code": bool(account.contact)}
        return [kind for kind in ("passkey", "authenticator", "code") if has.get(kind)]

    # Proving

    def send_code(self, account: Account, id: str, *, language: str = "en") -> None:
        """Send a code that is good for this approval only, in "en" or "zh". It replaces an earlier one."""
        tool = self._tool(account, id)
        if not account.contact:
            raise FactorError(reasons.NO_CONTACT())
        self._count(account, "sends")
        code, stored = codes.new_code()
        self._challenges.put(account.principal.id, "code", id, stored, _SECONDS)
        try:
            Channel(account.contact).send(code_message(language, code, tool, id, _SECONDS // 60))
        except (ValueError, NotReachedError) as error:
            log.error("No code could be sent to %s: %s", account.name, error)
            raise FactorError(reasons.CODE_NOT_SENT()) from error

    def ask_passkey(self, account: Account, id: str, *, url: str) -> dict[str, Any]:
        """Options for `navigator.credentials.get`, as `parseRequestOptionsFromJSON` takes them."""
        self._tool(account, id)
        options = passkeys.request_options(url, self._of_kind(account, "passkey"))
        self._challenges.put(account.principal.id, "passkey", id, options["challenge"], _SECONDS)
        return options

    def approve(
        self,
        account: Account,
        id: str,
        kind: str,
        proof: str,
        *,
        url: str = "",
        reason: str = "",
        arguments: dict[str, Any] | None = None,
        revision: int | None = None,
    ) -> Approval:
        """Approve with a proof: the digits as typed, or for a passkey `JSON.stringify(credential)`."""
        self._tool(account, id)
        self._check(account, id, kind, proof, url)
        by = account.principal
        return self._approvals.decide(
            id,
            by,
            Via.CONSOLE,
            approved=True,
            reason=reason,
            second_factor=kind,
            arguments=arguments,
            revision=revision,
        )

    # Enrolling

    def is_locked(self, account: Account) -> bool:
        """Whether they must `unlock` before they change their own factors, or their own contact.

        Otherwise whoever stole the password could enrol a factor of their own.
        """
        is_open = self._challenges.get(account.principal.id, "open", _enrolling(account))
        return bool(self.kinds(account)) and not is_open

    def unlock(self, account: Account, kind: str, proof: str, *, url: str = "") -> None:
        """Allow changes for five minutes, in this session."""
        self._check(account, SETTINGS, kind, proof, url)
        self._open(account)

    def begin_authenticator(self, account: Account) -> codes.Setup:
        """The `.secret` and `.uri` to show. They stay the same if the page is shown again."""
        self._may_add(account)
        person = account.principal.id
        secret = self._challenges.get(person, "authenticator", _enrolling(account)) or codes.new_secret()
        self._challenges.put(person, "authenticator", _enrolling(account), secret, 2 * _SECONDS)
        return codes.setup_of(secret, account.name)

    def add_authenticator(self, account: Account, code: str, *, name: str = "") -> Factor:
        """Finish with a code from the app. That uses the code up: an approval needs the next one."""
        self._may_add(account)
        with self._answering(account, "authenticator", _enrolling(account)) as secret:
            if (step := codes.time_step(secret, code)) is None:
                raise FactorError(reasons.FACTOR_WRONG())
        return self._add(account, Factor(secrets.token_hex(8), "authenticator", name[:80], secret, step))

    def begin_passkey(self, account: Account, *, url: str) -> dict[str, Any]:
        """Options for `navigator.credentials.create`, as `parseCreationOptionsFromJSON` takes them."""
        self._may_add(account)
        options = passkeys.creation_options(url, account, self._of_kind(account, "passkey"))
        self._challenges.put(
            account.principal.id, "passkey", _enrolling(account), options["challenge"], _SECONDS
        )
        return options

    def add_passkey(self, account: Account, response: str, *, url: str, name: str = "") -> Factor:
        """Finish with `JSON.stringify(credential)`."""
        self._may_add(account)
        with self._answering(account, "passkey", _enrolling(account)) as challenge:
            factor = passkeys.created(url, challenge, response, name[:80])
        return self._add(account, factor)

    def remove(self, account: Account, factor_id: str) -> None:
        """Remove one of their own."""
        self._must_be_open(account)
        factor = next((each for each in self.enrolled(account) if each.id == factor_id), None)
        if factor is None:
            raise NotFoundError(f"{account.name} has no second factor {factor_id!r}.")
        self._factors.remove(account.principal.id, factor, by=account.principal.id, tenant=account.tenant)

    def reset(self, account: Account, *, by: str) -> None:
        """Remove them all after a lost phone. For an operator, or an administrator other than the owner."""
        if by == account.principal.id:
            self._must_be_open(account)
        for factor in self.enrolled(account):
            self._factors.remove(account.principal.id, factor, by, tenant=account.tenant)

    def _tool(self, account: Account, id: str) -> str | None:
        """The tool that a proof would approve. Raises if it would be wasted."""
        if id == SETTINGS:
            return None
        call = self._approvals.get(id)
        if why := objection(call, account.principal, Via.CONSOLE):
            raise DecisionError(id, account.principal, why, approved=True)
        return call.row.tool

    def _check(self, account: Account, subject: str, kind: str, proof: str, url: str) -> None:
        # Counted before it is checked, so that parallel guesses gain nothing.
        counted = self._count(account, "tries")
        if kind == "code":
            with self._answering(account, kind, subject) as stored:
                _demand(codes.is_code(proof, stored))
        elif kind == "passkey":
            with self._answering(account, kind, subject) as challenge:
                factor, count = passkeys.signer(url, challenge, proof, self._of_kind(account, kind))
            _demand(count == 0 or self._factors.advance(factor, count))  # Synced passkeys keep no count.
        else:
            apps = self._of_kind(account, kind) if kind == "authenticator" else []
            if any(is_encrypted(app.material) for app in apps):
                raise StoreError(f"The code cannot be checked: {reasons.NO_ENCRYPTION_KEY()}.")
            steps = [(app, step) for app in apps if (step := codes.time_step(app.material, proof))]
            _demand(bool(steps))
            if not any(self._factors.advance(app, step) for app, step in steps):
                raise FactorError(reasons.FACTOR_USED())
        self._accounts.return_try(counted)

    @contextmanager
    def _answering(self, account: Account, kind: str, subject: str) -> Iterator[str]:
        """The open challenge, which is used up unless the block raises."""
        if (value := self._challenges.get(account.principal.id, kind, subject)) is None:
            raise FactorError(reasons.FACTOR_EXPIRED())
        yield value
        if not self._challenges.spend(account.principal.id, kind, subject, value):
            raise FactorError(reasons.FACTOR_EXPIRED())

    def _count(self, account: Account, what: Literal["tries", "sends"]) -> list[str]:
        counted = []
        for most, seconds in _ALLOWANCES[what]:
            counted.append(f"second factor {what} {seconds} {account.name}")
            if wait := self._accounts.take_try({counted[-1]: most}, seconds):
                refusal = reasons.TOO_MANY_TRIES if what == "tries" else reasons.TOO_MANY_CODES
                raise FactorError(refusal(minutes=int(wait // 60) + 1))
        return counted

    def _of_kind(self, account: Account, kind: str) -> list[Factor]:
        return [factor for factor in self.enrolled(account) if factor.kind == kind]

    def _must_be_open(self, account: Account) -> None:
        if self.is_locked(account):
            raise FactorError(reasons.FACTORS_LOCKED())

    def _may_add(self, account: Account) -> None:
        self._must_be_open(account)
        if len(self.enrolled(account)) >= _MOST_FACTORS:
            raise FactorError(reasons.TOO_MANY_FACTORS())

    def _add(self, account: Account, factor: Factor) -> Factor:
        _demand(self._factors.add(account.principal.id, factor, tenant=account.tenant))
        self._open(account)  # They have just shown that they hold it.
        return factor

    def _open(self, account: Account) -> None:
        self._challenges.put(account.principal.id, "open", _enrolling(account), "yes", _SECONDS)


def _enrolling(account: Account) -> str:
    """Each session has its own, or a thief with the password would share the owner's secret and unlocking."""
    return f"enrolling {account.session}"


def _demand(is_good: bool) -> None:
    if not is_good:
        raise FactorError(reasons.FACTOR_WRONG())
