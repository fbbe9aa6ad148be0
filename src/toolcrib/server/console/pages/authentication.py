"""Signing in and out, one-time links, and the choice of language and theme."""

import secrets
from typing import Any

from starlette.responses import Response

from toolcrib.api.host import Account, Link
from toolcrib.base.messages import LANGUAGES
from toolcrib.server.console.passwords import check_password, new_password
from toolcrib.server.console.requests import THEMES, Access, Page, PageError, PageRequest

_YEAR = 365 * 24 * 3600


def home(request: PageRequest) -> Response:
    return request.redirect(request.url("/approvals" if request.can_decide else "/account"))


def sign_in_form(request: PageRequest, **context: Any) -> Response:
    if request.signed_in and not context:
        return request.redirect_back(request.query.get("next", ""))
    return request.render("sign_in.html", is_new=request.console.accounts.is_empty(), **context)


def sign_in(request: PageRequest) -> Response:
    start_session(request, check_password(request, request.form.get("name", "")))
    return request.redirect_back(request.query.get("next", ""))


def sign_out(request: PageRequest) -> Response:
    request.console.accounts.close_session(request.token)
    request.use_token(secrets.token_urlsafe(32))
    return request.redirect(request.url("/sign-in"))


def welcome_form(request: PageRequest, token: str, **context: Any) -> Response:
    """Opening a link does not use it up, since mail scanners and chat previews open links too."""
    kind, name = _link(request, token)
    return request.render("welcome.html", kind=kind, name=name, **context)


def welcome(request: PageRequest, token: str) -> Response:
    password_hash = "" if _link(request, token)[0] == "entry" else new_password(request)
    account = request.console.accounts.use_link(
        token, name=request.form.get("name", ""), password_hash=password_hash
    )
    if account is None:
        raise _link_expired(request)
    start_session(request, account)
    return request.redirect(request.url("/"))


def set_preferences(request: PageRequest) -> Response:
    for name, choices in (("language", LANGUAGES), ("theme", THEMES)):
        if (choice := request.query.get(name, "")) in choices:
            request.set_cookie(f"toolcrib_{name}", choice, _YEAR)
    return request.redirect_back(request.query.get("next", ""))


def start_session(request: PageRequest, account: Account | None) -> None:
    """Always under a new token, so that one planted beforehand is worth nothing."""
    accounts = request.console.accounts
    token = account and accounts.open_session(account, request.console.settings.session_hours * 3600)
    if not token:
        raise request.refusal(401, "The name or the password is wrong.", "账号或密码不正确。")
    if request.signed_in:
        accounts.close_session(request.token)
    request.use_token(token)


def _link(request: PageRequest, token: str) -> tuple[Link, str]:
    if (found := request.console.accounts.read_link(token)) is None:
        raise _link_expired(request)
    return found


def _link_expired(request: PageRequest) -> PageError:
    return request.refusal(
        410,
        "This link has been used or has expired. Ask an administrator for a new one.",
        "链接已使用或已过期，请向管理员索取新链接。",
    )


pages = [
    Page("GET", "/", Access.SIGNED_IN, home),
    Page("GET", "/sign-in", Access.PUBLIC, sign_in_form),
    Page("POST", "/sign-in", Access.PUBLIC, sign_in, on_error=sign_in_form),
    Page("POST", "/sign-out", Access.SIGNED_IN, sign_out),
    Page("GET", "/welcome/{token}", Access.PUBLIC, welcome_form),
    Page("POST", "/welcome/{token}", Access.PUBLIC, welcome, on_error=welcome_form),
    Page("GET", "/prefer", Access.PUBLIC, set_preferences),
]
