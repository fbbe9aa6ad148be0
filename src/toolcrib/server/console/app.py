"""The console as an ASGI app: its routes, and the checks that every one of them passes."""

import hmac
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from toolcrib.base.checks import make
from toolcrib.base.errors import NotFoundError, StoreError, ToolcribError
from toolcrib.server.console.pages import (
    account,
    activity,
    approvals,
    authentication,
    connections,
    conversation,
    overview,
    people,
    policy,
    sign_on,
    suspensions,
    tools,
    verification,
)
from toolcrib.server.console.requests import Access, Page, PageRequest
from toolcrib.server.console.settings import ConsoleSettings
from toolcrib.server.console.state import ConsoleState
from toolcrib.server.replies import Refusal
from toolcrib.server.service import Service

PAGES = [
    *authentication.pages,
    *sign_on.pages,
    *approvals.pages,
    *tools.pages,
    *verification.pages,  # Before a call's page, whose address would match.
    *activity.pages,
    *conversation.pages,
    *overview.pages,
    *suspensions.pages,
    *policy.pages,
    *people.pages,
    *account.pages,
    *connections.pages,
]

# Decoding a form can take 80 times its size.
_FORM_BYTES, _PUBLIC_FORM_BYTES = 1 << 20, 64 << 10
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def console_routes(service: Service) -> dict[str, ASGIApp]:
    """The console, under the first part of each of its paths."""
    settings = make(ConsoleSettings, "[console]", service.settings.console)
    if not settings.enabled:
        return {}
    service.runtime.console_for = partial(connections.console_for, service)
    prefixes = {"static", *(page.path.split("/")[1] for page in PAGES)}
    return dict.fromkeys(prefixes, ConsoleApp(ConsoleState(service, settings)))


class ConsoleApp:
    def __init__(self, console: ConsoleState) -> None:
        self._console = console
        routes = [Route(page.path, partial(self._endpoint, page), methods=[page.method]) for page in PAGES]
        routes.append(Route("/static/{name}", self._static_file))
        routes.append(Route("/{rest:path}", partial(self._endpoint, _NOT_FOUND), methods=["GET", "POST"]))
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    async def _static_file(self, http: Request) -> Response:
        if (content := self._console.static_files.get(name := http.path_params["name"])) is None:
            return Response(status_code=404, headers=_HEADERS)
        # Their addresses change with `static_version`.
        headers = _HEADERS | {"cache-control": "public, max-age=31536000, immutable"}
        return Response(content, headers=headers, media_type=_TYPES[Path(name).suffix])

    async def _endpoint(self, page: Page, http: Request) -> Response:
        body = await http.body() if http.method == "POST" else b""
        if len(body) > (limit := _PUBLIC_FORM_BYTES if page.access is Access.PUBLIC else _FORM_BYTES):
            raise Refusal(413, f"The form is over the limit of {limit} bytes.")
        response = await run_in_threadpool(self._respond, page, http, body)
        response.headers.update(_HEADERS)
        return response

    def _respond(self, page: Page, http: Request, body: bytes) -> Response:
        request = PageRequest(self._console, http)
        try:
            request.signed_in = self._console.accounts.of_session(request.token)
            if request.signed_in is None and page.access is not Access.PUBLIC:
                if http.method == "POST":
                    raise request.refusal(
                        401, "You are signed out, so nothing was changed.", "登录已失效，操作没有执行。"
                    )
                wanted = "" if request.path == "/" else request.path_and_query
                return request.finish(request.redirect(request.url("/sign-in", next=wanted)))
            request.require(page.access.allows(request))
            if http.method == "POST":
                request.form = _checked_form(request, body)
            return request.finish(_handle(page, request))
        except ToolcribError as error:
            return request.finish(request.render("error.html", **request.error_context(error)))


def _handle(page: Page, request: PageRequest) -> Response:
    parameters = request.http.path_params
    try:
        return page.handler(request, **parameters)
    except ToolcribError as error:
        if page.on_error is None or isinstance(error, StoreError | NotFoundError):
            raise
        return page.on_error(request, **parameters, **request.error_context(error))


def _checked_form(request: PageRequest, body: bytes) -> dict[str, str]:
    """The fields of a form, if it came from one of our pages in this browser."""
    try:
        form = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True, max_num_fields=5000))
    except ValueError:
        form = {}
    is_cross_origin = request.http.headers.get("sec-fetch-site", "same-origin") != "same-origin"
    if is_cross_origin or not hmac.compare_digest(form.get("csrf", "").encode(), request.csrf.encode()):
        raise request.stale_form(403)
    return form


def _not_found(request: PageRequest, rest: str) -> Response:
    raise NotFoundError(rest)


_NOT_FOUND = Page("GET", "", Access.SIGNED_IN, _not_found)
