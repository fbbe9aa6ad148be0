"""Finding a tool; its schema, findings, health and versions; changing it; and trying a call."""

from difflib import unified_diff
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from anyio import from_thread
from starlette.responses import Response

from toolcrib.arguments.secrets import REDACTED
from toolcrib.definitions.tool import ToolVersion
from toolcrib.errors import NotFoundError
from toolcrib.lifecycle.service import row_in
from toolcrib.review.diff import Change, diff
from toolcrib.review.entries import describe
from toolcrib.review.findings import Finding
from toolcrib.review.lint import lint
from toolcrib.review.set_rules import check_likeness
from toolcrib.server.console.labels import LABELS
from toolcrib.server.console.rendering import as_json
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest
from toolcrib.server.console.schemas import arguments_from, form_from, parameters_of
from toolcrib.sources.changes import diff_entry, parameter_lines
from toolcrib.store.records import load_repairs

_PAGE = 50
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


def state_of(tool: ToolVersion) -> str:
    condition = tool.state
    if not tool.shared.enabled:
        return "disabled"
    if condition.held:
        return "held"
    if condition.unhealthy is not None:
        return "unhealthy"
    if condition.open_until:
        return "breaker"
    return "unbound" if tool.spec.handler is None else "serving"


def listing(request: PageRequest) -> Response:
    catalog = request.console.runtime.catalog
    filters = {name: request.query.get(name, "").strip() for name in _FILTERS}
    tools = sorted(catalog.serving.values(), key=lambda tool: tool.name)
    if (scope := catalog.scenes.scope(filters["scene"] or None, filters["group"] or None)) is not None:
        tools = [tool for tool in tools if not scope.isdisjoint(tool.groups)]
    if filters["state"]:
        tools = [tool for tool in tools if state_of(tool) == filters["state"]]
    if words := filters["q"].casefold().split()[:10]:
        texts = ((tool, f"{tool.name} {tool.description}".casefold()) for tool in tools)
        tools = [tool for tool, text in texts if all(word in text for word in words)]
        tools.sort(key=lambda tool: words[0] not in tool.name.casefold())
    number = request.page_number
    return request.render(
        "tools.html",
        tools=[(tool, state_of(tool)) for tool in tools[(number - 1) * _PAGE : number * _PAGE]],
        total=len(tools),
        number=number,
        has_more=len(tools) > number * _PAGE,
        filters=filters,
        groups=sorted(catalog.scenes.groups),
        scenes=sorted(catalog.scenes.scenes),
        states=LABELS["state"],
    )


def show(request: PageRequest, name: str) -> Response:
    tool = request.console.runtime.get(name)
    tab = request.query.get("tab", "")
    if tab == "try" and not request.is_admin:
        raise PageError(403, request.translate("Your account lacks the role for this. Ask an administrator."))
    tab = tab if tab in _TABS else "definition"
    pinned = request.console.runtime.catalog.pinned(name)
    return request.render(
        f"tool_{tab}.html",
        tool=tool,
        tab=tab,
        state=state_of(tool),
        pinned=pinned,
        **_TABS[tab](request, tool),
    )


def change(request: PageRequest, name: str) -> Response:
    """Names may hold slashes, so the action is a field and not part of the path."""
    registry, by, version = request.registry, request.principal, request.form.get("version", "")
    page = partial(request.url, "/tools", name)
    match request.form.get("action"):
        case "enable":
            registry.enable(name, by=by)
            return request.redirect(page(), notice="The tool is enabled.")
        case "disable":
            registry.disable(name, by=by)
            return request.redirect(page(), notice="The tool is disabled.")
        case "rollback" if version:
            registry.rollback(name, version, by=by)
            return request.redirect(page(tab="versions"), notice="The tool is pinned to that version.")
        case "unpin":
            registry.unpin(name, by=by)
            return request.redirect(page(tab="versions"), notice="The tool follows its latest version again.")
        case "accept" if version:  # The one that was shown, though the upstream may have changed again.
            registry.accept(name, version, by=by)
            return request.redirect(page(tab="versions"), notice="The change is accepted.")
        case "try":
            arguments = request.form.get("json") or arguments_from(
                request.form, parameters_of(request.console.runtime.get(name))
            )
            # On the server's loop, as any other remote call is, for handlers that are tied to it.
            result = from_thread.run(partial(registry.aexecute, name, arguments, principal=by))
            return request.redirect(page(tab="try", call=result.id))
    raise PageError(
        400, request.translate("This form is out of date. Go back, reload the page and try again.")
    )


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
    return {"parameters": parameters_of(tool), "findings": findings, "options": tool.spec.options}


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
        "comparison": _compare(old, new) if old.version != new.version else None,
        "events": request.registry.audit.events(tool=tool.name, call_id="", limit=20)[::-1],
    }


def _compare(old: ToolVersion, new: ToolVersion) -> Comparison:
    entries = ([diff_entry(each) | {"risk": each.risk.value}] for each in (old, new))
    changes = [change for changed in diff(*entries).changed for change in changed.changes]
    lines = list(unified_diff(parameter_lines(old), parameter_lines(new), lineterm=""))[2:]
    findings = lint([describe(new)]) if new.state.held else []
    return Comparison(old, new, changes, lines, [each for each in findings if each.severity == "error"])


def _try(request: PageRequest, tool: ToolVersion) -> dict[str, Any]:
    parameters = [each for each in parameters_of(tool) if each.control]
    row = None
    if id := request.query.get("call"):
        if (found := request.console.runtime.calls.read(id, request.principal)) is None:
            raise NotFoundError(id)
        row = row_in(found)
    record = row.record() if row else None
    examples = tool.spec.options.examples
    arguments = record.arguments if record else dict(examples[0]) if examples else {}
    if isinstance(arguments, dict):  # Or the mask would be sent in place of the secret.
        arguments = {name: value for name, value in arguments.items() if REDACTED not in as_json(value)}
    return {
        "parameters": parameters,
        "values": form_from(arguments, parameters),
        "json": arguments if isinstance(arguments, str) else as_json(arguments, 2),
        "record": record,
        "repairs": load_repairs(row.repairs) if row else (),
        "is_permitted": tool.permits(request.principal),
    }


_TABS = {"definition": _definition, "versions": _versions, "try": _try}

pages = [
    Page("GET", "/tools", Access.REVIEW, listing),
    Page("GET", "/tools/{name:path}", Access.REVIEW, show),
    Page("POST", "/tools/{name:path}", Access.ADMIN, change),
]
