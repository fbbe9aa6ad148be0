"""LangChain and LangGraph."""

from contextlib import suppress
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import get_runtime
from pydantic import PrivateAttr

from toolcrib.api.relays.langgraph import GraphCall
from toolcrib.api.relays.origins import framework_thread
from toolcrib.api.toolset import ToolSet
from toolcrib.base.calls import Principal
from toolcrib.base.drivers import Driver, run_sync
from toolcrib.frameworks.bridge import Bridge, Origin
from toolcrib.store.db.database import digest
from toolcrib.tools.providers.formats.common import IMAGES, encoded, failed, split_media

_RUNTIME = "toolcrib_runtime"


def adapted(tools: ToolSet, approver: Principal | None) -> list[BaseTool]:
    bridge = Bridge(tools, approver)
    return [GuardedTool(bridge, **declaration) for declaration in bridge.declarations]


def _origin() -> Origin:
    config = ensure_config()
    given, thread = config.get("configurable", {}), framework_thread()
    if not config.get("metadata", {}).get("langgraph_checkpoint_ns"):
        return Origin(thread, None)
    runtime: Any = None
    with suppress(RuntimeError, KeyError):  # A graph's config can be passed on to a tool outside it.
        runtime = get_runtime()
    # The tasks of one step start from the same checkpoint, whether or not it is saved.
    return Origin(thread, runtime and runtime.context, digest(given.get("checkpoint_map") or id(config)))


class GuardedTool(BaseTool):
    _bridge: Bridge = PrivateAttr()

    def __init__(
        self, bridge: Bridge, *, name: str, description: str = "", parameters: Any, **_: Any
    ) -> None:
        # Given JSON Schema, LangChain validates nothing.
        super().__init__(name=name, description=description, args_schema=parameters)
        self._bridge = bridge

    @staticmethod
    def func(toolcrib_runtime: ToolRuntime) -> None:
        """A `ToolNode` reads here what to add to the model's arguments."""

    @property
    def _injected_args_keys(self) -> frozenset[str]:
        return frozenset([_RUNTIME])

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        # Not as keywords, where an argument named `config` or `self` would clash with LangChain's own.
        return (tool_input, tool_call_id), {}

    def _run(self, arguments: Any, call_id: Any) -> Any:
        return run_sync(self._answer(arguments, call_id, self._bridge.blocking))

    async def _arun(self, arguments: Any, call_id: Any) -> Any:
        return await self._answer(arguments, call_id, self._bridge.awaiting)

    async def _answer(self, arguments: object, call_id: str | None, driver: Driver) -> Any:
        runtime = None
        if isinstance(arguments, dict) and isinstance(arguments.get(_RUNTIME), ToolRuntime):
            arguments = dict(arguments)
            runtime = arguments.pop(_RUNTIME)
        relay = GraphCall(call_id, runtime)
        relay.pauses &= call_id is not None
        result = await self._bridge.call(self.name, arguments, _origin(), relay, driver)
        if output := relay.output(result, result.text):
            return output
        if call_id is None:
            return result.text
        text, media = split_media(result, IMAGES)
        images = [{"type": "image", "base64": encoded(each), "mime_type": each.mime_type} for each in media]
        return ToolMessage(
            [{"type": "text", "text": text}, *images] if images else text,
            name=self.name,
            tool_call_id=call_id,
            status="error" if failed(result) else "success",
            artifact={"id": result.id, "status": result.status.value},
        )
