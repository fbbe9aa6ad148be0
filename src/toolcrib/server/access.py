"""Who is asking: from a request's headers to a `Principal` and a conversation, for REST and MCP alike.

Ids cannot collide: `key:NAME`, `key:NAME/ID` for someone that a key acts for, `jwt:SUBJECT` (also after
single sign-on), a password account's `user:NAME`, and `anonymous`.
"""

import json
import math
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from toolcrib.api.host import KEY_PREFIX, SECRET_PREFIX, Host
from toolcrib.approvals.access import ADMIN, APPROVER, DELEGATE, is_delegate, reaches
from toolcrib.base import clock, reasons
from toolcrib.base.attributes import decode_attributes, encode_attributes
from toolcrib.base.calls import ANONYMOUS, Principal, checked_id
from toolcrib.base.checks import make
from toolcrib.base.errors import StoreError, ToolcribError, log
from toolcrib.base.scope import Scope, conversation_id
from toolcrib.base.threads import Workers
from toolcrib.server.replies import Refusal, unauthorized, unchecked
from toolcrib.server.settings import Settings, are_texts
from toolcrib.server.tokens import Tokens, TokenSettings

FRESH_SECONDS = 1
"""How long a credential is trusted without another look, and so how long a revoked key lives on."""
OUTAGE_SECONDS = 900
"""How long after its last check a key goes on working while the store cannot be asked."""
_PATIENCE_SECONDS = 0.25
"""How long such a key waits for a store that hangs."""
_USE_SECONDS = 60
"""A key's last use is written at most this often, and never while a request waits."""
_REMEMBERED = 10_000

_Credential = tuple[bytes, tuple[str, ...]]
"""With the resources that it was checked for: a token that is good for one is not good for all."""


class _CheckedKey(NamedTuple):
    owner: Principal
    at: float
    """On the monotonic clock."""
    expires_at: float


class Access:
    def __init__(self, host: Host, settings: Settings) -> None:
        self.keys = host.keys
        self._required = settings.auth
        self._driver = host.runtime.threads.awaiting
        self._tokens = None
        if settings.jwt is not None:
            self._tokens = Tokens(make(TokenSettings, "[server.jwt]", settings.jwt))
        self._known: dict[_Credential, tuple[Principal, float]] = {}
        self._looking: dict[_Credential, tuple[Future[Principal], float]] = {}
        self._checked: dict[str, _CheckedKey] = {}
        """The API keys that were found in the store, and when."""
        self._swept = 0.0
        self._used: dict[str, float] = {}
        """Uses that are yet to be written, by key id."""
        # Apart, so that a slow identity provider does not hold up keys.
        self._key_workers, self._token_workers = Workers("keys", 4), Workers("tokens", 4)
        host.runtime.threads.ticker.jobs.extend([self._forget_revoked, self._write_uses])

    async def principal(self, headers: Mapping[bytes, bytes], resources: tuple[str, ...] = ()) -> Principal:
        """The caller, given `dict(scope["headers"])`. Raises a `Refusal`: 401, 403, or 503 on a fault.

        `resources` are the URLs that this server advertises for the request, which a JWT may be meant for.
        """
        credential = headers.get(b"authorization", b""), resources
        if not self._required:
            caller = Principal(ANONYMOUS.id)  # Known to be nobody, unlike a call that leaves its caller out.
        elif (known := self._known.get(credential)) and time.monotonic() < known[1]:
            caller = known[0]
        else:
            caller = await self._look_up(credential)
        claim = headers.get(b"toolcrib-principal")
        return caller if claim is None else _acting_for(caller, claim, headers.get(b"toolcrib-attributes"))

    async def _look_up(self, credential: _Credential) -> Principal:
        scheme, _, token = credential[0].decode("latin-1").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise unauthorized("Send an API key or a JWT as `Authorization: Bearer ...`.")
        # Requests that arrive together share one look.
        if (looking := self._looking.get(credential)) is None:
            workers = self._key_workers if token.startswith(SECRET_PREFIX) else self._token_workers
            looking = workers.submit(self._check, credential, token), time.monotonic()
            self._looking[credential] = looking
            looking[0].add_done_callback(lambda _: self._looking.pop(credential, None))
        look, began = looking
        if self._recent(token) and (patience := began + _PATIENCE_SECONDS - time.monotonic()) > 0:
            await self._driver.wait(look, patience)
        if not look.done() and (caller := self._recent(token)):
            return caller
        await self._driver.wait(look)
        return look.result()

    def _check(self, credential: _Credential, token: str) -> Principal:
        began = time.monotonic()
        if self._tokens and not token.startswith(SECRET_PREFIX):
            caller = self._tokens.principal(token, credential[1])
        else:
            caller = self._owner(token)
        if len(self._known) >= _REMEMBERED:
            self._known = {}
        self._known[credential] = caller, began + FRESH_SECONDS
        return caller

    def _owner(self, secret: str) -> Principal:
        began = time.monotonic()
        try:
            key = self.keys.find(secret)
        except StoreError as error:
            log.error("%s", error)
            if caller := self._recent(secret):
                return caller
            raise unchecked("the store is down") from error
        if key is None:
            self._checked.pop(secret, None)
            raise unauthorized(
                "This API key is unknown or revoked, or has expired. `toolcrib keys create NAME` makes one."
            )
        caller = Principal(f"{KEY_PREFIX}{key.name}", key.roles, {"key_id": key.id}, key.tenant)
        self._checked[secret] = _CheckedKey(
            caller, began, key.expires_at.timestamp() if key.expires_at else math.inf
        )
        if key.last_used_at is None or clock.now() >= key.last_used_at.timestamp() + _USE_SECONDS:
            self._used[key.id] = clock.now()
        return caller

    def _recent(self, secret: str) -> Principal | None:
        """The owner of a key that is trusted through an outage. All that is risky needs the store anyway."""
        checked = self._checked.get(secret)
        if checked and time.monotonic() < checked.at + OUTAGE_SECONDS and clock.now() < checked.expires_at:
            return checked.owner
        return None

    def _forget_revoked(self) -> None:
        """Or a key that was not used again after it was revoked would come back to life in an outage."""
        if time.monotonic() < self._swept + FRESH_SECONDS / 2:
            return
        self._swept, checked = time.monotonic(), self._checked.copy()
        active = self.keys.active_ids() if any(map(self._recent, checked)) else set()
        for secret, key in checked.items():
            if key.owner.attributes["key_id"] not in active:
                self._checked.pop(secret, None)

    def _write_uses(self) -> None:
        if self._used:  # One that is lost here is noted again at the key's next use.
            used, self._used = self._used, {}
            self.keys.note_uses(used.copy())


