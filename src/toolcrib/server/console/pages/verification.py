"""Whether the audit log verifies. Opening the page shows the last result, and reads nothing."""

from typing import Any

from starlette.responses import Response

from toolcrib.server.console.requests import Access, Page, PageRequest


def show(request: PageRequest, **context: Any) -> Response:
    has_key = request.console.host.has_audit_key
    return request.render(
        "verification.html", check=request.console.verifier.latest, has_key=has_key, **context
    )


def start(request: PageRequest) -> Response:
    if not request.console.verifier.start(request.form.get("checkpoint", "").strip() or None):
        raise request.refusal(
            409, "The log is being verified already. Wait for that to end.", "日志正在校验中，请等它结束。"
        )
    return request.redirect(request.url("/activity/verification"))


pages = [
    Page("GET", "/activity/verification", Access.MANAGE, show),
    Page("POST", "/activity/verification", Access.MANAGE, start, on_error=show),
]
