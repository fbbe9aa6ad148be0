"""Single sign-on: to the identity provider and back, to sign in or to confirm who is at the keyboard."""

from __future__ import annotations

import hashlib
import hmac
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode

from starlette.responses import Response

from toolcrib.api.host import CONFIRMED_SECONDS, Account
from toolcrib.base import clock
from toolcrib.base.calls import Principal, identity
from toolcrib.base.errors import NotFoundError, ToolcribError, log
from toolcrib.server.console.pages.authentication import start_session
from toolcrib.server.console.requests import CONFIRMED_COOKIE, Access, Page, PageRequest
from toolcrib.server.tokens import NoTenant

if TYPE_CHECKING:
    from toolcrib.server.console.openid import Attempt, Provider

_COOKIE = "toolcrib_sign_on"
_ATTEMPT_SECONDS = 900
_NAME_CLAIMS = ("preferred_username", "email", "name", "subject")


def leave(request: PageRequest) -> Response:
    """The store is not touched, so any replica can finish this, and a stranger can fill nothing."""
    confirming = bool(request.signed_in and "confirm" in request.query)
    purpose = {"next": request.query.get("next", "")[:1000], "confirm": "yes" * confirming}
    note = urlencode(purpose | {"salt": secrets.token_urlsafe(16)}, errors="replace")
    with _asking(request) as provider:
        url = provider.authorization_url(_attempt(request, note), afresh=confirming)
    request.set_cookie(_COOKIE, note, _ATTEMPT_SECONDS)
    return request.redirect(url)


def come_back(request: PageRequest) -> Response:
    note = request.http.cookies.get(_COOKIE, "")
    attempt, purpose = _attempt(request, note), dict(parse_qsl(note))
    if not note or not hmac.compare_digest(request.query.get("state", "").encode(), attempt.state.encode()):
        raise request.refusal(
            400,
            "This sign-in is out of date, or began in another browser. Try again.",
            "本次登录已失效，或是在其他浏览器中发起的，请重试。",
        )
    request.set_cookie(_COOKIE, "", 0)
    if "code" not in request.query:
        said = [request.query.get(name, "")[:300] for name in ("error", "error_description")]
        log.warning("The identity provider refused a sign-in: %r", said)
        raise request.refusal(
            403, "Your identity provider did not sign you in.", "身份提供方没有通过你的登录。"
        )
    with _asking(request) as provider:
        person = provider.principal(attempt, request.query["code"])
    if "confirm" in purpose:
        _confirm(request, person)
    else:
        start_session(request, _account(request, person))
    return request.redirect_back(purpose.get("next", ""))


def _account(request: PageRequest, person: Principal) -> Account:
    names = [name for claim in _NAME_CLAIMS if isinstance(name := person.attributes.get(claim), str)]
    account = request.console.accounts.sign_on(person, names)
    if not account.enabled:
        raise request.refusal(
            403, "Your account is disabled. Ask an administrator.", "你的账号已停用，请联系管理员。"
        )
    return account


def _confirm(request: PageRequest, person: Principal) -> None:
    if not request.signed_in or identity(person) != identity(request.principal):
        raise request.refusal(
            403,
            "You signed in as someone else, so nothing is confirmed.",
            "你登录的是另一个账号，身份验证未通过。",
        )
    if clock.now() > (person.attributes.get("auth_time") or 0) + CONFIRMED_SECONDS:
        raise request.refusal(
            403,
            "Your identity provider did not ask you to sign in again, so nothing is confirmed.",
            "身份提供方没有要求你重新登录，身份验证未通过。",
        )
    account = _account(request, person)  # With today's roles.
    # A cookie of its own, so that whoever stole the session's earlier gains nothing.
    request.set_cookie(CONFIRMED_COOKIE, request.console.accounts.confirm(account), CONFIRMED_SECONDS)


def _attempt(request: PageRequest, note: str) -> Attempt:
    """Derived from the session's token, which no other browser has and no other site can plant."""
    from toolcrib.server.console.openid import Attempt

    state, nonce, verifier = (
        hmac.new(request.token.encode(), f"{use} {note}".encode(), hashlib.sha256).hexdigest()
        for use in ("state", "nonce", "verifier")
    )
    return Attempt(request.origin + request.url("/sign-in/callback"), state, nonce, verifier)


@contextmanager
def _asking(request: PageRequest) -> Iterator[Provider]:
    if (provider := request.console.provider) is None:
        raise NotFoundError(request.path)
    try:
        yield provider
    except ToolcribError as error:
        log.error("Single sign-on failed: %s", error)
        if isinstance(error, NoTenant):
            raise request.refusal(
                403,
                "Your identity provider names no tenant for you. Ask whoever manages it to put you in one.",
                "身份提供方没有给出你所属的租户，请联系其管理员把你加入租户。",
            ) from None
        raise request.refusal(
            502,
            "Single sign-on failed. An administrator can see why in the server's log.",
            "单点登录失败，管理员可以在服务器日志中查看原因。",
        ) from None


pages = [
    Page("GET", "/sign-in/sso", Access.PUBLIC, leave),
    Page("GET", "/sign-in/callback", Access.PUBLIC, come_back),
]
