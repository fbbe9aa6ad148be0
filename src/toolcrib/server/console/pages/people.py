"""Administrators manage accounts. Each change takes their password, so a stolen session can make none."""

import re
from typing import Any

from starlette.responses import Response

from toolcrib.approvals.factors.errors import FactorError
from toolcrib.approvals.notifications.channels import Channel
from toolcrib.server.console.passwords import confirm
from toolcrib.server.console.requests import Page, PageRequest, Problem, Who
from toolcrib.store.accounts import Account


def listing(visit: PageRequest, **outcome: Any) -> Response:
    return visit.render(
        "people.html",
        accounts=visit.console.accounts.all(),
        events=visit.registry.audit.events(tool="", call_id="", limit=15)[::-1],
        **outcome,
    )


def create(visit: PageRequest) -> Response:
    confirm(visit)
    name = visit.form.get("name", "")
    return _with_link(visit, visit.console.accounts.create(name, _roles(visit), by=visit.principal.id))


def show(visit: PageRequest, name: str, link: str = "", **outcome: Any) -> Response:
    account = visit.console.accounts.get(name)
    enrolled = visit.console.factors.enrolled(account)
    return visit.render("person.html", account=account, enrolled=enrolled, link=link, **outcome)


def change(visit: PageRequest, name: str) -> Response:
    accounts, by = visit.console.accounts, visit.principal.id
    account = accounts.get(name)
    confirm(visit)
    match visit.form.get("action"):
        case "save":
            accounts.change(name, roles=_roles(visit), contact=_contact(visit, account), by=by)
        case "enable" | "disable" as action:
            accounts.change(name, enabled=action == "enable", by=by)
        case "reset":
            visit.console.factors.reset(account, by=by)
        case "link":
            return _with_link(visit, account)
        case _:
            raise Problem(400, visit.say("This form is out of date. Go back, reload the page and try again."))
    return visit.redirect(visit.url("/people", account.name), notice="Saved.")


def _with_link(visit: PageRequest, account: Account) -> Response:
    token = visit.console.accounts.link("password", account.name, by=visit.principal.id)
    return show(visit, account.name, link=visit.origin + visit.url("/welcome", token))


def _roles(visit: PageRequest) -> list[str]:
    ticked = [role for role in visit.console.roles if f"role-{role}" in visit.form]
    return ticked + re.split("[,，、]", visit.form.get("roles", ""))


def _contact(visit: PageRequest, account: Account) -> str | None:
    """None leaves it as it is: an address may hold a password, so it is never sent back to be edited."""
    contact = "" if "no_contact" in visit.form else visit.form.get("contact", "").strip() or None
    if (
        contact is not None
        and account.name == visit.account.name
        and visit.console.factors.is_locked(account)
    ):
        raise FactorError("locked")  # Whoever chooses the address gets the codes.
    try:
        if contact:
            Channel(contact)
    except ValueError:
        raise Problem(400, visit.say("That is not an Apprise address.")) from None
    return contact


pages = [
    Page("GET", "/people", Who.ADMINS, listing),
    Page("POST", "/people", Who.ADMINS, create, again=listing),
    Page("GET", "/people/{name}", Who.ADMINS, show),
    Page("POST", "/people/{name}", Who.ADMINS, change, again=show),
]
