"""The stop switch: who is suspended, suspending and lifting."""

from typing import Any

from starlette.responses import Response

from toolcrib.server.console.labels import Notice
from toolcrib.server.console.requests import Access, Page, PageRequest


def show(request: PageRequest, **context: Any) -> Response:
    return request.render(
        "suspensions.html",
        suspensions=request.reach.suspensions(),
        typed=request.form or request.query,
        **context,
    )


def change(request: PageRequest) -> Response:
    form = request.form
    principal, tenant = (form.get(name, "").strip() or None for name in ("principal", "tenant"))
    match form.get("action"):
        case "suspend":
            request.registry.suspend(principal=principal, tenant=tenant, by=request.principal)
        case "everyone":
            request.registry.suspend(everyone=True, by=request.principal)
        case "lift":
            everyone = not (principal or tenant)
            request.registry.unsuspend(
                principal=principal, tenant=tenant, everyone=everyone, by=request.principal
            )
            return request.redirect(request.url("/overview/suspensions"), notice=Notice.UNSUSPENDED)
        case _:
            raise request.stale_form()
    return request.redirect(request.url("/overview/suspensions"), notice=Notice.SUSPENDED)


pages = [
    Page("GET", "/overview/suspensions", Access.ADMIN, show),
    Page("POST", "/overview/suspensions", Access.ADMIN, change, on_error=show),
]
