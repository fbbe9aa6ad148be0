"""Listing, searching and managing tools."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response

from toolcrib.api.host import no_such_tool
from toolcrib.api.toolset import dispatcher_of
from toolcrib.approvals.access import ADMIN, manages_tools
from toolcrib.base.calls import Principal
from toolcrib.base.errors import NotFoundError
from toolcrib.base.serialization import to_text
from toolcrib.server.access import require, require_no_tenant
from toolcrib.server.replies import Refusal
from toolcrib.server.rest import shapes
from toolcrib.server.rest.common import Caller, Json, Manager, Server, Viewer, guarded_router
from toolcrib.server.service import Service
from toolcrib.tools.definitions.tool import ToolVersion, tool_data
from toolcrib.tools.providers.wire import Wire

router = guarded_router("tools")


@router.get("/tools", response_model=shapes.ToolPage, responses={304: {"description": "Unchanged."}})
def list_tools(
    request: Request,
    service: Server,
    caller: Caller,
    viewer: Viewer,
    scene: str | None = None,
    group: str | None = None,
    format: shapes.Format | None = None,
    strict: bool = False,
    all: Annotated[bool, Query(description="For an admin: every tool, in service or not.")] = False,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(description="The `next_cursor` of the page before.")] = None,
    if_none_match: Annotated[str, Header()] = "",
) -> Response:
    """The tools that you may call, in the order registered."""
    registry, catalog = service.registry, service.runtime.catalog
    # Read before the tools, so that a change in between can only make the digest look out of date.
    revision, names = catalog.revision, list(catalog.serving)
    if all:
        require(viewer, ADMIN)
        require_no_tenant(caller)
        tools = tuple(catalog.within(scene, group))
    else:
        offered = dispatcher_of(registry.tools(scene=scene, group=group, principal=caller))
        tools = offered.listed() if format else offered.tools
    scenes = {"groups": registry.groups, "scenes": registry.scenes} | service.host.listing_flags
    digest = _hash([request.app.state.digests.of(service, tools, revision), scenes])
    etag = f'"{_hash([digest, format, strict, limit, cursor])}"'
    headers = {"etag": etag, "cache-control": "private, no-cache"}
    if {etag, "*"} & {tag.strip().removeprefix("W/") for tag in if_none_match.split(",")}:
        return Response(status_code=304, headers=headers)

    if cursor:  # A name and not an offset, so that a tool disabled meanwhile makes no other go missing.
        if cursor not in names:
            raise Refusal(409, "This cursor no longer leads anywhere. Start again from the first page.")
        passed = set(names[: names.index(cursor) + 1])
        tools = tuple(tool for tool in tools if tool.name not in passed)
    next_cursor = tools[limit - 1].name if len(tools) > limit else None
    page = {
        "tools": _shown(service, tools[:limit], format, strict),
        "next_cursor": next_cursor,
        "digest": digest,
    }
    return Json(page | scenes, headers=headers)


@router.post("/search", response_model=shapes.Tools)
def search(service: Server, caller: Caller, body: shapes.Search) -> Response:
    """The tools that suit a task best, best first."""
    found = dispatcher_of(
        service.registry.select(body.query, limit=body.limit, scene=body.scene, principal=caller)
    )
    if learning := found.ranking.learning:
        learning.searched(caller, body.query, found.named)
    return Json(
        {"tools": _shown(service, found.listed() if body.format else found.tools, body.format, body.strict)}
    )


@router.get("/tools/{name:path}/versions", response_model=shapes.Versions)
def list_versions(service: Server, caller: Caller, name: str) -> Response:
    """Every version in the store, oldest first."""
    catalog = service.runtime.catalog
    if name not in catalog.serving and f"{name}/versions" in catalog.serving:
        return get_tool(service, caller, f"{name}/versions")
    history = catalog.history_data(_visible(service, caller, name).name)
    return Json({"versions": [_for(caller, each) for each in history]})


@router.get("/tools/{name:path}", response_model=shapes.Tool)
def get_tool(service: Server, caller: Caller, name: str) -> Response:
    """The version now served, with this replica's counts in `stats` unless you have a tenant."""
    return Json(_for(caller, tool_data(_visible(service, caller, name))))


