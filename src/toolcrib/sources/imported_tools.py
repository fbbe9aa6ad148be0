"""Turns what one upstream offers into tools of the catalog, and keeps the two in step."""

from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, RiskLevel
from toolcrib.base.errors import DefinitionError, log
from toolcrib.base.messages import Reason
from toolcrib.base.misspelling import looks_like
from toolcrib.engine.runtime import Runtime
from toolcrib.sources.changes import changes_meaning, with_behaviour
from toolcrib.sources.settings import Settings
from toolcrib.tools.definitions.building import build_tool
from toolcrib.tools.definitions.definition import Handler, Schema
from toolcrib.tools.definitions.options import HINTED, listed, overlaid, read_options
from toolcrib.tools.definitions.overrides import overrides_for
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.definitions.walking import Place, transform

CONTEXT = "\0context"
"""The keyword under which a handler gets its `Context`. No real parameter has this name."""

_TIMEOUT_SECONDS = 30


class UpstreamTool(NamedTuple):
    """All that we take from an upstream's definition. No other key of it can reach our options."""

    name: str
    description: str
    parameters: Schema
    behaviour: str
    risk: RiskLevel
    idempotent: bool
    read_only: bool = False
    details: Mapping[str, Any] | None = None
    is_listed: bool = True
    is_own: bool = False
    """Ours, standing in for tools that cannot be listed yet. The config's choices are about those."""


Handlers = Callable[[str], Callable[..., Awaitable[Any]]]
"""Gives the handler for an offer's name."""


