"""Signing in and out, one-time links, and the choice of language and theme."""

import secrets
from typing import Any

from starlette.responses import Response

from toolcrib.server.console.language import LANGUAGES
from toolcrib.server.console.passwords import check_password, new_password
from toolcrib.server.console.requests import THEMES, Page, PageRequest, Problem, Who
from toolcrib.store.accounts import Account, Link

_YEAR = 365 * 24 * 3600


def home(visit: PageRequest) -> Response:
    return visit.redirect(visit.url("/approvals" if visit.decides else "/account"))


def sign_in_form(visit: PageRequest, **outcome: Any) -> Response:
    if visit.signed_in and not outcome:
        return visit.back(visit.query.get("next", ""))
    return visit.render("sign_in.html", is_new=visit.console.accounts.is_empty(), **outcome)


def sign_in(visit: PageRequest) -> Response:
    start_session(visit, check_password(visit, visit.form.get("name", "")))
    return visit.back(visit.query.get("next", ""))


def sign_out(visit: PageRequest) -> Response:
    visit.console.accounts.close_session(visit.token)
    visit.use_token(secrets.token_urlsafe(32))
    return visit.redirect(visit.url("/sign-in"))


def welcome_form(visit: PageRequest, token: str, **outcome: Any) -> Response:
    """Opening a link does not use it up, since mail scanners and chat previews open links too."""
    kind, name = _link(visit, token)
    return visit.render("welcome.html", kind=kind, name=name, **outcome)


def welcome(visit: PageRequest, token: str) -> Response:
    password_hash = "" if _link(visit, token)[0] == "entry" else new_password(visit)
    account = visit.console.accounts.use_link(
        token, name=visit.form.get("name", ""), password_hash=password_hash
    )
    if account is None:
        raise _spent(visit)
    start_session(visit, account)
    return visit.redirect(visit.url("/"))


def prefer(visit: PageRequest) -> Response:
    for name, choices in (("language", LANGUAGES), ("theme", THEMES)):
        if (choice := visit.query.get(name, "")) in choices:
            visit.set_cookie(f"toolcrib_{name}", choice, _YEAR)
    return visit.back(visit.query.get("next", ""))


def start_session(visit: PageRequest, account: Account | None) -> None:
    """Always under a new token, so that one planted beforehand is worth nothing."""
    accounts = visit.console.accounts
    token = account and accounts.open_session(account, visit.console.settings.session_hours * 3600)
    if not token:
        raise Problem(401, visit.say("The name or the password is wrong."))
    if visit.signed_in:
        accounts.close_session(visit.token)
    visit.use_token(token)


def _link(visit: PageRequest, token: str) -> tuple[Link, str]:
    if (found := visit.console.accounts.read_link(token)) is None:
        raise _spent(visit)
    return found


def _spent(visit: PageRequest) -> Problem:
    return Problem(
        410, visit.say("This link has been used or has expired. Ask an administrator for a new one.")
    )


pages = [
    Page("GET", "/", Who.SIGNED_IN, home),
    Page("GET", "/sign-in", Who.ANYONE, sign_in_form),
    Page("POST", "/sign-in", Who.ANYONE, sign_in, again=sign_in_form),
    Page("POST", "/sign-out", Who.SIGNED_IN, sign_out),
    Page("GET", "/welcome/{token}", Who.ANYONE, welcome_form),
    Page("POST", "/welcome/{token}", Who.ANYONE, welcome, again=welcome_form),
    Page("GET", "/prefer", Who.ANYONE, prefer),
]
