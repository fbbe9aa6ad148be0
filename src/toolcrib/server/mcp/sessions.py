"""A share of the older handshake's sessions for each caller, since many clients never end theirs.

Nobody is refused a session. One that is ended to make room answers 404, and its client opens another.
"""

import time
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Message, Receive, Scope, Send

IDLE_SECONDS = 30 * 60
MOST_FOR_ONE = 1000
MOST = 10_000
_HEADER = b"mcp-session-id"


@dataclass(slots=True)
class _Session:
    id: bytes
    owner: str
    user: object
    """As the SDK knows its owner."""
    requests: int = 0
    used_at: float = field(default_factory=time.monotonic)


class Sessions:
    """Stands before the SDK's session manager."""

    def __init__(self, manager: ASGIApp) -> None:
        self._manager = manager
        # Both with the least recently used first.
        self._all: dict[bytes, _Session] = {}
        self._by_owner: dict[str, dict[bytes, _Session]] = {}

    async def serve(self, owner: str, id: bytes | None, scope: Scope, receive: Receive, send: Send) -> None:
        if id is None:
            await self._open(owner, scope, receive, send)
        elif (session := self._by_owner.get(owner, {}).get(id)) is None:
            await self._manager(scope, receive, send)
        else:
            await self._use(session, scope, receive, send)

    async def _open(self, owner: str, scope: Scope, receive: Receive, send: Send) -> None:
        ending: list[_Session] = []

        async def noting(message: Message) -> None:
            if message.get("status") == 200 and (id := dict(message["headers"]).get(_HEADER)):
                self._add(_Session(id, owner, scope["user"]))
                # Chosen before the client hears: its next requests would change which is the least used.
                while surplus := self._surplus(owner):
                    self._forget(surplus)
                    ending.append(surplus)
            await send(message)

        try:
            await self._manager(scope, receive, noting)
        finally:
            for session in ending:
                await self._end(session)

    async def _use(self, session: _Session, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting(message: Message) -> None:
            if scope["method"] == "DELETE" and message.get("status") == 200:
                self._forget(session)
            await send(message)

        session.requests += 1
        try:
            await self._manager(scope, receive, noting)
        finally:
            session.requests -= 1
            session.used_at = time.monotonic()
            if self._forget(session):
                self._add(session)

    def _surplus(self, owner: str) -> _Session | None:
        own = self._by_owner.get(owner, {})
        if len(own) > MOST_FOR_ONE:
            return _least_used(own)
        if len(self._all) <= MOST:
            return None
        oldest = _least_used(self._all)
        if not oldest.requests and time.monotonic() - oldest.used_at > IDLE_SECONDS:
            return oldest  # The SDK has ended it already.
        return _least_used(max(self._by_owner.values(), key=len))

    async def _end(self, session: _Session) -> None:
        """As its client should have."""

        async def receive() -> Message:
            return {"type": "http.request"}

        async def send(_: Message) -> None:
            pass

        scope = {"type": "http", "method": "DELETE", "headers": [(_HEADER, session.id)], "user": session.user}
        await self._manager(scope, receive, send)

    def _add(self, session: _Session) -> None:
        self._all[session.id] = self._by_owner.setdefault(session.owner, {})[session.id] = session

    def _forget(self, session: _Session) -> bool:
        if self._all.pop(session.id, None) is None:
            return False
        own = self._by_owner[session.owner]
        del own[session.id]
        if not own:
            del self._by_owner[session.owner]
        return True


def _least_used(sessions: dict[bytes, _Session]) -> _Session:
    """One with no request under way, if there is any but the newest."""
    oldest, newest = next(iter(sessions.values())), next(reversed(sessions.values()))
    idle = next((each for each in sessions.values() if not each.requests), newest)
    return oldest if idle is newest else idle