def is_suspended(host: Host, caller: Principal) -> bool:
    """By name. Suspending a tenant or everyone leaves the administrators able to investigate and lift it."""
    who = host.reach(caller).suspension_of(caller)
    return reasons.CALLER.matches(who) or reasons.TENANTS_CALLER.matches(who)


def require(caller: Principal, role: str) -> None:
    if role not in caller.roles:
        raise Refusal(403, f"This takes the role {role!r}, which {caller.id} does not have.")


def require_no_tenant(caller: Principal) -> None:
    """For what is common to all tenants."""
    if caller.tenant is not None:
        raise outside_tenant(caller)


def outside_tenant(caller: Principal) -> Refusal:
    reason = reasons.OUTSIDE_TENANT(id=caller.id, tenant=caller.tenant)
    return Refusal(403, str(reason), reason=reason)


def _acting_for(key: Principal, claim: bytes, typed: bytes | None) -> Principal:
    if not is_delegate(key):
        raise Refusal(403, f"Acting for others takes an API key with the role {DELEGATE!r}.")
    try:
        data = json.loads(claim)
        other = Principal(**data)
        json.dumps(data, ensure_ascii=False, allow_nan=False).encode()  # It must be fit to store.
        if typed is not None:  # The same attributes, where JSON alone would lose their types.
            other = Principal(other.id, other.roles, decode_attributes(json.loads(typed)), other.tenant)
            encode_attributes(other.attributes)
        is_sound = are_texts(data.get("roles", [])) and len(other.id) <= 200
    except (
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        AttributeError,
        OSError,
        RecursionError,
        ToolcribError,
    ):
        is_sound = False
    if not is_sound:
        raise Refusal(
            400,
            'Toolcrib-Principal must be JSON like {"id": "ann", "roles": ["support"]}. '
            'A "tenant" in it is text of 1 to 200 characters.',
        )
    if not reaches(key, tenant := other.tenant or key.tenant):
        raise outside_tenant(key)
    roles = [role for role in other.roles if role not in (APPROVER, ADMIN, DELEGATE)]
    return Principal(
        f"{key.id}/{other.id}", roles, {**other.attributes, **key.attributes, "subject": other.id}, tenant
    )


def requested_scope(caller: Principal, headers: Mapping[bytes, bytes]) -> Scope:
    """Every request enters one, so that none is left in the context of the request before it."""
    id, run = headers.get(b"toolcrib-conversation"), headers.get(b"toolcrib-run")
    try:
        return Scope(
            caller,
            "" if id is None else conversation_id(unquote_to_bytes(id).decode()),
            "" if run is None else checked_id("A run's id", unquote_to_bytes(run).decode(), 200),
        )
    except (UnicodeError, ToolcribError) as error:
        raise Refusal(
            400, f"Toolcrib-Conversation and Toolcrib-Run each take an id in percent-encoded UTF-8. {error}"
        ) from None