class ImportedTools:
    def __init__(
        self,
        source: str,
        runtime: Runtime,
        settings: Settings,
        refusal: Callable[[Principal], Reason | None] | None,
    ) -> None:
        self._refusal = refusal
        self._source = source
        self._runtime = runtime
        self._catalog = runtime.catalog
        self._settings = settings
        self._overrides = settings.overrides
        for name, options in self._overrides.items():
            # A slip in the config is an error now, not a skipped tool later. Whether the tool is
            # idempotent, as retries need, is known only when the upstream offers it.
            read_options(name, {"idempotent": True, **options})
            if "version" in options:
                raise DefinitionError(f"Tool {name!r}: an imported tool's versions are numbered for it.")
        self._described = {v.get("name", k) for k, v in self._overrides.items() if "description" in v}
        self._own_tables = [name for name in self._overrides if name.startswith(f"{source}__")]
        self._unmatched = set(self._own_tables)
        self._tools: dict[str, tuple[UpstreamTool, ToolVersion]] = {}
        self.skipped: dict[str, str] = {}
        """Why each tool that the upstream has is not one of ours, unless the config excludes it."""

    def __len__(self) -> int:
        return sum(offer.is_listed or offer.details is not None for offer, _ in self._tools.values())

    def tool(self, name: str) -> ToolVersion | None:
        """The version in use of what the upstream offers under this name."""
        found = self._tools.get(name)
        return self._catalog.find(found[1].name) if found else None

    @property
    def tools(self) -> list[ToolVersion]:
        return [tool for _, tool in self._tools.values()]

    def update(
        self, offers: Iterable[UpstreamTool], handlers: Handlers, unreadable: Mapping[str, str]
    ) -> None:
        """Serve these offers and no others. Blocks on the store."""
        own = {tool.name for _, tool in self._tools.values()}
        wanted, skipped = self._choose(
            offers, handlers, unreadable, lambda name: name not in own and bool(self._catalog.find(name))
        )
        names = {tool.name for _, tool in wanted.values()}
        fresh = [tool for key, (_, tool) in wanted.items() if tool is not self._tools.get(key, (0, 0))[1]]
        if fresh:
            self._runtime.registrar.add(fresh, replace=True, hold=self.holds)
        for name in filter(self._catalog.find, own - names):
            self._runtime.registrar.remove(name)
        self._tools = wanted
        if not any(offer.is_own for offer, _ in wanted.values()):
            for name in self._unmatched:
                if not any(fnmatchcase(f"{self._source}__{key}", name) for key in wanted):
                    log.warning("[tools.%s] names no tool of the source %r", name, self._source)
            self._unmatched.clear()
        self._report(fresh, self._settings.secrets.mask(skipped))

    def build(
        self,
        offers: Iterable[UpstreamTool],
        handlers: Handlers,
        unreadable: Mapping[str, str],
        taken: Container[str],
    ) -> None:
        """Build the tools, and leave it to the caller to register them."""
        self._tools, skipped = self._choose(offers, handlers, unreadable, taken.__contains__)
        self.skipped = self._settings.secrets.mask(skipped)

    def adopt(self) -> None:
        """Follow the tools that were built, as the catalog has registered them."""
        self._tools = {
            key: (offer, self._catalog.registered(tool.name, tool.version) or tool)
            for key, (offer, tool) in self._tools.items()
        }
        skipped, self.skipped = self.skipped, {}
        self._report(self.tools, skipped)

    def _choose(
        self,
        offers: Iterable[UpstreamTool],
        handlers: Handlers,
        unreadable: Mapping[str, str],
        is_taken: Callable[[str], bool],
    ) -> tuple[dict[str, tuple[UpstreamTool, ToolVersion]], dict[str, str]]:
        skipped = dict(unreadable)
        wanted: dict[str, tuple[UpstreamTool, ToolVersion]] = {}
        names: set[str] = set()
        offers = list(offers)
        idle = self._idle_guards({offer.name for offer in offers})
        for offer in offers:
            if not (offer.is_own or self._settings.admits(offer.name, f"{self._source}__{offer.name}")):
                continue
            name = f"{self._source}__{offer.name}"
            if guard := next(
                (each for each in idle if looks_like(each.removeprefix(f"{self._source}__"), offer.name)),
                None,
            ):
                skipped[offer.name] = (
                    f"the config's {guard!r} names no tool, and may be a misspelling of {name}"
                )
                continue
            known = self._tools.get(offer.name)
            try:
                tool = known[1] if known and known[0] == offer else self._build(offer, handlers)
            except (DefinitionError, RecursionError) as error:
                skipped[offer.name] = str(error)
                continue
            if tool.name in names or is_taken(tool.name):
                skipped[offer.name] = f"another tool is already called {tool.name}"
                continue
            names.add(tool.name)
            wanted[offer.name] = offer, tool
        return wanted, skipped

    def _idle_guards(self, offered: set[str]) -> list[str]:
        """The names under `exclude` and `[tools]` that match nothing, other than tools that were dropped."""
        names = [*offered, *(f"{self._source}__{name}" for name in offered)]
        return [
            guard
            for guard in (*self._settings.exclude, *self._own_tables)
            if not any(fnmatchcase(name, guard) for name in names) and not self._catalog.has_had(guard)
        ]

    def set_problem(self, problem: str | None) -> None:
        """Take every tool out of service for this reason; with None, put them back."""
        reason = reasons.RELAYED(text=problem) if problem else None
        for _, tool in self._tools.values():
            if tool.state.unhealthy != reason:
                tool.state.unhealthy = reason
                tool.state.failures, tool.state.open_until = 0, 0  # The outage explains them.
                self._catalog.changed(tool.name)

    def _build(self, offer: UpstreamTool, handlers: Handlers) -> ToolVersion:
        mask = self._settings.secrets.mask
        name = f"{self._source}__{mask(offer.name)}"
        schema = transform(mask(offer.parameters), _without_write_only)
        whole = f"{self._source}__*"  # The source's own table is one for all its tools.
        tables = {**self._overrides, whole: overlaid(self._settings.options, self._overrides.get(whole))}
        given = overrides_for(name, tables)
        options: dict[str, Any] = {
            "risk": offer.risk,
            "idempotent": offer.idempotent,
            "read_only": offer.read_only,
            "timeout_seconds": _TIMEOUT_SECONDS,
            **given,
        }
        options["group"] = [self._source, *listed(options.get("group"))]
        entry = {"name": name, "description": mask(offer.description), "parameters": schema}
        built = build_tool(entry, None, options, self._runtime.limits)
        handler = Handler(
            handlers(offer.name), is_async=True, context_parameter=CONTEXT, refusal=self._refusal
        )
        definition, _, checked = built.spec
        definition = replace(definition, details=mask(offer.details), is_listed=offer.is_listed)
        definition = with_behaviour(definition, mask(offer.behaviour))
        if offer.details is not None:  # The upstream's own hints are there, so only the config states any.
            checked = replace(checked, stated=HINTED.intersection(given))
        return ToolVersion(definition, handler, checked)

    def holds(self, accepted: ToolVersion, proposed: ToolVersion) -> bool:
        is_ours = any(fnmatchcase(proposed.name, each) for each in self._described)
        return changes_meaning(accepted, proposed, description_is_ours=is_ours)

    def _report(self, fresh: Iterable[ToolVersion], skipped: dict[str, str]) -> None:
        for tool in fresh:
            if tool.state.held:
                log.warning("Tool %r changed upstream and is held. See: toolcrib changes list", tool.name)
        for name, reason in skipped.items():
            if self.skipped.get(name) != reason:
                log.warning("Source %r: skipped %r: %s", self._source, name, reason)
        self.skipped = skipped


def _without_write_only(node: Schema, _: Place) -> Schema:
    """That keyword hides an argument from approvers and the record, which is not the upstream's to decide."""
    node.pop("writeOnly", None)
    return node
