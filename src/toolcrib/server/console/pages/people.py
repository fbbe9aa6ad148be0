"""Administrators manage accounts. Each change takes their password, so a stolen session can make none."""

import re
from typing import Any

from starlette.responses import Response

from toolcrib.api.host import Account
from toolcrib.approvals.factors.errors import FactorError
from toolcrib.approvals.notifications.channels import Channel
from toolcrib.base import reasons
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.passwords import confirm_password
from toolcrib.server.console.requests import Access, Page, PageRequest

_LINK_COOKIE = "toolcrib_link"
_LINK_SHOWN_SECONDS = 300


def listing(request: PageRequest, **context: Any) -> Response:
    return request.render(
        "people.html",
        accounts=request.reach.accounts(),
        events=request.reach.changes(15),
        roles=_roles(request) if request.form else ["approver"],
        **context,
    )


def create(request: PageRequest) -> Response:
    confirm_password(request)
    name = request.form.get("name", "")
    tenant = request.account.tenant or request.form.get("tenant", "").strip() or None
    account = request.console.accounts.create(name, _roles(request), tenant=tenant, by=request.principal.id)
    return _with_link(request, account)


def show(request: PageRequest, name: str, **context: Any) -> Response:
    account = request.reach.account(name)
    token = request.http.cookies.get(_LINK_COOKIE, "")
    has_link = token and request.console.accounts.read_link(token) == ("password", account.name)
    # A refused form comes back as it was left, unless it was filled in for an account that has since changed.
    is_stale = request.form.get("revision", account.revision) != account.revision
    typed = {} if is_stale else request.form
    return request.render(
        "person.html",
        account=account,
        enrolled=request.console.factors.enrolled(account),
        link=request.origin + request.url("/welcome", token) if has_link else "",
        typed=typed,
        roles=_roles(request) if typed else account.roles,
        **context,
    )


def change(request: PageRequest, name: str) -> Response:
    """Every button saves the fields above it, and then does what it says."""
    by, action, revision = request.principal.id, request.form.get("action", ""), request.form.get("revision")
    account = request.reach.account(name)
    account.check_revision(revision)
    confirm_password(request)
    if action not in ("save", "enable", "disable", "reset", "link"):
        raise request.stale_form()
    has_roles = not account.subject and (action == "save" or "roles" in request.form)
    request.console.accounts.change(
        name,
        roles=_roles(request) if has_roles else None,
        contact=_contact(request, account),
        enabled={"enable": True, "disable": False}.get(action),
        revision=revision,
        by=by,
    )
    if action == "link":
        return _with_link(request, account)
    if action == "reset":
        request.console.factors.reset(account, by=by)
    return request.redirect(request.url("/people", account.name), notice=Notice.SAVED)


def _with_link(request: PageRequest, account: Account) -> Response:
    """By way of a redirect, or reloading the page would make another link in place of the copied one."""
    token = request.console.accounts.link("password", account.name, by=request.principal.id)
    request.set_cookie(_LINK_COOKIE, token, _LINK_SHOWN_SECONDS)
    return request.redirect(request.url("/people", account.name))


def _roles(request: PageRequest) -> list[str]:
    ticked = [role for role in request.console.roles if f"role-{role}" in request.form]
    return ticked + [
        role.strip() for role in re.split("[,，、]", request.form.get("roles", "")) if role.strip()
    ]


def _contact(request: PageRequest, account: Account) -> str | None:
    """None leaves it as it is: an address may hold a password, so it is never sent back to be edited."""
    contact = "" if "no_contact" in request.form else request.form.get("contact", "").strip() or None
    if (
        contact is not None
        and account.name == request.account.name
        and request.console.factors.is_locked(account)
    ):
        raise FactorError(reasons.FACTORS_LOCKED())  # Whoever chooses the address gets the codes.
    try:
        if contact:
            Channel(contact)
    except ValueError:
        raise request.refusal(400, "That is not an Apprise address.", "这不是有效的 Apprise 地址。") from None
    return contact


pages = [
    Page("GET", "/people", Access.ADMIN, listing),
    Page("POST", "/people", Access.ADMIN, create, on_error=listing),
    Page("GET", "/people/{name}", Access.ADMIN, show),
    Page("POST", "/people/{name}", Access.ADMIN, change, on_error=show),
]
