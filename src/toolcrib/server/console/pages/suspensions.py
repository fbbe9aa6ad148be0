"""The stop switch: who is suspended, suspending and lifting."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from toolcrib.api.host import KEY_PREFIX, Suspension
from toolcrib.base.errors import NotFoundError
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest


def show(request: PageRequest, **context: Any) -> Response:
    return request.render(
        "suspensions.html",
        suspensions=request.reach.suspensions(),
        may_lift=_may_lift(request),
        typed=request.form or request.query,
        **context,
    )


def _may_lift(request: PageRequest) -> Callable[[Suspension], bool]:
    """A tenant's administrator lifts only what the tenant's own accounts and keys have suspended."""
    if request.can_manage:
        return lambda _: True
    own = {account.principal.id for account in request.reach.accounts()}
    own |= {KEY_PREFIX + key.name for key in request.console.host.keys.all(request.reach.tenant)}
    return lambda suspension: suspension.tenant is not None and suspension.by in own


def change(request: PageRequest) -> Response:
    action, by = request.form.get("action"), request.principal
    principal, tenant = (request.form.get(name, "").strip() or None for name in ("principal", "tenant"))
    try:
        if action == "lift":
            everyone = not (principal or tenant)
            request.registry.unsuspend(principal=principal, tenant=tenant, everyone=everyone, by=by)
            # Not to the list, where a second click would lift the next one.
            return request.redirect(request.url("/overview"), notice=Notice.UNSUSPENDED)
        if action not in ("suspend", "everyone"):
            raise request.stale_form()
        request.registry.suspend(principal=principal, tenant=tenant, everyone=action == "everyone", by=by)
    except NotFoundError as error:  # It is the caller who was not found, and not the page.
        raise PageError(404, request.translator.reason(error.reason)) from error
    strangers = [(each.principal, each.tenant) for each in request.reach.suspensions() if not each.has_called]
    if action == "suspend" and (principal, tenant or by.tenant) in strangers:
        doubt = request.translate(
            "That name is suspended, but no call on record has it. If it is misspelt, nobody is stopped.",
            "该名称已被暂停，但调用记录中没有它。如果拼写有误，则没有拦住任何人。",
        )
        return show(request, error=doubt)
    return request.redirect(request.url("/overview/suspensions"), notice=Notice.SUSPENDED)


pages = [
    Page("GET", "/overview/suspensions", Access.ADMIN, show),
    Page("POST", "/overview/suspensions", Access.ADMIN, change, on_error=show),
]
