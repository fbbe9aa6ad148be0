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
from toolcrib.base import reasons
from toolcrib.base.errors import ToolcribError
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.pages import connections
from toolcrib.server.console.pages.authentication import start_session
from toolcrib.server.console.passwords import confirm_password, new_password
from toolcrib.server.console.requests import Access, Page, PageRequest
from toolcrib.server.console.second_factor import handle_factor_form, passkey_options


def show(request: PageRequest, **context: Any) -> Response:
    factors = request.console.factors
    return request.render(
        "account.html",
        enrolled=factors.enrolled(request.account),
        kinds=factors.kinds(request.account),
        is_locked=factors.is_locked(request.account),
        connections=connections.of(request),
        **context,
    )


def change_password(request: PageRequest) -> Response:
    accounts, name = request.console.accounts, request.account.name
    if request.account.has_only_sign_on:
        raise ToolcribError(reasons.MANAGED_BY_PROVIDER())  # A password would outlast their place there.
    confirm_password(request)
    accounts.set_password(name, new_password(request))
    start_session(request, accounts.get(name))
    return request.redirect(request.url("/account"), notice=Notice.PASSWORD_CHANGED)


def unlock(request: PageRequest) -> Response:
    return handle_factor_form(
        request, SETTINGS, request.url("/account"), partial(request.console.factors.unlock, request.account)
    )


def begin_authenticator(request: PageRequest) -> Response:
    confirm_password(request)
    return _setup_page(request, request.console.factors.begin_authenticator(request.account))


def add_authenticator(request: PageRequest) -> Response:
    try:
        request.console.factors.add_authenticator(
            request.account, request.form.get("proof", ""), name=_name(request)
        )
    except FactorError as error:
        # The secret comes back from the form: the stored one is shown only for the password.
        secret = request.form.get("secret", "")
        if not reasons.FACTOR_WRONG.matches(error.reason) or not re.fullmatch("[A-Z2-7]{16,64}", secret):
            raise
        return _setup_page(request, setup_of(secret, request.account.name), **request.error_context(error))
    return _added(request)


def add_passkey(request: PageRequest) -> Response:
    factors = request.console.factors
    if request.form.get("step") == "options":

        def begin() -> object:
            confirm_password(request)
            return factors.begin_passkey(request.account, url=request.origin)

        return passkey_options(request, begin)
    factors.add_passkey(
        request.account, request.form.get("proof", ""), url=request.origin, name=_name(request)
    )
    return _added(request)


def remove_factor(request: PageRequest) -> Response:
    confirm_password(request)
    request.console.factors.remove(request.account, request.form.get("factor", ""))
    return request.redirect(request.url("/account"), notice=Notice.FACTOR_REMOVED)


def _setup_page(request: PageRequest, setup: Setup, **context: Any) -> Response:
    picture = Markup(segno.make(setup.uri, micro=False).svg_inline(omitsize=True))
    return request.render("authenticator.html", setup=setup, picture=picture, **context)


def _name(request: PageRequest) -> str:
    return request.form.get("label", "").strip()


def _added(request: PageRequest) -> Response:
    return request.redirect(request.url("/account"), notice=Notice.FACTOR_ADDED)


pages = [
    Page("GET", "/account", Access.SIGNED_IN, show),
    Page("POST", "/account/password", Access.SIGNED_IN, change_password, on_error=show),
    Page("POST", "/account/unlock", Access.SIGNED_IN, unlock, on_error=show),
    Page("POST", "/account/authenticator/begin", Access.SIGNED_IN, begin_authenticator, on_error=show),
    Page("POST", "/account/authenticator", Access.SIGNED_IN, add_authenticator, on_error=show),
    Page("POST", "/account/passkey", Access.SIGNED_IN, add_passkey, on_error=show),
    Page("POST", "/account/remove", Access.SIGNED_IN, remove_factor, on_error=show),
]
