"""LangChain and LangGraph.

To resume, LangGraph runs a node again from its start, with all its calls. So each call gets an idempotency
key made from the graph's task, whose id is unique and is the same on every resume.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.runtime import get_runtime
from langgraph.types import interrupt
from pydantic import PrivateAttr

from toolcrib.api.origins import framework_thread
from toolcrib.api.toolset import ToolSet
from toolcrib.base.calls import Principal, Result, Status
from toolcrib.base.drivers import Driver, run_sync
from toolcrib.frameworks.bridge import Bridge, Origin, digest
from toolcrib.tools.providers.formats.common import IMAGES, encoded, failed, split_media

_HOW = 'Resume with {"id": the id of this approval, "approved": True or False}.'


def adapted(tools: ToolSet, approver: Principal | None) -> list[BaseTool]:
    calls = _Calls(Bridge(tools, approver))
    return [GuardedTool(calls, **declaration) for declaration in calls.bridge.declarations]


class _Calls:
    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge
        self._asking = threading.Lock()
        self._at_work: list[str] = []
        """For each call under way, its task."""

    async def run(self, name: str, arguments: object, call_id: str | None, driver: Driver) -> Result:
        config = ensure_config()
        task = config.get("metadata", {}).get("langgraph_checkpoint_ns")
        origin = _origin(config, in_graph=bool(task))
        if not task or call_id is None or config.get("configurable", {}).get("thread_id") is None:
            return await self.bridge.call(name, arguments, origin, driver)  # Nothing here could be resumed.

        try:
            with self._working(task):
                result = await self.bridge.call(
                    name, arguments, origin, driver, digest(task, call_id, name, arguments)
                )
                if result.status is Status.RUNNING:
                    return await self.bridge.outcome(name, result.id, origin, driver)
                while result.status is Status.PENDING:
                    await driver.call(self._ask, result.id, call_id)
                    result = await self.bridge.outcome(name, result.id, origin, driver)
                return result
        except GraphInterrupt:
            while task in self._at_work:  # An async ToolNode abandons the other calls when one pauses.
                await driver.sleep(0.02)
            raise

    @contextmanager
    def _working(self, task: str) -> Iterator[None]:
        self._at_work.append(task)
        try:
            yield
        finally:
            self._at_work.remove(task)

    def _ask(self, id: str, call_id: str) -> None:
        """Return once the call is decided; until then, interrupt.

        The calls of one node draw their answers from one queue, in no fixed order. So an answer names its
        approval, and whichever call draws it applies it before the next one looks.
        """
        problem = ""
        with self._asking:
            while request := self.bridge.request(id):
                match interrupt(request | {"tool_call_id": call_id, "problem": problem}):
                    case {"id": str(named), "approved": bool(approved)} as answer:
                        reason = str(answer.get("reason") or "")
                        refusal = self.bridge.decide(named, approved=approved, reason=reason)
                        problem = refusal if named == id else ""
                    case _:
                        problem = _HOW


def _origin(config: RunnableConfig, *, in_graph: bool) -> Origin:
    given, thread = config.get("configurable", {}), framework_thread()
    if not in_graph:
        return Origin(thread, None)
    runtime: Any = None
    with suppress(RuntimeError, KeyError):  # A graph's config can be passed on to a tool outside it.
        runtime = get_runtime()
    # The tasks of one step start from the same checkpoint, whether or not it is saved.
    return Origin(thread, runtime and runtime.context, digest(given.get("checkpoint_map") or id(config)))


class GuardedTool(BaseTool):
    _calls: _Calls = PrivateAttr()

    def __init__(self, calls: _Calls, *, name: str, description: str = "", parameters: Any, **_: Any) -> None:
        # Given JSON Schema, LangChain validates nothing.
        super().__init__(name=name, description=description, args_schema=parameters)
        self._calls = calls

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        # Not as keywords, where an argument named `config` or `self` would clash with LangChain's own.
        return (tool_input, tool_call_id), {}

    def _run(self, arguments: Any, call_id: Any) -> Any:
        return run_sync(self._answer(arguments, call_id, self._calls.bridge.blocking))

    async def _arun(self, arguments: Any, call_id: Any) -> Any:
        return await self._answer(arguments, call_id, self._calls.bridge.awaiting)

    async def _answer(self, arguments: object, call_id: str | None, driver: Driver) -> ToolMessage | str:
        result = await self._calls.run(self.name, arguments, call_id, driver)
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