@router.post("/tools/{name:path}/enable", response_model=shapes.Tool)
def enable(service: Server, admin: Manager, name: str) -> Response:
    """Put a tool back in service, closing its breaker too. For an admin."""
    return _changed(service, admin, service.registry.enable, name)


@router.post("/tools/{name:path}/disable", response_model=shapes.Tool)
def disable(service: Server, admin: Manager, name: str) -> Response:
    """Take a tool out of the lists, and refuse its calls. For an admin."""
    return _changed(service, admin, service.registry.disable, name)


@router.post("/tools/{name:path}/rollback", response_model=shapes.Tool)
def rollback(service: Server, admin: Manager, name: str, body: shapes.Rollback) -> Response:
    """Pin a version. For an admin."""
    return _changed(service, admin, service.registry.rollback, name, body.version)


@router.post("/tools/{name:path}/unpin", response_model=shapes.Tool)
def unpin(service: Server, admin: Manager, name: str) -> Response:
    """Serve the latest version again. For an admin."""
    return _changed(service, admin, service.registry.unpin, name)


@router.post("/tools/{name:path}/accept", response_model=shapes.Tool)
def accept(service: Server, admin: Manager, name: str, body: shapes.Acceptance | None = None) -> Response:
    """Put in service a version that is held because its upstream changed it. For an admin."""
    return _changed(service, admin, service.registry.accept, name, body and body.version)


@router.post("/reload", response_model=shapes.Reloaded)
def reload(service: Server, admin: Manager) -> Response:
    """Read this replica's config again, and apply all of it or none. For an admin."""
    return Json(service.runtime.reload(admin.id))


def _changed(service: Service, by: Principal, change: Callable[..., None], name: str, *more: object) -> Json:
    change(name, *more, by=by)
    return Json(tool_data(service.runtime.get(name)))


def _visible(service: Service, caller: Principal, name: str) -> ToolVersion:
    """A tool that is hidden from the caller looks just like one that does not exist."""
    tool = service.runtime.catalog.serving.get(name)
    if tool and (service.runtime.permits(caller, tool) or manages_tools(caller)):
        return tool
    known = [each.name for each in service.registry.tools(principal=caller)]
    raise NotFoundError(no_such_tool(name, known))


def _shown(
    service: Service, tools: Sequence[ToolVersion], format: str | None, strict: bool = False
) -> list[dict[str, Any]]:
    if format:
        return Wire(tools, format).export(strict=strict)
    # Counts differ from call to call and from replica to replica, and would spoil the ETag.
    return [_without_counts(tool_data(tool)) | _judging(service, tool) for tool in tools]


def _judging(service: Service, tool: ToolVersion) -> dict[str, Any]:
    """What a client must know of the policy, to order a reply's calls and to expect a pause."""
    coverage = service.runtime.coverage(tool)
    depends_on = {kind: sorted(names) for kind, names in coverage.dependencies._asdict().items()}
    needs_history = service.runtime.needs_history(tool)
    return {"may_pause": coverage.may_pause, "depends_on": depends_on, "needs_history": needs_history}


def _for(caller: Principal, data: dict[str, Any]) -> dict[str, Any]:
    """A tool's counts are of every tenant's calls."""
    return data if caller.tenant is None else _without_counts(data)


def _without_counts(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key != "stats"}


class Digests:
    """From a list's content, so that replicas agree. Remembered, since clients ask every second."""

    def __init__(self) -> None:
        self._known: dict[object, str] = {}

    def of(self, service: Service, tools: tuple[ToolVersion, ...], revision: int) -> str:
        if (digest := self._known.get((revision, tools))) is None:
            if len(self._known) >= 64:
                self._known = {}
            digest = self._known[revision, tools] = _hash(_shown(service, tools, None))
        return digest


def _hash(data: list[Any]) -> str:
    return sha256(to_text(data).encode()).hexdigest()[:32]
