"""Administrators manage accounts. Each change takes their password, so a stolen session can make none."""

import re
from typing import Any

from starlette.responses import Response

from toolcrib import reasons
from toolcrib.approvals.factors.errors import FactorError
from toolcrib.approvals.notifications.channels import Channel
from toolcrib.server.console.passwords import confirm_password
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest
from toolcrib.store.accounts import Account


def listing(request: PageRequest, **context: Any) -> Response:
    return request.render(
        "people.html",
        accounts=request.console.accounts.all(),
        events=request.registry.audit.events(tool="", call_id="", limit=15)[::-1],
        **context,
    )


def create(request: PageRequest) -> Response:
    confirm_password(request)
    name = request.form.get("name", "")
    return _with_link(
        request, request.console.accounts.create(name, _roles(request), by=request.principal.id)
    )


def show(request: PageRequest, name: str, link: str = "", **context: Any) -> Response:
    account = request.console.accounts.get(name)
    enrolled = request.console.factors.enrolled(account)
    return request.render("person.html", account=account, enrolled=enrolled, link=link, **context)


def change(request: PageRequest, name: str) -> Response:
    accounts, by = request.console.accounts, request.principal.id
    account = accounts.get(name)
    confirm_password(request)
    match request.form.get("action"):
        case "save":
            accounts.change(name, roles=_roles(request), contact=_contact(request, account), by=by)
        case "enable" | "disable" as action:
            accounts.change(name, enabled=action == "enable", by=by)
        case "reset":
            request.console.factors.reset(account, by=by)
        case "link":
            return _with_link(request, account)
        case _:
            raise PageError(
                400, request.translate("This form is out of date. Go back, reload the page and try again.")
            )
    return request.redirect(request.url("/people", account.name), notice="Saved.")


def _with_link(request: PageRequest, account: Account) -> Response:
    token = request.console.accounts.link("password", account.name, by=request.principal.id)
    return show(request, account.name, link=request.origin + request.url("/welcome", token))


def _roles(request: PageRequest) -> list[str]:
    ticked = [role for role in request.console.roles if f"role-{role}" in request.form]
    return ticked + re.split("[,，、]", request.form.get("roles", ""))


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
        raise PageError(400, request.translate("That is not an Apprise address.")) from None
    return contact


pages = [
    Page("GET", "/people", Access.ADMIN, listing),
    Page("POST", "/people", Access.ADMIN, create, on_error=listing),
    Page("GET", "/people/{name}", Access.ADMIN, show),
    Page("POST", "/people/{name}", Access.ADMIN, change, on_error=show),
]
