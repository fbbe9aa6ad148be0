"""An upstream's questions, passed to the caller whose call they belong to and to nobody else.

In the older protocol a question is a request of the server's own. Only one that comes on a call's HTTP
response says which call it is for. Any other is placed by elimination, or else refused.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import mcp_types as types

from toolcrib.base import reasons
from toolcrib.base.calls import Context, asker_of, identity
from toolcrib.base.questions import Form, UnansweredError, put
from toolcrib.sources.mcp.link import Message

_WAIT_SECONDS = 5
"""How long a question waits for the other calls to end. The one that asks cannot."""
_ABANDONED_SECONDS = 60
"""A server may go on with a call that we have given up, and ask its question afterwards."""


class User:
    """Whom one call can ask."""

    def __init__(self, context: Context, mask: Callable[[Any], Any]) -> None:
        self.caller = identity(context.principal)
        self.asker = asker_of(context)
        self.failure: UnansweredError | None = None
        """Why a question of the older protocol was refused."""
        self.is_asked = self.has_ended = False
        self._mask = mask

    async def respond(self, key: str, request: object) -> Message:
        """The `ElicitResult` for one of the server's requests. Raises `UnansweredError`."""
        match request:
            case {
                "method": "elicitation/create",
                "params": {"message": str(message), "requestedSchema": dict(schema)},
            }:
                form = Form(key, self._mask(message), self._mask(schema))
            case _:
                raise UnansweredError(reasons.UPSTREAM_ASKED())
        self.is_asked = True
        try:
            answer = await put(self.asker, form)
        finally:
            self.is_asked = False
        if not isinstance(answer.data, dict):
            return {"action": answer.action}
        fields = schema.get("properties") or {}
        defaults = {name: each["default"] for name, each in fields.items() if _has_default(each)}
        return {"action": answer.action, "content": defaults | answer.data}


def _has_default(field: object) -> bool:
    return isinstance(field, dict) and field.get("default") is not None


_sender: ContextVar[User | None] = ContextVar("toolcrib_sender", default=None)
"""The SDK runs a callback in the context of the request on whose response it came."""


class Users:
    """Those of the calls under way on one connection."""

    def __init__(self) -> None:
        self._calling: set[User] = set()
        self._abandoned: dict[str, float] = {}

    @contextmanager
    def calling(self, user: User) -> Iterator[None]:
        self._calling.add(user)
        before = _sender.set(user)
        try:
            yield
        except asyncio.CancelledError:
            self._abandoned = self._lately_abandoned() | {user.caller: time.monotonic()}
            raise
        finally:
            _sender.reset(before)
            self._calling.discard(user)
            user.has_ended = True

    async def elicit(self, context: object, params: Any) -> types.ElicitResult | types.ErrorData:
        """The SDK's callback."""
        users = [sender] if (sender := _sender.get()) else await self._candidates()
        try:
            callers = {user.caller for user in users} | (set() if sender else set(self._lately_abandoned()))
            if not users or len(callers) > 1:
                raise UnansweredError(reasons.ASKER_UNKNOWN())
            request = {
                "method": "elicitation/create",
                "params": params.model_dump(by_alias=True, exclude_none=True),
            }
            user = min(users, key=lambda each: each.is_asked)
            return types.ElicitResult.model_validate(await user.respond("question", request))
        except UnansweredError as error:
            if len(users) == 1:
                users[0].failure = error
            return types.ErrorData(code=types.INVALID_REQUEST, message=str(error))

    async def _candidates(self) -> list[User]:
        users, until = list(self._calling), time.monotonic() + _WAIT_SECONDS
        while len(users) > 1 and time.monotonic() < until:
            if len({user.caller for user in users}) == 1 and sum(not user.is_asked for user in users) == 1:
                break
            await asyncio.sleep(0.02)
            users = [user for user in users if not user.has_ended]
        return users

    def _lately_abandoned(self) -> dict[str, float]:
        since = time.monotonic() - _ABANDONED_SECONDS
        return {caller: at for caller, at in self._abandoned.items() if at > since}
