"""One's own account: the password and second factors.

Changing a factor takes the password, against a stolen session, and a factor that is already there,
against a stolen password.
"""

import re
from functools import partial
from typing import Any

import segno
from markupsafe import Markup
from starlette.responses import Response

from toolcrib.approvals.factors.codes import Setup, setup_of
from toolcrib.approvals.factors.errors import FactorError
from toolcrib.approvals.factors.second_factors import SETTINGS
from toolcrib.server.console.pages.authentication import start_session
from toolcrib.server.console.passwords import confirm, new_password
from toolcrib.server.console.proofs import passkey_options, take_proof
from toolcrib.server.console.requests import Page, PageRequest, Who


def show(visit: PageRequest, **outcome: Any) -> Response:
    factors = visit.console.factors
    return visit.render(
        "account.html",
        enrolled=factors.enrolled(visit.account),
        kinds=factors.kinds(visit.account),
        is_locked=factors.is_locked(visit.account),
        **outcome,
    )


def change_password(visit: PageRequest) -> Response:
    accounts, name = visit.console.accounts, visit.account.name
    confirm(visit)
    accounts.set_password(name, new_password(visit))
    start_session(visit, accounts.get(name))
    return visit.redirect(
        visit.url("/account"), notice="Your password is changed, and other devices are signed out."
    )


def unlock(visit: PageRequest) -> Response:
    return take_proof(
        visit, SETTINGS, visit.url("/account"), partial(visit.console.factors.unlock, visit.account)
    )


def begin_authenticator(visit: PageRequest) -> Response:
    confirm(visit)
    return _setup_page(visit, visit.console.factors.begin_authenticator(visit.account))


def add_authenticator(visit: PageRequest) -> Response:
    try:
        visit.console.factors.add_authenticator(visit.account, visit.form.get("proof", ""), name=_name(visit))
    except FactorError as error:
        # The secret comes back from the form: the stored one is shown only for the password.
        if error.why != "wrong" or not re.fullmatch(
            "[A-Z2-7]{16,64}", secret := visit.form.get("secret", "")
        ):
            raise
        return _setup_page(visit, setup_of(secret, visit.account.name), **visit.explain(error))
    return _added(visit)


def add_passkey(visit: PageRequest) -> Response:
    factors = visit.console.factors
    if visit.form.get("step") == "options":

        def begin() -> object:
            confirm(visit)
            return factors.begin_passkey(visit.account, url=visit.origin)

        return passkey_options(visit, begin)
    factors.add_passkey(visit.account, visit.form.get("proof", ""), url=visit.origin, name=_name(visit))
    return _added(visit)


def remove_factor(visit: PageRequest) -> Response:
    confirm(visit)
    visit.console.factors.remove(visit.account, visit.form.get("factor", ""))
    return visit.redirect(visit.url("/account"), notice="The second factor is removed.")


def _setup_page(visit: PageRequest, setup: Setup, **outcome: Any) -> Response:
    picture = Markup(segno.make(setup.uri, micro=False).svg_inline(omitsize=True))
    return visit.render("authenticator.html", setup=setup, picture=picture, **outcome)


def _name(visit: PageRequest) -> str:
    return visit.form.get("label", "").strip()


def _added(visit: PageRequest) -> Response:
    return visit.redirect(visit.url("/account"), notice="The second factor is added.")


pages = [
    Page("GET", "/account", Who.SIGNED_IN, show),
    Page("POST", "/account/password", Who.SIGNED_IN, change_password, again=show),
    Page("POST", "/account/unlock", Who.SIGNED_IN, unlock, again=show),
    Page("POST", "/account/authenticator/begin", Who.SIGNED_IN, begin_authenticator, again=show),
    Page("POST", "/account/authenticator", Who.SIGNED_IN, add_authenticator, again=show),
    Page("POST", "/account/passkey", Who.SIGNED_IN, add_passkey, again=show),
    Page("POST", "/account/remove", Who.SIGNED_IN, remove_factor, again=show),
]
