"""Finding a tool; its schema, findings, health and versions; changing it; and trying a call."""

from collections.abc import Callable
from datetime import timedelta
from difflib import unified_diff
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from anyio import from_thread
from starlette.responses import Response

from toolcrib.api.host import MOST_COUNTED, CallFilter, Counts, NameMatch, first_id_at
from toolcrib.base import clock
from toolcrib.base.calls import Result, Status
from toolcrib.base.errors import NotFoundError
from toolcrib.base.questions import nobody_to_ask
from toolcrib.review.diff import Change, diff
from toolcrib.review.entries import describe
from toolcrib.review.findings import Finding
from toolcrib.review.lint import lint
from toolcrib.review.set_rules import check_likeness
from toolcrib.server.console.argument_form import arguments_from, fits_form, form_from, wrong_names
from toolcrib.server.console.labels import LABELS, Notice
from toolcrib.server.console.rendering import as_json
from toolcrib.server.console.requests import Access, Page, PageRequest
from toolcrib.server.console.schemas import forms_of, parameters_of
from toolcrib.server.console.tool_health import breaker_faults, state_of
from toolcrib.sources.changes import diff_entry, parameter_lines
from toolcrib.tools.arguments.secrets import REDACTED
from toolcrib.tools.definitions.tool import ToolVersion

_PAGE = 50
_MOST_RANKED = 200
_NEIGHBOURS = 100
_FILTERS = ("q", "group", "scene", "state")


class Comparison(NamedTuple):
    old: ToolVersion
    new: ToolVersion
    changes: list[Change]
    lines: list[str]
    """The parameters line by line, since a model also reads what no validator does."""
    lint_errors: list[Finding]
    """The linter's errors in a held version, such as instructions slipped into its description."""


def listing(request: PageRequest) -> Response:
    catalog = request.console.runtime.catalog
    filters = {name: request.query.get(name, "").strip() for name in _FILTERS}
    tools = sorted(catalog.serving.values(), key=lambda tool: tool.name)
    if (scope := catalog.scenes.scope(filters["scene"] or None, filters["group"] or None)) is not None:
        tools = [tool for tool in tools if not scope.isdisjoint(tool.groups)]
    if filters["state"]:
        tools = [tool for tool in tools if state_of(tool) == filters["state"]]
    if filters["q"]:
        tools = _search(request, filters["q"], tools)
    number = request.page_number
    return request.render(
        "tools.html",
        tools=[
            (tool, state_of(tool), catalog.pinned(tool.name))
            for tool in tools[(number - 1) * _PAGE : number * _PAGE]
        ],
        total=len(tools),
        number=number,
        has_more=len(tools) > number * _PAGE,
        filters=filters,
        groups=sorted(catalog.scenes.groups),
        scenes=sorted(catalog.scenes.scenes),
        states=LABELS["state"],
        sources=request.console.runtime.sources,
    )


def show(request: PageRequest, name: str) -> Response:
    tool = request.console.runtime.get(name)
    tab = request.query.get("tab", "")
    request.require(tab != "try" or request.is_admin)
    tab = tab if tab in _TABS else "definition"
    return _render(request, tool, tab, **_TABS[tab](request, tool))


