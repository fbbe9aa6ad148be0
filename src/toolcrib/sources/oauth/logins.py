"""Callers' own connections to one source: who has one, making one, and removing it.

The methods that are not async block, and are for the console and the command line.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from shlex import join
from typing import Literal, TypeVar
from urllib.parse import quote

from mcp.client.oauth import (
    AuthContext,
    Challenge,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal
from toolcrib.base.drivers import Work
from toolcrib.base.errors import StoreError, ToolcribError
from toolcrib.base.messages import Reason
from toolcrib.engine.runtime import Runtime
from toolcrib.sources.oauth.problems import problem_of
from toolcrib.sources.oauth.storage import Storage, slot_of
from toolcrib.store.identity.connections import Connections, Slot, add_connection_event, remove_expired
from toolcrib.store.identity.connections import owner_of as owner_of

T = TypeVar("T")
State = Literal["not_authorized", "authorized", "expired"]

_CHALLENGE_SECONDS = 24 * 3600


class Logins:
    def __init__(
        self,
        runtime: Runtime,
        source: str,
        url: str,
        make_app: Callable[[ServerSettings, Storage], OAuthApp],
        server: ServerSettings,
        stored: Connections,
    ) -> None:
        self.source, self.url = source, url
        self.challenge: Challenge | None = None
        """What the server answers when it gets no token. It may name scopes, and where the metadata is."""
        self._runtime, self._stored = runtime, stored
        self._make_app, self._server = make_app, server
        # An issuer that the upstream names gets an address of its own, so that its code reaches no other.
        self._callback = "callback" if server.issuer else "{issuer_hash}"

    def state(self, caller: Principal) -> State:
        """As the store has it. A revocation shows only after the next call."""
        stored = self._tokens(caller)
        return stored.status.state if stored else "not_authorized"

    def refusal(self, caller: Principal) -> Reason | None:
        stored = self._tokens(caller)
        return None if stored and _may_work(stored) else self._invitation(caller)

    def owners(self) -> dict[str, str]:
        """See `Connections.versions`."""
        return self._stored.versions("tokens")

    async def required(self, caller: Principal, challenge: Challenge | None) -> Reason:
        """Why a call was refused. The scopes that it lacked are kept here, where no browser can edit them."""
        if challenge:
            with suppress(StoreError):
                await self._runtime.threads.awaiting.call(self._keep, caller, challenge)
        return self._invitation(caller)

    def begin(self, caller: Principal, session: str, console_url: str) -> str:
        """Where to send the browser of `session`, which alone can finish."""
        remove_expired(self._runtime.store.database)
        user = self._user(caller, f"{console_url}/connect/{quote(self.source, safe='')}/{self._callback}")
        return self._run(caller, user.start_authorization(self._challenge(caller), session_id=session)).url

    def finish(self, caller: Principal, session: str, callback_url: str) -> None:
        finishing = self._user(caller).finish_authorization(callback_url, session_id=session)
        if not self._run(caller, finishing).repeated:
            self._record("connected", caller, caller)

    def log_in(
        self, caller: Principal, open_url: Callable[[str], Awaitable[object]], port: int, *, by: Principal
    ) -> None:
        """Connect through a browser on this machine, which comes back to a port on loopback."""
        user = self._user(caller, f"http://127.0.0.1:{port}/{self._callback}")
        self._run(caller, authorize_in_browser(user, self._challenge(caller), open_url=open_url))
        self._record("connected", caller, by)

    def remove(self, caller: Principal, *, by: Principal) -> bool:
        """Delete the tokens. Gives whether their issuer has revoked them too."""
        had_one = self.state(caller) != "not_authorized"
        is_revoked = self._run(caller, self._user(caller).delete_tokens())
        if had_one:
            self._record("disconnected", caller, by)
        return is_revoked

    def _invitation(self, caller: Principal) -> Reason:
        if console := self._runtime.console_for(caller):
            url = f"{console}/connect/{quote(self.source, safe='')}?for={owner_of(caller)}"
            how = reasons.OPEN_LINK(url=url)
        else:
            tenant = ("--tenant", caller.tenant) if caller.tenant else ()
            how = reasons.RUN_LOGIN(
                command=join(["toolcrib", "login", self.source, "--caller", caller.id, *tenant])
            )
        return reasons.NOT_CONNECTED(source=self.source, how=how)

    def _user(self, caller: Principal, redirect_uri: str | None = None) -> UserAuth:
        store = Storage(self._stored, self._runtime.threads.awaiting, owner_of(caller))
        app = self._make_app(replace(self._server, redirect_uri=redirect_uri), store)
        return app.auth(self.url, user_id=owner_of(caller), account=self.source)

    def _slot(self, kind: str, caller: Principal) -> Slot:
        context = AuthContext(server_url=self.url, user_id=owner_of(caller), account=self.source)
        return slot_of(StoreKey(kind=kind, context=context))

    def _tokens(self, caller: Principal) -> StoredTokens | None:
        stored = self._stored.get(self._slot("tokens", caller))
        return StoredTokens.model_validate_json(stored) if stored else None

    def _challenge(self, caller: Principal) -> Challenge | None:
        stored = self._stored.get(self._slot("challenge", caller))
        return Challenge.model_validate_json(stored) if stored else self.challenge

    def _keep(self, caller: Principal, challenge: Challenge | None) -> None:
        """Add to what their next login asks for. None forgets it all."""
        slot = self._slot("challenge", caller)
        while True:  # Until no other call has come between.
            kept = self._stored.get(slot)
            new = _joined(Challenge.model_validate_json(kept), challenge) if kept and challenge else challenge
            if self._stored.swap(slot, kept, new.model_dump_json() if new else None, _CHALLENGE_SECONDS):
                return

    def _record(self, kind: str, caller: Principal, by: Principal) -> None:
        self._keep(caller, None)
        with self._runtime.store.database.transaction() as session:
            add_connection_event(session, kind, self.source, caller, by.id)

    def _run(self, caller: Principal, work: Work[T]) -> T:
        try:
            return self._runtime.threads.loop.submit(work).result()
        except PreRegistrationRequiredError as error:
            raise ToolcribError(reasons.CLIENT_NEEDED(source=self.source, issuer=error.issuer)) from None
        except OAuthError as error:
            if error.reason in ("wrong_user", "wrong_session"):
                raise ToolcribError(reasons.NOT_YOUR_CONNECTION()) from None
            if error.error_code in ("access_denied", "invalid_scope"):
                # Or one scope that cannot be had would stand in the way of the others.
                self._keep(caller, None)
            if error.reason == "access_denied":
                raise ToolcribError(reasons.CONNECTION_DECLINED(source=self.source)) from None
            problem = problem_of(self.source, error)
            raise ToolcribError(reasons.CONNECTING_FAILED(source=self.source, problem=problem)) from None


def _may_work(stored: StoredTokens) -> bool:
    """Only `invalid_grant` ends a connection (RFC 6749, 5.2). After another refusal the SDK sets a pause."""
    if stored.status.state == "authorized":
        return True
    if not (stored.tokens and stored.failure and stored.failure.retry_at):
        return False
    return not stored.tokens.expired or clock.now() >= stored.failure.retry_at


def _joined(old: Challenge, new: Challenge) -> Challenge:
    """The newer one, asking also for the scopes that earlier calls lacked."""
    if not old.insufficient_scope:
        return new
    scopes = " ".join(dict.fromkeys([*old.scopes, *(new.scopes if new.insufficient_scope else ())]))
    params = new.params | {"error": "insufficient_scope", "scope": scopes}
    return Challenge(server_url=new.server_url, params=params)
