"""The tools of one conversation.

The list that the model sees is made once. Changing it would empty the provider's prompt cache, and newer
Claude models refuse a history whose thinking was done with other tools in view.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from toolcrib.agent.apis.base import Api, as_object
from toolcrib.api.dispatch import Dispatcher
from toolcrib.base.calls import Principal, Result, Status, is_truncated
from toolcrib.base.errors import ToolcribError
from toolcrib.engine.backend import Backend
from toolcrib.selection.on_demand import CALL
from toolcrib.tools.arguments.repairing import unwrapped
from toolcrib.tools.arguments.secrets import Secrets, find_secrets, for_the_record
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.providers.formats.common import Json
from toolcrib.tools.providers.wire import Wire, WireCall

_MOST_LISTED = 15


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    """What the model was shown, as data that can be stored."""

    scene: str | None
    audience: list[Any]
    """The API, scene and caller that it was made for."""
    declarations: list[Json]
    versions: dict[str, str]
    on_demand: bool
    with_results: bool


class History(list[Json]):
    """`Run.messages`. Passed back as `history`, it brings the conversation's tool list along."""

    listing: Listing | None = None
    backend_id = 0
    """A conversation that is handed to an agent on another registry needs that one's tools."""


class AgentTools:
    def __init__(
        self,
        backend: Backend,
        api: Api,
        *,
        scene: str | None,
        caller: Principal,
        strict: bool,
        earlier: Listing | None,
    ) -> None:
        self._api, self._strict, self._backend = api, strict, backend
        audience = [api.format, api.server, strict, scene, caller.id, sorted(caller.roles)]
        whole = Dispatcher(backend, caller, *backend.tools(caller, scene, None))
        served = backend.served()
        if earlier and (earlier.audience != audience or _is_outdated(earlier, served, whole)):
            earlier = None

        on_demand = earlier.on_demand if earlier else len(whole.tools) > _MOST_LISTED
        residents = None
        if earlier:
            # One that has since gone out of service stays listed, and answers `unavailable`.
            kept = {name: tool for name in earlier.versions if (tool := served.get(name))}
            tools = (kept | whole.named if on_demand else kept).values()
            whole = Dispatcher(backend, caller, tools, whole.ranking)
            # A tool that has become a resident since would be neither listed nor searched.
            residents = [tool for tool in whole.tools if tool.name in kept]
        from_the_start = api.format == "anthropic" and len(whole.tools) > 0
        whole.offers_results |= earlier.with_results if earlier else from_the_start
        self._whole = whole
        self.dispatcher = whole.on_demand(residents) if on_demand else whole
        listed = self.dispatcher.listed()
        self.wire = Wire(listed, api.format, server=api.server)
        self.listing = earlier or Listing(
            scene=scene,
            audience=audience,
            declarations=self.wire.export(strict=strict),
            versions={
                tool.name: tool.version for tool in self.dispatcher.tools if served.get(tool.name) is tool
            },
            on_demand=on_demand,
            with_results=backend.result_tool in listed,
        )

    def names(self) -> set[str]:
        """Every name by which the model may know a tool."""
        real = [tool.name for tool in (*self._whole.tools, *self.dispatcher.listed())]
        return {*real, *map(self.wire.name_of, real)}

    def add_result_tool_for(self, result: Result) -> None:
        """List `get_call_result`, after all the rest, once a result tells the model to use it."""
        tool = self._backend.result_tool
        is_needed = result.status is Status.RUNNING or is_truncated(result)
        if self.listing.with_results or not is_needed or self._api.format == "anthropic":
            return
        self._whole.offers_results = True
        declarations = deepcopy(self.listing.declarations)
        [added] = Wire([tool], self._api.format, server=self._api.server).export(strict=self._strict)
        if "functionDeclarations" in added and declarations:
            declarations[0]["functionDeclarations"] += added["functionDeclarations"]
        else:
            declarations.append(added)
        self.listing = replace(self.listing, declarations=declarations, with_results=True)

    def secrets_in(self, messages: list[Json]) -> Iterator[tuple[Secrets, Json]]:
        """The arguments of each call in the conversation to a tool that has secret ones."""
        # Not only the listed tools: one that is no longer offered may have been called under an alias.
        for call in self._calls_in(messages, [*self._backend.served().values()]):
            if (found := self._secrets_of(call.name, call.arguments)) is not None:
                yield found

    def labelled_in(self, messages: list[Json]) -> set[str]:
        """The tools that these messages call, and that may bring labels. A server lists only some tools."""
        backend, served = self._backend, self._backend.served()
        if not any(map(backend.needs_history, served.values())):
            return set()
        names = {
            str((as_object(call.arguments) or {}).get("name")) if call.name == CALL.name else call.name
            for call in self._calls_in(messages, [*served.values()])
        }
        return {name for name in names if name not in served or served[name].spec.options.labels}

    def _calls_in(self, messages: list[Json], tools: list[ToolVersion]) -> Iterator[WireCall]:
        wire = Wire(tools, self._api.format, server=self._api.server)
        for message in messages:
            with suppress(ToolcribError):  # Not a message of the model's.
                yield from wire.calls(message)

    def masked(self, call: WireCall) -> str:
        secrets, arguments = self._secrets_of(call.name, call.arguments) or (None, call.arguments)
        return for_the_record(arguments, secrets, self._backend.limits)

    def _secrets_of(self, name: str, arguments: object) -> tuple[Secrets, Json] | None:
        values = as_object(arguments) or {}
        if self.listing.on_demand and name == CALL.name:
            name, values = str(values.get("name")), as_object(values.get("arguments")) or {}
        if tool := self._backend.served().get(name):
            schema = tool.spec.definition.parameters
            secrets = find_secrets(schema, tool.spec.options.redact)
            values = unwrapped(
                values, name, schema.get("properties", ()), self._backend.limits.argument_depth
            )
        else:  # With no schema to say which are secret, all of a vanished tool's are.
            secrets = find_secrets({}, tuple(values)) if name in self.listing.versions else None
        return (secrets, values) if secrets else None


def _is_outdated(listing: Listing, served: Mapping[str, ToolVersion], offered: Dispatcher) -> bool:
    """The schema shown must be the one enforced, and a tool that has left the scene must not be callable."""
    return any(
        tool.version != version or (tool.outage() is None and name not in offered.named)
        for name, version in listing.versions.items()
        if (tool := served.get(name))
    )
