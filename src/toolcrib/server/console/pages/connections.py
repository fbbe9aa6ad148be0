"""One's own accounts at upstreams.

A link carries no authority. Whoever opens it signs in first, and is refused unless it names them. Only the
same person, in the same browser session, can finish. So nobody can attach their account to your agent,
or trick you into attaching yours to theirs.
"""

from urllib.parse import urlsplit

from starlette.responses import Response

from toolcrib.api.host import ACCOUNT_PREFIX, TOKEN_PREFIX
from toolcrib.base import reasons
from toolcrib.base.calls import Principal
from toolcrib.base.errors import NotFoundError
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest
from toolcrib.server.service import Service
from toolcrib.sources.oauth.logins import Logins, State, owner_of
from toolcrib.sources.upstream import Upstream


def console_for(service: Service, caller: Principal) -> str | None:
    """None for a caller who is nobody in the console, such as an API key."""
    prefixes = (ACCOUNT_PREFIX, TOKEN_PREFIX) if "sso" in service.settings.console else ACCOUNT_PREFIX
    return service.console_url if caller.id.startswith(prefixes) else None


def of(request: PageRequest) -> dict[str, State]:
    return {name: logins.state(request.principal) for name, logins in _sources(request).items()}


def begin(request: PageRequest, source: str) -> Response:
    """Nothing is connected until the person goes on. They see where to, since the upstream chose it."""
    logins, owner = _source(request, source), owner_of(request.principal)
    if request.query.get("for", owner) != owner:
        raise PageError(403, request.translator.reason(reasons.NOT_YOUR_CONNECTION()))
    link = logins.begin(request.principal, request.token, request.origin + request.prefix)
    return request.render("connect.html", source=source, link=link, host=urlsplit(link).netloc)


def finish(request: PageRequest, source: str, issuer: str) -> Response:
    address = request.origin + request.prefix + request.path_and_query
    _source(request, source).finish(request.principal, request.token, address)
    return request.redirect(request.url("/account"), notice=Notice.CONNECTED)


def remove(request: PageRequest) -> Response:
    logins = _source(request, request.form.get("source", ""))
    is_revoked = logins.remove(request.principal, by=request.principal)
    notice = Notice.DISCONNECTED if is_revoked else Notice.DISCONNECTED_HERE
    return request.redirect(request.url("/account"), notice=notice)


def _sources(request: PageRequest) -> dict[str, Logins]:
    sources = request.console.runtime.sources
    return {each.name: each.logins for each in sources if isinstance(each, Upstream) and each.logins}


def _source(request: PageRequest, name: str) -> Logins:
    if (logins := _sources(request).get(name)) is None:
        raise NotFoundError(name)
    return logins


pages = [
    Page("GET", "/connect/{source}", Access.SIGNED_IN, begin),
    Page("GET", "/connect/{source}/{issuer}", Access.SIGNED_IN, finish),
    Page("POST", "/account/disconnect", Access.SIGNED_IN, remove),
]
