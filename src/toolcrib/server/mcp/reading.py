"""Reading an upstream's resources and prompts. Each read is a call of one of its source's unlisted tools."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import mcp_types as types
from mcp.shared.exceptions import MCPError

from toolcrib.api.host import Runtime
from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.messages import Reason
from toolcrib.base.questions import nobody_to_ask
from toolcrib.server.mcp.calls import Calls
from toolcrib.server.mcp.client import Client, Exchange
from toolcrib.server.mcp.listings import Listing
from toolcrib.server.mcp.offerings import Place, qualified
from toolcrib.server.mcp.pagination import PRIVATE
from toolcrib.server.mcp.results import stamped, with_left_out
from toolcrib.sources.mcp.features import COMPLETE, PROMPT, READ, SUBSCRIBE

Answer = dict[str, Any]

_NO_VALUES = {"resultType": "complete", "completion": {"values": []}}


class Reading:
    """Where a middleware has changed a result, the client gets the text that it left."""

    def __init__(self, runtime: Runtime, listing: Callable[[Client], Listing], calls: Calls) -> None:
        self._runtime, self._listing, self._calls = runtime, listing, calls

    async def read(self, exchange: Exchange) -> Answer:
        uri = exchange.params["uri"]
        place = await self._resource(exchange, READ, uri)
        result = await self._call(exchange, place, READ, {"uri": place.name})
        if not isinstance(result, Result):
            return result
        answer = result.parts or {"contents": [{"uri": uri, "text": result.text}]}
        if uri != place.name and result.parts:
            contents = [each | {"uri": qualified(place.source, each["uri"])} for each in answer["contents"]]
            answer = answer | {"contents": contents}
        return stamped(answer | PRIVATE, result)

    async def prompt(self, exchange: Exchange) -> Answer:
        place = await self._prompt(exchange, PROMPT, exchange.params["name"])
        result = await self._call(
            exchange, place, PROMPT, {"name": place.name} | _given(exchange, "arguments")
        )
        if not isinstance(result, Result):
            return result
        message = {"role": "user", "content": {"type": "text", "text": result.text}}
        return stamped(result.parts or {"messages": [message]}, result)

    async def complete(self, exchange: Exchange) -> Answer:
        ref = exchange.params["ref"]
        key, find = ("name", self._prompt) if ref["type"] == "ref/prompt" else ("uri", self._resource)
        place = await find(exchange, COMPLETE, ref[key])
        if not self._is_unattended(exchange, place, COMPLETE):
            return _NO_VALUES
        arguments = {"ref": ref | {key: place.name}} | _given(exchange, "argument", "context")
        with nobody_to_ask():
            result = await self._call(exchange, place, COMPLETE, arguments)
        return stamped(result.parts or _NO_VALUES, result) if isinstance(result, Result) else _NO_VALUES

    async def subscribe(self, exchange: Exchange, uri: str) -> Place | None:
        """Where to watch a resource, or None if its source gives this caller no notices."""
        place = await self._resource(exchange, SUBSCRIBE, uri)
        if not self._is_unattended(exchange, place, SUBSCRIBE):
            return None
        await self._call(exchange, place, SUBSCRIBE, {"uri": place.name})
        return place

    def _is_unattended(self, exchange: Exchange, place: Place, method: str) -> bool:
        """A client sends these by itself, as at each keystroke. Nobody could approve so many."""
        tool = self._listing(exchange.client).offerings.method(place.source, method)
        return tool is not None and not self._runtime.may_pause(tool)

    async def _resource(self, exchange: Exchange, method: str, uri: str) -> Place:
        places = self._listing(exchange.client).offerings.resource(uri)
        if len(places) == 1:
            return places[0]
        choices = ", ".join(qualified(place.source, uri[:200]) for place in places)
        why = reasons.AMBIGUOUS_RESOURCE if places else reasons.NO_SUCH_RESOURCE
        raise await self._not_found(exchange, method, why(uri=uri[:200], choices=choices))

    async def _prompt(self, exchange: Exchange, method: str, name: str) -> Place:
        if place := self._listing(exchange.client).offerings.prompt(name):
            return place
        raise await self._not_found(exchange, method, reasons.NO_SUCH_PROMPT(name=name[:200]))

    async def _not_found(self, exchange: Exchange, method: str, why: Reason) -> MCPError:
        refusal, runtime = Result(Status.NOT_FOUND, str(why), reason=why), self._runtime
        result = await runtime.refuse(method, {}, exchange.client.caller, runtime.threads.awaiting, refusal)
        return _error(exchange, result)

    async def _call(
        self, exchange: Exchange, place: Place, method: str, arguments: Answer
    ) -> Result | Answer:
        """An `ok` result, or a question for the client's user."""
        tool = self._listing(exchange.client).offerings.method(place.source, method)
        assert tool is not None, "A place is found only among the sources that have the method."
        outcome, left_out = await self._calls.run(exchange, tool, arguments)
        if not isinstance(outcome, Result):
            return outcome
        if outcome.status is not Status.OK:
            raise _error(exchange, outcome)
        return replace(outcome, parts=with_left_out(outcome.parts, left_out)) if outcome.parts else outcome


def _given(exchange: Exchange, *keys: str) -> Answer:
    return {key: exchange.params[key] for key in keys if exchange.params.get(key) is not None}


def _error(exchange: Exchange, result: Result) -> MCPError:
    code = (
        types.INVALID_PARAMS if result.status in (Status.INVALID, Status.NOT_FOUND) else types.INTERNAL_ERROR
    )
    return MCPError(code, result.text, _given(exchange, "uri") | stamped({}, result)["_meta"])
