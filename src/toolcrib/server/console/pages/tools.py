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
from toolcrib.review.findings import RULES, Finding
from toolcrib.review.lint import lint
from toolcrib.review.set_rules import check_likeness
from toolcrib.server.console.labels import LABELS
from toolcrib.server.console.rendering import as_json
from toolcrib.server.console.requests import Page, PageRequest, Problem, Who
from toolcrib.server.console.schemas import arguments_from, form_from, parameters_of
from toolcrib.sources.changes import diff_entry, parameter_lines

_PAGE = 50
_NEIGHBOURS = 100
_FILTERS = ("q", "group", "scene", "state")


class Comparison(NamedTuple):
    old: ToolVersion
    new: ToolVersion
    changes: list[Change]
    lines: list[str]
    """The parameters line by line, since a model also reads what no validator does."""
    alarms: list[Finding]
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


def listing(visit: PageRequest) -> Response:
    catalog = visit.console.runtime.catalog
    asked = {name: visit.query.get(name, "").strip() for name in _FILTERS}
    tools = sorted(catalog.serving.values(), key=lambda tool: tool.name)
    if (scope := catalog.scenes.scope(asked["scene"] or None, asked["group"] or None)) is not None:
        tools = [tool for tool in tools if not scope.isdisjoint(tool.groups)]
    if asked["state"]:
        tools = [tool for tool in tools if state_of(tool) == asked["state"]]
    if words := asked["q"].casefold().split()[:10]:
        texts = ((tool, f"{tool.name} {tool.description}".casefold()) for tool in tools)
        tools = [tool for tool, text in texts if all(word in text for word in words)]
        tools.sort(key=lambda tool: words[0] not in tool.name.casefold())
    number = visit.page_number
    return visit.render(
        "tools.html",
        tools=[(tool, state_of(tool)) for tool in tools[(number - 1) * _PAGE : number * _PAGE]],
        total=len(tools),
        number=number,
        has_more=len(tools) > number * _PAGE,
        asked=asked,
        groups=sorted(catalog.scenes.groups),
        scenes=sorted(catalog.scenes.scenes),
        states=LABELS["state"],
    )


def show(visit: PageRequest, name: str) -> Response:
    tool = visit.console.runtime.get(name)
    tab = visit.query.get("tab", "")
    if tab == "try" and not visit.manages:
        raise Problem(403, visit.say("Your account lacks the role for this. Ask an administrator."))
    tab = tab if tab in _TABS else "definition"
    pinned = visit.console.runtime.catalog.pinned(name)
    return visit.render(
        f"tool_{tab}.html", tool=tool, tab=tab, state=state_of(tool), pinned=pinned, **_TABS[tab](visit, tool)
    )


def act(visit: PageRequest, name: str) -> Response:
    """Names may hold slashes, so the action is a field and not part of the path."""
    registry, by, version = visit.registry, visit.principal, visit.form.get("version", "")
    page = partial(visit.url, "/tools", name)
    match visit.form.get("action"):
        case "enable":
            registry.enable(name, by=by)
            return visit.redirect(page(), notice="The tool is enabled.")
        case "disable":
            registry.disable(name, by=by)
            return visit.redirect(page(), notice="The tool is disabled.")
        case "rollback" if version:
            registry.rollback(name, version, by=by)
            return visit.redirect(page(tab="versions"), notice="The tool is pinned to that version.")
        case "unpin":
            registry.unpin(name, by=by)
            return visit.redirect(page(tab="versions"), notice="The tool follows its latest version again.")
        case "accept" if version:  # The one that was shown, though the upstream may have changed again.
            registry.accept(name, version, by=by)
            return visit.redirect(page(tab="versions"), notice="The change is accepted.")
        case "try":
            arguments = visit.form.get("json") or arguments_from(
                visit.form, parameters_of(visit.console.runtime.get(name))
            )
            # On the server's loop, as any other remote call is, for handlers that are tied to it.
            result = from_thread.run(partial(registry.aexecute, name, arguments, principal=by))
            return visit.redirect(page(tab="try", call=result.id))
    raise Problem(400, visit.say("This form is out of date. Go back, reload the page and try again."))


def _definition(visit: PageRequest, tool: ToolVersion) -> dict[str, Any]:
    runtime, entry = visit.console.runtime, describe(tool)
    groups = set(tool.groups)
    others = (each for each in list(runtime.catalog.serving.values()) if each.name != tool.name)
    near = islice((each for each in others if not groups or not groups.isdisjoint(each.groups)), _NEIGHBOURS)
    entries = [{"name": each.name, "description": each.description} for each in (*near, tool)]
    findings = lint([entry], limits=runtime.limits) + [
        Finding(name, flaw.rule, RULES[flaw.rule], flaw.path, flaw.message)
        for name, flaw in check_likeness(entries)
        if name == tool.name
    ]
    findings.sort(key=lambda finding: list(LABELS["severity"]).index(finding.severity))
    return {"parameters": parameters_of(tool), "findings": findings, "options": tool.spec.options}


def _versions(visit: PageRequest, tool: ToolVersion) -> dict[str, Any]:
    history = visit.console.runtime.versions(tool.name)
    by_version = {each.version: each for each in history}
    new = by_version.get(visit.query.get("new", ""), tool)
    accepted = [each for each in history if not each.state.held]
    # A held change is read against what was last accepted, however many came between.
    earlier = accepted if new.state.held else history[: list(by_version).index(new.version)]
    old = by_version.get(visit.query.get("old", "")) or (earlier[-1] if earlier else history[-1])
    return {
        "history": history[::-1],
        "comparison": _compare(old, new) if old.version != new.version else None,
        "events": visit.registry.audit.events(tool=tool.name, call_id="", limit=20)[::-1],
    }


def _compare(old: ToolVersion, new: ToolVersion) -> Comparison:
    entries = ([diff_entry(each) | {"risk": each.risk.value}] for each in (old, new))
    changes = [change for changed in diff(*entries).changed for change in changed.changes]
    lines = list(unified_diff(parameter_lines(old), parameter_lines(new), lineterm=""))[2:]
    findings = lint([describe(new)]) if new.state.held else []
    return Comparison(old, new, changes, lines, [each for each in findings if each.severity == "error"])


def _try(visit: PageRequest, tool: ToolVersion) -> dict[str, Any]:
    parameters = [each for each in parameters_of(tool) if each.control]
    record = None
    if id := visit.query.get("call"):
        if (found := visit.console.runtime.calls.read(id, visit.principal)) is None:
            raise NotFoundError(id)
        record = row_in(found).record()
    examples = tool.spec.options.examples
    arguments = record.arguments if record else dict(examples[0]) if examples else {}
    if isinstance(arguments, dict):  # Or the mask would be sent in place of the secret.
        arguments = {name: value for name, value in arguments.items() if REDACTED not in as_json(value)}
    return {
        "parameters": parameters,
        "values": form_from(arguments, parameters),
        "json": arguments if isinstance(arguments, str) else as_json(arguments, 2),
        "record": record,
        "is_permitted": tool.permits(visit.principal),
    }


_TABS = {"definition": _definition, "versions": _versions, "try": _try}

pages = [
    Page("GET", "/tools", Who.REVIEWERS, listing),
    Page("GET", "/tools/{name:path}", Who.REVIEWERS, show),
    Page("POST", "/tools/{name:path}", Who.ADMINS, act),
]
