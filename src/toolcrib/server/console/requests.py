"""One request to the console: who makes it, what they may see, and how it is answered."""

from __future__ import annotations

import hashlib
import re
import secrets
import time
from collections.abc import Callable
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from toolcrib.approvals.access import ADMIN, Via, sees_all_approvals
from toolcrib.approvals.factors.errors import MESSAGES, FactorError
from toolcrib.calls import Principal
from toolcrib.errors import ToolcribError
from toolcrib.server.console.language import LANGUAGES, Words, catalog, preferred_language
from toolcrib.server.replies import route_path
from toolcrib.store.accounts import Account

if TYPE_CHECKING:
    from toolcrib.server.console.app import Console

THEMES = ("auto", "light", "dark")


class Problem(ToolcribError):
    """Why a request is refused, in the reader's language."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class PageRequest:
    def __init__(self, console: Console, request: Request, form: dict[str, str]) -> None:
        self.console = console
        self.registry = console.registry
        self.request = request
        self.form = form
        self.query = request.query_params
        self.prefix = quote(request.scope.get("root_path", "").rstrip("/")) or console.public_prefix
        self.signed_in: Account | None = None
        self._cookies: dict[str, tuple[str, int | None]] = {}

        cookies = request.cookies
        language = cookies.get("toolcrib_language", "")
        if language not in LANGUAGES:
            language = preferred_language(request.headers.get("accept-language", ""))
        self.words = Words(language, cookies.get("toolcrib_zone", ""))
        self.say = self.words.say
        self.theme = theme if (theme := cookies.get("toolcrib_theme")) in THEMES else "auto"

        self._is_secure = request.url.scheme == "https" or (console.service.url or "").startswith("https:")
        # With these prefixes, a neighbouring subdomain or a plain HTTP page cannot plant the cookie.
        guard = "" if not self._is_secure else "__Secure-" if self.prefix else "__Host-"
        self._session_cookie = f"{guard}toolcrib_session"
        self.token = cookies.get(self._session_cookie, "")
        """Names the session. Before sign-in it names none, and only ties forms to this browser."""
        if not re.fullmatch(r"[\w-]{43}", self.token, re.ASCII):
            self.use_token(secrets.token_urlsafe(32))

    # Who

    @property
    def account(self) -> Account:
        assert self.signed_in is not None, "Only a page that is open to anyone has no account."
        return self.signed_in

    @cached_property
    def principal(self) -> Principal:
        return self.account.principal

    @property
    def address(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def csrf(self) -> str:
        return hashlib.sha256(f"form {self.token}".encode()).hexdigest()

    def has(self, *roles: str) -> bool:
        return any(role in self.account.roles for role in roles)

    @property
    def manages(self) -> bool:
        return self.has(ADMIN)

    @property
    def reviews(self) -> bool:
        """May see every approval, and the tools."""
        return sees_all_approvals(self.principal, Via.CONSOLE)

    @property
    def decides(self) -> bool:
        """Has an inbox, if only for the calls that a policy rule gives to one of their roles."""
        return self.has(*self.console.roles)

    @cached_property
    def waiting(self) -> int:
        """How many requests are in this person's inbox."""
        return self.console.runtime.calls.approvals.count_pending(self.principal, Via.CONSOLE)

    # Where

    def url(self, path: str, *parts: str, **query: object) -> str:
        """An address in the console. `parts` are quoted, and empty values are left out."""
        asked = urlencode({name: value for name, value in query.items() if value}, errors="replace")
        quoted = "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)
        return f"{self.prefix}{path}{quoted}{'?' * bool(asked)}{asked}"

    @property
    def origin(self) -> str:
        """The scheme and host by which people reach the console."""
        url = urlsplit(self.console.service.settings.public_url or str(self.request.base_url))
        return f"{url.scheme}://{url.netloc}"

    @property
    def path(self) -> str:
        return route_path(self.request.scope)

    @property
    def here(self) -> str:
        """This page's address below the prefix, to come back to."""
        asked = self.request.scope["query_string"].decode("latin-1")
        return f"{quote(self.path, errors='replace')}{'?' * bool(asked)}{asked}"

    @property
    def page_number(self) -> int:
        text = self.query.get("page", "")
        return int(text) if re.fullmatch(r"[1-9][0-9]{0,5}", text) else 1

    def back(self, target: str) -> Response:
        """Go to an address that the request named, if it is one of ours."""
        is_ours = re.fullmatch(r"/[a-z][!-\[\]-~]*", target) and "/." not in unquote(target).partition("?")[0]
        return self.redirect(self.url(target if is_ours else "/"))

    # Answering

    def render(self, template: str, *, status: int = 200, **values: Any) -> Response:
        # Only our own sentences are shown, whoever set the cookie.
        notice = (
            ""
            if "x-live" in self.request.headers
            else unquote(self.request.cookies.get("toolcrib_notice", ""))
        )
        if notice:
            self.set_cookie("toolcrib_notice", "", 0)
        shared = {
            "visit": self,
            "url": self.url,
            "release": self.console.release,
            "_": self.say,
            "words": self.words,
            "label": self.words.label,
            "now": time.time(),
            "zone": f"UTC{datetime.now(self.words.zone).isoformat()[-6:]}",
            "notice": self.say(notice) if notice in catalog()["pages"] and "{" not in notice else "",
            "error": "",
        }
        return HTMLResponse(self.console.templates.get_template(template).render(shared | values), status)

    def redirect(self, url: str, *, notice: str = "") -> Response:
        if notice:
            self.set_cookie("toolcrib_notice", quote(notice), 30)
        return RedirectResponse(url, 303)

    def explain(self, error: ToolcribError) -> dict[str, Any]:
        """The `status` and `error` with which to show a form again."""
        if isinstance(error, Problem):
            return {"status": error.status, "error": str(error)}
        if isinstance(error, FactorError):
            status = 429 if error.why in ("tries", "sends") else 403
            return {"status": status, "error": self.say(MESSAGES[error.why], minutes=error.minutes)}
        return {"status": 409, "error": self.words.reason(error.reason) or str(error)}

    def use_token(self, token: str) -> None:
        self.token = token
        self.set_cookie(self._session_cookie, token, None)

    def set_cookie(self, name: str, value: str, seconds: int | None) -> None:
        self._cookies[name] = value, seconds

    def finish(self, response: Response) -> Response:
        for name, (value, seconds) in self._cookies.items():
            # Lax, so that the link in a notification opens signed in. No GET changes anything.
            response.set_cookie(
                name,
                value,
                seconds,
                path=self.prefix or "/",
                secure=self._is_secure,
                httponly=True,
                samesite="lax",
            )
        return response


class Who(Enum):
    """Who may open a page. All but the first name an attribute of `PageRequest`."""

    ANYONE = "anyone"
    SIGNED_IN = "signed_in"
    DECIDERS = "decides"
    REVIEWERS = "reviews"
    ADMINS = "manages"

    def admits(self, visit: PageRequest) -> bool:
        return self is Who.ANYONE or bool(visit.signed_in and getattr(visit, self.value))


class Page(NamedTuple):
    method: str
    path: str
    who: Who
    handler: Callable[..., Response]
    """Given the visit and the path's parameters, on a worker thread."""
    again: Callable[..., Response] | None = None
    """Shows the form again, with a `status` and an `error`, when the handler refuses it."""