def change(request: PageRequest, name: str) -> Response:
    """Names may hold slashes, so the action is a field and not part of the path."""
    registry, by, version = request.registry, request.principal, request.form.get("version", "")
    page = partial(request.url, "/tools", name)
    action = request.form.get("action")
    request.require(action == "try" or request.can_manage)
    match action:
        case "enable":
            registry.enable(name, by=by)
            return request.redirect(page(), notice=Notice.ENABLED)
        case "disable":
            registry.disable(name, by=by)
            return request.redirect(page(), notice=Notice.DISABLED)
        case "close":
            request.console.runtime.catalog.change(name, "close breaker", by)
            return request.redirect(page(), notice=Notice.BREAKER_CLOSED)
        case "rollback" if version:
            target = request.console.runtime.get(name, version)
            if target.spec.handler and (question := _confirmation(request, target, pins=True)):
                return question
            registry.rollback(name, version, by=by)
            return request.redirect(page(tab="versions"), notice=Notice.PINNED)
        case "unpin":
            target = request.console.runtime.catalog.latest(registry.get(name).name)
            if question := _confirmation(request, target, pins=False):
                return question
            registry.unpin(name, by=by)
            return request.redirect(page(tab="versions"), notice=Notice.UNPINNED)
        case "accept" if version:  # The one that was shown, though the upstream may have changed again.
            registry.accept(name, version, by=by)
            return request.redirect(page(tab="versions"), notice=Notice.ACCEPTED)
        case "try":
            return _call(request, request.console.runtime.get(name))
    raise request.stale_form()


def _refused(request: PageRequest, name: str, **context: Any) -> Response:
    tool = request.console.runtime.get(name)
    return _render(request, tool, "versions", **_versions(request, tool), **context)


def _search(request: PageRequest, query: str, among: list[ToolVersion]) -> list[ToolVersion]:
    """In the order of `toolcrib search`, then those that merely hold the text, such as half a word."""
    selector = request.console.runtime.ranking.selector()
    names, text = {tool.name for tool in among}, query.casefold()
    ranked = selector.matches(query, limit=_MOST_RANKED, allowed=lambda tool: tool.name in names)
    holding = (tool for tool in among if text in f"{tool.name} {tool.description}".casefold())
    return sorted(dict.fromkeys([*ranked, *holding]), key=lambda tool: tool.name.casefold() != text)


def _render(request: PageRequest, tool: ToolVersion, tab: str, **context: Any) -> Response:
    state = state_of(tool)
    return request.render(
        f"tool_{tab}.html",
        tool=tool,
        tab=tab,
        state=state,
        pinned=request.console.runtime.catalog.pinned(tool.name),
        faults=breaker_faults(request.reach, tool) if state == "breaker" and request.is_admin else [],
        **context,
    )


def _confirmation(request: PageRequest, target: ToolVersion, *, pins: bool) -> Response | None:
    """The page that says what follows from serving `target`; None once that very switch is confirmed."""
    runtime = request.console.runtime
    tool, confirmed = runtime.get(target.name), request.form.get("confirmed")
    switch = as_json([tool.version, runtime.catalog.pinned(tool.name), target.version])
    if confirmed == switch:
        return None
    waiting = (call for call in request.reach.pending(request.pending_count) if pins)
    return _render(
        request,
        tool,
        "switch",
        target=target,
        pins=pins,
        switch=switch,
        is_stale=confirmed is not None,
        asks_now=runtime.may_pause(tool),
        asks_then=runtime.may_pause(target),
        stranded=sum(call.tool == tool.name and call.version != target.version for call in waiting),
        changes=_compare(tool, target).changes,
    )


def _call(request: PageRequest, tool: ToolVersion) -> Response:
    typed = request.form
    arguments = typed.get("json") or arguments_from(typed, parameters_of(tool))
    as_typed: dict[str, Any] = (
        {"json": arguments, "in_json": True} if typed.get("json") else {"values": typed, "has_fields": True}
    )
    if any(REDACTED in text for text in typed.values()):  # It would be sent in place of the secret.
        context = _try(request, tool) | as_typed | {"record": None, "lacks_secret": True}
        return _render(request, tool, "try", status=400, **context)

    async def call() -> Result:
        with nobody_to_ask():
            return await request.registry.aexecute(tool.name, arguments, principal=request.principal)

    # On the server's loop, as any other remote call is, for handlers that are tied to it.
    result = from_thread.run(call)
    if result.status is not Status.INVALID:
        return request.redirect(request.url("/tools", tool.name, tab="try", call=result.id))
    # No redirect, since the record does not hold what was typed.
    context = _try(request, tool, result.id) | as_typed
    if not isinstance(arguments, str):
        depth = request.console.runtime.limits.argument_depth
        context["wrong"] = wrong_names(tool, arguments, depth)
    return _render(request, tool, "try", status=400, **context)


