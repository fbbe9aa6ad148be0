"""The stop switch: who is suspended, suspending and lifting."""

from typing import Any

from starlette.responses import Response

from toolcrib.base.errors import NotFoundError
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest


def show(request: PageRequest, **context: Any) -> Response:
    return request.render(
        "suspensions.html",
        suspensions=request.reach.suspensions(),
        typed=request.form or request.query,
        **context,
    )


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
