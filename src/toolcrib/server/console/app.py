"""The console as an ASGI app: its routes, and the checks that every one of them passes."""

import hashlib
import hmac
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from toolcrib.approvals.access import ADMIN, APPROVER
from toolcrib.approvals.factors.second_factors import SecondFactors
from toolcrib.checks import make
from toolcrib.errors import NotFoundError, StoreError, ToolcribError, log
from toolcrib.server.console.pages import (
    account,
    activity,
    approvals,
    authentication,
    overview,
    people,
    tools,
)
from toolcrib.server.console.rendering import environment
from toolcrib.server.console.requests import Page, PageRequest, Problem, Who
from toolcrib.server.console.settings import ConsoleSettings
from toolcrib.server.console.statistics import Statistics
from toolcrib.server.service import Service
from toolcrib.store.accounts import Accounts

PAGES = [
    page
    for section in (authentication, approvals, tools, activity, overview, people, account)
    for page in section.pages
]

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
    prefixes = {"static", *(page.path.split("/")[1] for page in PAGES)}
    return dict.fromkeys(prefixes, Console(service, settings)) if settings.enabled else {}


class Console:
    def __init__(self, service: Service, settings: ConsoleSettings) -> None:
        self.service = service
        self.settings = settings
        self.registry = service.registry
        self.runtime = runtime = service.runtime
        self.accounts = Accounts(runtime.store.database)
        self.factors = SecondFactors(runtime.store.database, runtime.calls.approvals)
        self.statistics = Statistics(runtime.store.database)
        self.roles = list(dict.fromkeys([APPROVER, ADMIN, *(r.role for r in runtime.policy.rules if r.role)]))
        """The roles that mean something here."""
        self.public_prefix = urlsplit(service.settings.public_url or "").path.rstrip("/")
        """For a proxy that takes the prefix off without telling us."""

        self._files = {
            path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("static").iterdir())
        }
        self.templates = environment()
        self.release = hashlib.sha256(b"".join(self._files.values())).hexdigest()[:12]

        routes = [Route(page.path, partial(self._answer, page), methods=[page.method]) for page in PAGES]
        routes.append(Route("/static/{name}", self._file))
        routes.append(Route("/{rest:path}", partial(self._answer, _NOWHERE), methods=["GET", "POST"]))
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    async def _file(self, request: Request) -> Response:
        if (content := self._files.get(name := request.path_params["name"])) is None:
            return Response(status_code=404, headers=_HEADERS)
        headers = _HEADERS | {"cache-control": "public, max-age=31536000, immutable"}  # Named with `release`.
        return Response(content, headers=headers, media_type=_TYPES[Path(name).suffix])

    async def _answer(self, page: Page, request: Request) -> Response:
        body = await request.body() if request.method == "POST" else b""
        response = await run_in_threadpool(self._visit, page, request, body)
        response.headers.update(_HEADERS)
        return response

    def _visit(self, page: Page, request: Request, body: bytes) -> Response:
        visit = PageRequest(self, request, {})
        try:
            visit.signed_in = self.accounts.of_session(visit.token)
            if visit.signed_in is None and page.who is not Who.ANYONE:
                if request.method == "POST":
                    raise Problem(401, visit.say("You are signed out, so nothing was changed."))
                wanted = "" if visit.path == "/" else visit.here
                return visit.finish(visit.redirect(visit.url("/sign-in", next=wanted)))
            if not page.who.admits(visit):
                raise Problem(403, visit.say("Your account lacks the role for this. Ask an administrator."))
            if request.method == "POST":
                visit.form = _own_form(visit, body)
            return visit.finish(_handle(page, visit))
        except StoreError as error:
            log.error("%s", error)
            problem: ToolcribError = Problem(
                503, visit.say("The store cannot be reached. Try again shortly.")
            )
        except NotFoundError:
            problem = Problem(404, visit.say("There is nothing at this address. It may have been removed."))
        except ToolcribError as error:
            problem = error
        return visit.finish(visit.render("problem.html", **visit.explain(problem)))


def _handle(page: Page, visit: PageRequest) -> Response:
    parameters = visit.request.path_params
    try:
        return page.handler(visit, **parameters)
    except ToolcribError as error:
        if page.again is None or isinstance(error, StoreError | NotFoundError):
            raise
        return page.again(visit, **parameters, **visit.explain(error))


def _own_form(visit: PageRequest, body: bytes) -> dict[str, str]:
    """The fields of a form, if it came from one of our pages in this browser."""
    try:
        form = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True, max_num_fields=5000))
    except ValueError:
        form = {}
    is_elsewhere = visit.request.headers.get("sec-fetch-site", "same-origin") != "same-origin"
    if is_elsewhere or not hmac.compare_digest(form.get("csrf", "").encode(), visit.csrf.encode()):
        raise Problem(403, visit.say("This form is out of date. Go back, reload the page and try again."))
    return form


def _nowhere(visit: PageRequest, rest: str) -> Response:
    raise NotFoundError(rest)


_NOWHERE = Page("GET", "", Who.SIGNED_IN, _nowhere)
