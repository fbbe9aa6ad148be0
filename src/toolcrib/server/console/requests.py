"""One request to the console: who makes it, what they may see, and how it is answered."""

import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from toolcrib.api.host import Account, Reach
from toolcrib.approvals.access import ADMIN, Via, manages_tools, sees_all_approvals
from toolcrib.approvals.factors.errors import FactorError
from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal
from toolcrib.base.errors import NotFoundError, StoreError, ToolcribError, log
from toolcrib.base.messages import LANGUAGES
from toolcrib.server.access import is_suspended
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.language import Translator, preferred_language
from toolcrib.server.console.state import ConsoleState
from toolcrib.server.replies import route_path

THEMES = ("auto", "light", "dark")
CONFIRMED_COOKIE = "toolcrib_confirmed"

_FACTOR_LIMITS = (reasons.TOO_MANY_TRIES, reasons.TOO_MANY_CODES)


class PageError(ToolcribError):
    """Why a request is refused, in the reader's language."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class PageRequest:
    def __init__(self, console: ConsoleState, http: Request) -> None:
        self.console = console
        self.registry = console.registry
        self.http = http
        self.form: dict[str, str] = {}
        self.query = http.query_params
        self.prefix = quote(http.scope.get("root_path", "").rstrip("/")) or console.public_prefix
        self.signed_in: Account | None = None
        self._cookies: dict[str, tuple[str, int | None]] = {}

        cookies = http.cookies
        language = cookies.get("toolcrib_language", "")
        if language not in LANGUAGES:
            language = preferred_language(http.headers.get("accept-language", ""))
        self.translator = Translator(language, cookies.get("toolcrib_zone", ""))
        self.translate = self.translator.translate
        self.theme = theme if (theme := cookies.get("toolcrib_theme")) in THEMES else "auto"

        self._is_secure = http.url.scheme == "https" or (console.service.url or "").startswith("https:")
        # With these prefixes, a neighbouring subdomain or a plain HTTP page cannot plant the cookie.
        cookie_prefix = "" if not self._is_secure else "__Secure-" if self.prefix else "__Host-"
        self._session_cookie = f"{cookie_prefix}toolcrib_session"
        self.token = cookies.get(self._session_cookie, "")
        """Names the session. Before sign-in it names none, and only ties forms to this browser."""
        if not re.fullmatch(r"[\w-]{43}", self.token, re.ASCII):
            self.use_token(secrets.token_urlsafe(32))

    # The account and its permissions

    @property
    def account(self) -> Account:
        assert self.signed_in is not None, "Only a page that is open to anyone has no account."
        return self.signed_in

    @cached_property
    def is_suspended(self) -> bool:
        return is_suspended(self.console.host, self.account.principal)

    @cached_property
    def principal(self) -> Principal:
        """With no roles while they are suspended, which leaves them only their own account."""
        return replace(self.account.principal, roles=()) if self.is_suspended else self.account.principal

    @cached_property
    def reach(self) -> Reach:
        """Pages read calls, approvals and other people's accounts only here."""
        return self.console.host.reach(self.principal, Via.CONSOLE)

    @property
    def client_address(self) -> str:
        return self.http.client.host if self.http.client else ""

    @property
    def csrf(self) -> str:
        return hashlib.sha256(f"form {self.token}".encode()).hexdigest()

    @cached_property
    def is_confirmed(self) -> bool:
        """Whether they have just signed in afresh at the identity provider, in this browser."""
        return self.console.accounts.is_confirmed(self.account, self.http.cookies.get(CONFIRMED_COOKIE, ""))

    def has_role(self, *roles: str) -> bool:
        return any(role in self.principal.roles for role in roles)

    @property
    def is_admin(self) -> bool:
        return self.has_role(ADMIN)

    @property
    def can_manage(self) -> bool:
        """May change the tools, and see what is common to all tenants."""
        return manages_tools(self.principal)

    @property
    def can_review(self) -> bool:
        """May see every approval, and the tools."""
        return sees_all_approvals(self.principal, Via.CONSOLE)

    @property
    def can_decide(self) -> bool:
        """Has an inbox, if only for the calls that a policy rule gives to one of their roles."""
        return self.has_role(*self.console.roles)

    def refusal(self, status: int, en: str, zh: str, /, **values: object) -> PageError:
        return PageError(status, self.translate(en, zh, **values))

    def stale_form(self, status: int = 400) -> PageError:
        return self.refusal(
            status,
            "This form is out of date. Go back, reload the page and try again.",
            "表单已失效，请返回并刷新页面后重试。",
        )

    def require(self, is_allowed: bool) -> None:
        if not is_allowed and self.is_suspended:
            raise self.refusal(403, "Your account is suspended.", "你的账号已被暂停。")
        if not is_allowed:
            raise self.refusal(
                403,
                "Your account lacks the role for this. Ask an administrator.",
                "你的账号没有所需的角色，请联系管理员。",
            )

    @cached_property
    def pending_count(self) -> int:
        """How many requests are in this person's inbox."""
        return self.reach.count_pending()

    @cached_property
    def unknown_count(self) -> int:
        """How many calls wait for this person to settle them."""
        return self.reach.count_unknown() if self.is_admin else 0

    # URLs

    def url(self, path: str, *parts: str, **query: object) -> str:
        """An address in the console. `parts` are quoted, and empty values are left out."""
        encoded = urlencode({name: value for name, value in query.items() if value}, errors="replace")
        quoted = "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)
        return f"{self.prefix}{path}{quoted}{'?' * bool(encoded)}{encoded}"

    def tool_url(self, name: str) -> str:
        """Empty for a tool that has no page here: a coding agent's own, or another replica's."""
        return self.url("/tools", name) if self.console.runtime.catalog.find(name) else ""

    @property
    def origin(self) -> str:
        """The scheme and host by which people reach the console."""
        url = urlsplit(self.console.service.settings.public_url or str(self.http.base_url))
        return f"{url.scheme}://{url.netloc}"

    @property
    def path(self) -> str:
        return route_path(self.http.scope)

    @property
    def path_and_query(self) -> str:
        """This page's address below the prefix, to come back to."""
        encoded = self.http.scope["query_string"].decode("latin-1")
        return f"{quote(self.path, errors='replace')}{'?' * bool(encoded)}{encoded}"

    @property
    def page_number(self) -> int:
        text = self.query.get("page", "")
        return int(text) if re.fullmatch(r"[1-9][0-9]{0,5}", text) else 1

    def redirect_back(self, target: str) -> Response:
        """Go to an address that the request named, if it is one of ours."""
        is_local = (
            re.fullmatch(r"/[a-z][!-\[\]-~]*", target) and "/." not in unquote(target).partition("?")[0]
        )
        return self.redirect(self.url(target if is_local else "/"))

    # Responses

    @property
    def is_live(self) -> bool:
        """The page's script is asking, to bring it up to date."""
        return "x-live" in self.http.headers

    def render(
        self, template: str, *, status: int = 200, notice: Notice | None = None, **values: Any
    ) -> Response:
        if not notice and not self.is_live:
            notice = Notice.__members__.get(self.http.cookies.get("toolcrib_notice", ""))
        if notice:
            self.set_cookie("toolcrib_notice", "", 0)
        shared = {
            "request": self,
            "url": self.url,
            "static_version": self.console.static_version,
            "_": self.translate,
            "translator": self.translator,
            "label": self.translator.label,
            "now": clock.now(),
            "zone": f"UTC{clock.moment().astimezone(self.translator.zone).isoformat()[-6:]}",
            "notice": notice.value(self.translator.language) if notice else "",
            "error": "",
        }
        return HTMLResponse(self.console.templates.get_template(template).render(shared | values), status)

    def redirect(self, url: str, *, notice: Notice | None = None) -> Response:
        if notice:
            self.set_cookie("toolcrib_notice", notice.name, 30)
        return RedirectResponse(url, 303)

    def error_context(self, error: ToolcribError) -> dict[str, Any]:
        """The `status` and `error` that a page shows for it, in the reader's language."""
        status, text = 409, self.translator.reason(error.reason) or str(error)
        if isinstance(error, PageError):
            status = error.status
        elif isinstance(error, FactorError):
            status = 429 if any(limit.matches(error.reason) for limit in _FACTOR_LIMITS) else 403
        elif isinstance(error, NotFoundError):
            status = 404
            text = self.translate(
                "There is nothing at this address. It may have been removed.",
                "找不到这个页面，内容可能已被删除。",
            )
        elif isinstance(error, StoreError):
            log.error("%s", error)
            status = 503
            text = self.translate(
                "The store cannot be reached. Try again shortly.", "暂时无法连接数据库，请稍后再试。"
            )
        return {"status": status, "error": text}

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


class Access(Enum):
    """Who may open a page."""

    PUBLIC = auto()
    SIGNED_IN = auto()
    DECIDE = auto()
    REVIEW = auto()
    ADMIN = auto()
    MANAGE = auto()

    def allows(self, request: PageRequest) -> bool:
        if request.signed_in is None:
            return self is Access.PUBLIC
        return {
            Access.DECIDE: request.can_decide,
            Access.REVIEW: request.can_review,
            Access.ADMIN: request.is_admin,
            Access.MANAGE: request.can_manage,
            Access.SIGNED_IN: True,
            Access.PUBLIC: True,
        }[self]


class Page(NamedTuple):
    method: str
    path: str
    access: Access
    handler: Callable[..., Response]
    """Given the request and the path's parameters, on a worker thread."""
    on_error: Callable[..., Response] | None = None
    """Shows the form again, with a `status` and an `error`, when the handler refuses it."""
