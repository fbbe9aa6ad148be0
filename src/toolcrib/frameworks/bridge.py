"""What the adapters share: a tool set under its wire names, and taking a paused call to its end."""

import json
from contextlib import suppress
from hashlib import sha256

from toolcrib.calls import Principal, Result
from toolcrib.drivers import Driver
from toolcrib.errors import NotFoundError, ToolcribError, log
from toolcrib.lifecycle.calls import Pause, pause_of
from toolcrib.providers.formats.common import Json
from toolcrib.toolset import ToolSet, dispatcher_of


class Bridge:
    def __init__(self, tools: ToolSet, approver: Principal | None) -> None:
        if not isinstance(tools, ToolSet):
            raise ToolcribError(f"Pass a ToolSet, such as registry.tools(), not a {type(tools).__name__}.")
        if not isinstance(approver, Principal | None):
            raise ToolcribError(f"approver= takes the Principal who answers the pauses, not {approver!r}.")
        self._tools = dispatcher = dispatcher_of(tools)
        backend = dispatcher.backend
        self._decider = backend.calls.decider(dispatcher.principal, approver)
        # The frameworks adapt OpenAI's shape to other APIs, and its names are legal on all of them.
        self._wire = dispatcher.wire("openai-responses")
        self.declarations = self._wire.export()
        self.blocking, self.awaiting = backend.threads.blocking, backend.threads.awaiting

    def may_pause(self, name: str, arguments: object = None) -> bool:
        """Without arguments: whether any call to this tool may."""
        return self._tools.may_pause(*self._wire.restore(name, arguments))

    async def call(self, name: str, arguments: object, driver: Driver, key: str | None = None) -> Result:
        return await self._tools.call(*self._wire.restore(name, arguments), driver, key)

    async def outcome(self, id: str, driver: Driver) -> Result:
        """Run an earlier call if it is approved, or give what is on record. Never a second effect.

        Raises in an outage: the call may still run, and a run that went on would never learn of it.
        """
        result = await self._tools.backend.calls.finish(id, self._tools.principal, driver)
        if pause_of(result) is Pause.OUTAGE:
            raise ToolcribError(f"Call {id} has no outcome yet, so resume this run again. {result.text}")
        return result

    def request(self, id: str) -> Json | None:
        """The approval as JSON data, if it still waits for a decision."""
        with suppress(NotFoundError):
            if (approval := self._decider.read(id))["status"] == "pending":
                return approval
        return None

    def decide(self, id: str, *, approved: bool, reason: str = "") -> str:
        """Why the decision did not count, or nothing."""
        try:
            (self._decider.approve if approved else self._decider.reject)(id, reason)
        except ToolcribError as error:
            log.warning("A framework's answer did not count: %s", error)
            return str(error)
        return ""


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()
