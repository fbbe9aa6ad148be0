"""A connection for each caller to an MCP server behind a URL, since a server ties a session to its user.

Used only on the source's loop.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import Context
from math import inf

import anyio
import httpx2
from anyio.abc import TaskGroup
from mcp import Client

from toolcrib.sources.mcp.eliciting import Users
from toolcrib.sources.mcp.endpoint import EndpointLink, either_transport
from toolcrib.sources.mcp.link import Link
from toolcrib.sources.mcp.requester import Requester
from toolcrib.sources.settings import Settings
from toolcrib.sources.upstream import first_error

_IDLE_SECONDS = 300
_MOST_IDLE = 100

NewClient = Callable[[Link, str, Users], Client]


class Session:
    client: Client
    requester: Requester
    link: EndpointLink

    def __init__(self) -> None:
        self.requests = 0
        self.is_spent = False
        """It takes no new request, and ends after its last."""
        self.failure: BaseException | None = None
        self.opened, self.closing = asyncio.Event(), asyncio.Event()
        self.timer: asyncio.TimerHandle | None = None

    def spend(self) -> None:
        self.is_spent = True
        if not self.requests:
            self.closing.set()


class Sessions:
    def __init__(self, settings: Settings, new_client: NewClient, tasks: TaskGroup) -> None:
        self._settings, self._new_client, self._tasks = settings, new_client, tasks
        self._open: dict[str, Session] = {}
        """By owner, the least recently used first."""

    @asynccontextmanager
    async def of(self, owner: str, auth: httpx2.Auth) -> AsyncIterator[Session]:
        """Raises what kept it from opening."""
        if (session := self._open.pop(owner, None)) is None or session.is_spent:
            session = Session()
            # With no context, or the first call's conversation and trace would stay with it.
            Context().run(self._tasks.start_soon, self._keep, owner, session, auth)
        self._open[owner] = session
        session.requests += 1
        if session.timer:
            session.timer.cancel()
        try:
            await session.opened.wait()
            if session.failure:
                raise session.failure
            yield session
        finally:
            session.requests -= 1
            if not session.requests:
                self._rest(session)

    def _rest(self, session: Session) -> None:
        if session.is_spent:
            session.closing.set()
            return
        session.timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, session.spend)
        if len(self._open) > _MOST_IDLE:
            for idle in [each for each in self._open.values() if not each.requests][:-_MOST_IDLE]:
                idle.spend()

    async def _keep(self, owner: str, session: Session, auth: httpx2.Auth) -> None:
        async def connect(link: EndpointLink, mode: str) -> None:
            users = Users()
            with anyio.move_on_after(self._settings.connect_timeout_seconds) as scope:
                async with self._new_client(link, mode, users) as client:
                    scope.deadline = inf
                    session.client, session.requester, session.link = client, Requester(client, users), link
                    session.opened.set()
                    try:
                        await session.closing.wait()
                    finally:
                        scope.deadline = anyio.current_time() + 2  # A hung server may not take our goodbye.

        failure: BaseException = TimeoutError()
        try:
            await either_transport(self._settings, session.spend, auth, connect)
        except Exception as error:  # noqa: BLE001 - it is raised for whoever waits
            failure = first_error(error)
        finally:
            session.is_spent = True
            if not session.opened.is_set():
                session.failure = failure
                session.opened.set()
            if session.timer:
                session.timer.cancel()
            if self._open.get(owner) is session:
                del self._open[owner]
