"""Calls over the network. A retry never repeats an effect, and an outcome that was not heard is `unknown`."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from toolcrib.base import reasons
from toolcrib.base.attributes import UnstorableError
from toolcrib.base.calls import (
    Elsewhere,
    Principal,
    Progress,
    Result,
    RiskLevel,
    Status,
    ended_early,
    outcome,
)
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import ConnectionLostError, NotFoundError, NotReachedError, ToolcribError
from toolcrib.base.questions import Answer
from toolcrib.base.scope import Scope, pinned
from toolcrib.base.serialization import report_text
from toolcrib.base.shapes import from_data
from toolcrib.base.threads import Workers
from toolcrib.client.catalog import UNREACHABLE, RemoteCatalog
from toolcrib.client.connection import Connection, OldServerError, RefusedError, segment
from toolcrib.client.decider import RemoteApprovals, RemoteDecider
from toolcrib.engine.stored.calls import Calls, Decider, ends_waiting
from toolcrib.store.log.records import Record
from toolcrib.tools.arguments.parsing import encode
from toolcrib.tools.arguments.refusals import InvalidArguments
from toolcrib.tools.definitions.tool import ToolVersion

_PAUSES = (0.05, 0.2, 0.75, 2)
"""Between tries. A call that has never left is tried only twice, so that `unavailable` comes quickly."""
_POLL_SECONDS = 5
_REFUSALS = (Status.INVALID, Status.NOT_FOUND, Status.DENIED, Status.RATE_LIMITED, Status.UNAVAILABLE)


class RemoteCalls(Calls):
    def __init__(self, connection: Connection, catalog: RemoteCatalog) -> None:
        self._connection = connection
        self._catalog = catalog
        self._workers = Workers("remote", 256)
        self._keyless_until = 0.0

    async def send(
        self,
        tool: ToolVersion | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None,
    ) -> Result:
        try:
            body = encode(arguments)
        except InvalidArguments as refusal:
            return await self.refuse(tool, refusal.as_result(), principal, driver)
        deliver = partial(self._deliver, tool, body, principal, driver)
        if key or _is_safe(tool):
            return await deliver(key)
        # A key needs the server's store, and a plain call must go on without it: then it is sent only once.
        known, began = self._known(tool), time.monotonic()
        is_plain = known is None or (known.risk is RiskLevel.LOW and not known.spec.options.background)
        if not is_plain or began >= self._keyless_until:
            result = await deliver(os.urandom(16).hex())
            if not (is_plain and reasons.STORE_DOWN.matches(result.reason)):
                return result
            # A store that hangs must not cost every call its whole timeout.
            self._keyless_until = (now := time.monotonic()) + max(1, 3 * (now - began))
        return await deliver(None)

    async def authorize(
        self,
        name: str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None,
        elsewhere: Elsewhere,
    ) -> Result:
        """If a go-ahead is lost on its way here, the retry is `unknown`."""
        try:
            body = encode(arguments)
        except InvalidArguments as refusal:
            return await self.refuse(name, refusal.as_result(), principal, driver)
        action = f"authorize?{urlencode(elsewhere._asdict())}"
        return await self._deliver(name, body, principal, driver, key or os.urandom(16).hex(), action)

    async def _deliver(
        self,
        tool: ToolVersion | str,
        body: bytes,
        principal: Principal,
        driver: Driver,
        key: str | None,
        action: str = "call",
    ) -> Result:
        name, query = (
            (tool.name, {"version": tool.version}) if isinstance(tool, ToolVersion) else (tool, None)
        )
        is_safe = _is_safe(tool)
        headers = {"idempotency-key": quote(key, safe=":/@=+,", errors="surrogatepass")} if key else None
        path = f"tools/{segment(name)}/{action}"
        post = partial(self._ask, "POST", path, principal, query=query, body=body, headers=headers)

        lost: str | None = None
        for tries, pause in enumerate((*_PAUSES, None), 1):
            began = time.monotonic()
            try:
                result = await self._aside(driver, post)
            except ConnectionLostError as error:
                lost = str(error)
                if not (key or is_safe) or isinstance(error, OldServerError):
                    break
                if time.monotonic() - began >= self._connection.timeout_seconds and (tries > 1 or not key):
                    break
            except NotReachedError as error:
                if lost is None and tries == 2:
                    return outcome(Status.UNAVAILABLE, reasons.SERVER_DOWN(problem=str(error)))
            else:
                if lost is None:
                    return result
                if result.status not in _REFUSALS:
                    return (
                        await self._followed(result, tool, principal, driver) if action == "call" else result
                    )
                # This may be how the first try ended, or a refusal of the retry alone.
                lost += f", and the retry was {result.status} ({result.text.rstrip('.')})"
                break
            if pause:
                await driver.sleep(pause)
        result = outcome(*ended_early(reasons.ANSWER_LOST(problem=lost), Status.TIMEOUT, safe=is_safe))
        return replace(result, text=f"{result.text} Its idempotency key is {key}.") if key else result

    async def refuse(
        self,
        tool: ToolVersion | str,
        refusal: Result,
        principal: Principal,
        driver: Driver,
        arguments: object = None,
    ) -> Result:
        """Put a refusal of this side's on the server's record, if the server is there."""
        name = tool.name if isinstance(tool, ToolVersion) else str(tool)
        body: dict[str, object] = {"tool": name[:200], "status": refusal.status, "text": refusal.text[:2000]}
        body |= {"arguments": arguments} if arguments else {}
        post = partial(self._ask, "POST", "refusals", principal, body=body, seconds=_POLL_SECONDS)
        with suppress(*UNREACHABLE):
            refusal.id = (await self._aside(driver, post)).id
        return refusal

    def result(self, id: str, principal: Principal | None) -> Result:
        return self._by_id("GET", id, "", principal)

    def cancel(self, id: str, principal: Principal | None) -> Result:
        return self._by_id("POST", id, "/cancel", principal)

    async def resume(
        self, id: str, principal: Principal | None, driver: Driver, on_progress: Progress | None = None
    ) -> Result:
        return await self._aside(driver, partial(self._by_id, "POST", id, "/resume", principal))

    async def wait(
        self,
        id: str,
        principal: Principal | None,
        driver: Driver,
        seconds: float | None,
        on_progress: Progress | None = None,
    ) -> Result:
        """It outlasts a restart of the server."""
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        while True:
            began = time.monotonic()
            poll = max(0.001, min(_POLL_SECONDS, deadline - began))
            try:
                result = await self._aside(driver, partial(self._poll, id, principal, poll))
                if ends_waiting(result):
                    return result
            except UNREACHABLE as error:
                result = outcome(Status.UNAVAILABLE, reasons.SERVER_UNREACHABLE(problem=str(error)), id)
            if (now := time.monotonic()) >= deadline:
                return result
            await driver.sleep(max(0, min(began + 0.25, deadline) - now))

    async def reply(self, id: str, principal: Principal | None, answer: Answer, driver: Driver) -> Result:
        try:
            # As text, which the server reads as it reads arguments.
            data = encode(answer.data).decode(errors="replace") if answer.action == "accept" else None
        except InvalidArguments as error:
            return outcome(Status.INVALID, reasons.BAD_ANSWER(problem=str(error)), id)
        body = {"data": data, "number": answer.number, "asked": answer.action != "unasked"}
        post = partial(self._by_id, "POST", id, "/answer", principal, body=body, query={"wait_seconds": 0})
        return await self._aside(driver, post)

    async def report(
        self, id: str, principal: Principal | None, value: object, error: str | None, driver: Driver
    ) -> Result:
        body = report_text({"value": value} if error is None else {"error": error}).encode(errors="replace")
        return await self._aside(driver, partial(self._by_id, "POST", id, "/report", principal, body=body))

    def unreported(self, scope: Scope, reference: str) -> list[str]:
        with pinned(scope):
            found = self._connection.data("GET", "unreported", scope.owner, query={"reference": reference})
        return list(found["ids"])

    def records(self, scope: Scope) -> list[Record]:
        headers = {"toolcrib-conversation": quote(scope.id, safe="")}
        calls = self._connection.data("GET", "conversation", scope.owner, headers=headers)["calls"]
        return [from_data(Record, each) for each in calls]

    def current(self, caller: Principal) -> Principal:
        return caller  # The server checks the key with each request.

    def approval_backend(self) -> RemoteApprovals:
        return RemoteApprovals(self._connection)

    def decider(self, caller: Principal, approver: Principal | None) -> Decider:
        if approver:
            raise ToolcribError("With connect(), the API key is the one who decides. Leave approver= out.")
        return RemoteDecider(self._connection, self, caller)

    async def _followed(
        self, result: Result, tool: ToolVersion | str, principal: Principal, driver: Driver
    ) -> Result:
        """A retry that finds the first try still at work waits for it, as the first would have."""
        known = self._known(tool)
        if result.status is not Status.RUNNING or (known and known.spec.options.background):
            return result
        ended = await self.wait(result.id, principal, driver, self._connection.timeout_seconds)
        return result if ended.status is Status.UNAVAILABLE or not ended.id else ended

    def _known(self, tool: ToolVersion | str) -> ToolVersion | None:
        return tool if isinstance(tool, ToolVersion) else self._catalog.known(tool)

    def _poll(self, id: str, principal: Principal | None, seconds: float) -> Result:
        limit = seconds + self._connection.timeout_seconds
        return self._ask(
            "GET", f"calls/{segment(id)}", principal, query={"wait_seconds": seconds}, seconds=limit
        )

    def _by_id(self, method: str, id: str, action: str, principal: Principal | None, **more: Any) -> Result:
        try:
            return self._ask(method, f"calls/{segment(id)}{action}", principal, **more)
        except UNREACHABLE as error:
            if action == "/resume" and isinstance(error, ConnectionLostError):
                return outcome(Status.UNKNOWN, reasons.RESUME_UNANSWERED(problem=str(error)), id)
            return outcome(Status.UNAVAILABLE, reasons.SERVER_UNREACHABLE(problem=str(error)), id)

    def _ask(self, method: str, path: str, principal: Principal | None, **more: Any) -> Result:
        by_id = path.startswith("calls/")
        try:
            result = _result_of(self._connection.data(method, path, principal, **more))
        except UNREACHABLE as error:
            self._catalog.note(error)
            raise
        except NotFoundError as error:
            return Result(Status.NOT_FOUND, str(error), reason=error.reason)
        except (RefusedError, UnstorableError) as error:
            is_invalid = isinstance(error, RefusedError) and error.status in (400, 413, 422)
            # A refused request, as with a token that has expired, says nothing of a call that is stored.
            reason = reasons.REQUEST_REFUSED(why=error.reason) if by_id else error.reason
            return Result(Status.INVALID if is_invalid else Status.DENIED, str(error), reason=reason)
        self._catalog.note(None)
        if result.status in (Status.NOT_FOUND, Status.UNAVAILABLE):  # Our list may be what is out of date.
            self._catalog.expire()
        return result

    async def _aside(self, driver: Driver, request: Callable[[], Result]) -> Result:
        """On a thread for an async caller, so that one pool of connections serves any event loop."""
        if driver.blocking:
            return request()
        future = self._workers.submit(request)
        try:
            await driver.wait(future)
        finally:
            future.cancel()  # One that has not left yet never will.
        return future.result()


def _is_safe(tool: ToolVersion | str) -> bool:
    """Only a named version is known to be idempotent. Any other call needs a key before it may be retried."""
    return isinstance(tool, ToolVersion) and tool.spec.options.idempotent


def _result_of(data: dict[str, Any]) -> Result:
    with suppress(LookupError, TypeError, ValueError):
        if {"id", "text"} <= data.keys():  # Any other program might answer {"status": "ok"}.
            return from_data(Result, data)
    raise ConnectionLostError("the server's answer was not a call's result")