def _definition(request: PageRequest, tool: ToolVersion) -> dict[str, Any]:
    runtime, entry = request.console.runtime, describe(tool)
    groups = set(tool.groups)
    others = (each for each in list(runtime.catalog.serving.values()) if each.name != tool.name)
    near = islice((each for each in others if not groups or not groups.isdisjoint(each.groups)), _NEIGHBOURS)
    entries = [{"name": each.name, "description": each.description} for each in (*near, tool)]
    findings = lint([entry], limits=runtime.limits) + [
        flaw.of(name) for name, flaw in check_likeness(entries) if name == tool.name
    ]
    findings.sort(key=lambda finding: list(LABELS["severity"]).index(finding.severity))
    since = first_id_at(clock.moment() - timedelta(days=1))
    totals = request.reach.totals(CallFilter(tool=NameMatch(tool.name), after=since))
    return {
        "parameters": parameters_of(tool),
        "forms": forms_of(tool),
        "findings": findings,
        "options": tool.spec.options,
        "totals": None if totals is None else Counts(totals),
        "most_counted": MOST_COUNTED,
    }


def _versions(request: PageRequest, tool: ToolVersion) -> dict[str, Any]:
    history = request.console.runtime.versions(tool.name)
    by_version = {each.version: each for each in history}
    new = by_version.get(request.query.get("new", ""), tool)
    accepted = [each for each in history if not each.state.held]
    # A held change is read against what was last accepted, however many came between.
    earlier = accepted if new.state.held else history[: list(by_version).index(new.version)]
    old = by_version.get(request.query.get("old", "")) or (earlier[-1] if earlier else history[-1])
    return {
        "history": history[::-1],
        "withdrawn": [each.version for each in history if request.console.runtime.catalog.is_withdrawn(each)],
        "comparison": _compare(old, new) if old.version != new.version else None,
        "events": request.reach.changes(20, tool.name),
    }


def _compare(old: ToolVersion, new: ToolVersion) -> Comparison:
    entries = ([diff_entry(each) | {"risk": each.risk.value}] for each in (old, new))
    changes = [change for changed in diff(*entries).changed for change in changed.changes]
    lines = list(unified_diff(parameter_lines(old), parameter_lines(new), lineterm=""))[2:]
    findings = lint([describe(new)]) if new.state.held else []
    return Comparison(old, new, changes, lines, [each for each in findings if each.severity == "error"])


def _try(request: PageRequest, tool: ToolVersion, call_id: str = "") -> dict[str, Any]:
    parameters = [each for each in parameters_of(tool) if each.control]
    id = call_id or request.query.get("call")
    call = request.reach.own_call(id) if id else None
    if id and call is None:
        raise NotFoundError(id)
    record = call.record if call else None
    examples = tool.spec.options.examples
    arguments = record.arguments if record else dict(examples[0]) if examples else {}
    return {
        "parameters": parameters,
        "forms": forms_of(tool),
        "values": form_from(arguments, parameters),
        "json": arguments if isinstance(arguments, str) else as_json(arguments, 2),
        "has_fields": not record or fits_form(arguments, parameters),
        "in_json": False,
        "wrong": set(),
        "mask": REDACTED,
        "lacks_secret": False,
        "call_id": id,
        "record": record,
        "repairs": call.repairs if call else (),
        "is_permitted": request.console.runtime.permits(request.principal, tool),
    }


_TABS: dict[str, Callable[[PageRequest, ToolVersion], dict[str, Any]]] = {
    "definition": _definition,
    "versions": _versions,
    "try": _try,
}

pages = [
    Page("GET", "/tools", Access.REVIEW, listing),
    Page("GET", "/tools/{name:path}", Access.REVIEW, show),
    Page("POST", "/tools/{name:path}", Access.ADMIN, change, on_error=_refused),
]
