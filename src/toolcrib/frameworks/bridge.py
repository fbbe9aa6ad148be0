"""What the adapters share: a tool set under its wire names, and taking a paused call to its end."""

import json
from contextlib import suppress
from hashlib import sha256

from toolcrib.calls import Principal, Result, RiskLevel, Status
from toolcrib.definitions.tool import Tool
from toolcrib.drivers import Driver
from toolcrib.errors import NotFoundError, ToolcribError, log
from toolcrib.frameworks.deciding import decider_for
from toolcrib.providers.formats.common import Json, WireCall
from toolcrib.runtime import Runtime
from toolcrib.toolset import OnDemandSet, ToolSet


class Bridge:
    def __init__(self, tools: ToolSet, approver: Principal | None) -> None:
        if not isinstance(tools, ToolSet):
            raise ToolcribError(f"Pass a ToolSet, such as registry.tools(), not a {type(tools).__name__}.")
        self._tools = tools
        self._decider = decider_for(tools, approver)
        # The frameworks adapt OpenAI's shape to other APIs, and its names are legal on all of them.
        self._wire = tools._wire("openai-responses")
        self.declarations = self._wire.export()
        self.blocking, self.awaiting = tools._door.blocking, tools._door.awaiting

    def may_pause(self, name: str, arguments: object = None) -> bool:
        """Without arguments: whether any call to this tool may."""
        tool, door = self._target(name, arguments), self._tools._door
        if isinstance(self._tools, OnDemandSet) and tool is self._tools._fixed.call_tool:
            return arguments is None
        if tool is None:
            return False
        return door.policy._concerns(tool) if isinstance(door, Runtime) else tool.risk is not RiskLevel.LOW

    async def call(self, name: str, arguments: object, driver: Driver, key: str | None = None) -> Result:
        return await self._tools._call(*self._wire.restore(name, arguments), driver, key)

    async def outcome(self, id: str, name: str, arguments: object, driver: Driver) -> Result:
        """Run an earlier call if it is approved, or give what is on record. Never a second effect."""
        door, caller, tool = self._tools._door, self._tools._principal, self._target(name, arguments)
        result = await door.wait(id, caller, driver, 0)
        # A server, or another resume of the same state, may have got there first.
        while result.status is Status.RUNNING and tool and not tool._options.background:
            result = await door.wait(id, caller, driver, 1)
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

    def _target(self, name: str, arguments: object) -> Tool | None:
        return self._tools._target(WireCall("", *self._wire.restore(name, arguments)))


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()
