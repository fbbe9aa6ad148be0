"""Making calls, and following them by id."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Header, Query, Request, Response
from pydantic import AwareDatetime

from toolcrib.api.host import Filters, Record
from toolcrib.approvals.access import ADMIN, Via, reaches, reads_all_calls
from toolcrib.base import reasons
from toolcrib.base.calls import Elsewhere, Principal, Result, Status
from toolcrib.base.questions import Answer
from toolcrib.base.scope import Scope, current_scope
from toolcrib.base.shapes import result_data, to_data
from toolcrib.server.access import outside_tenant, require
from toolcrib.server.replies import Refusal
from toolcrib.server.rest import shapes
from toolcrib.server.rest.common import (
    IN_CONVERSATION,
    Admin,
    Caller,
    Id,
    Json,
    Server,
    Unsuspended,
    Viewer,
    guarded_router,
)
from toolcrib.server.service import Service
from toolcrib.tools.providers.wire import Wire

router = guarded_router("calls")
router.dependencies += IN_CONVERSATION

_RESUME_SECONDS = 30
_ARGUMENTS = {
    "description": "The arguments, as the model wrote them.",
    "content": {"application/json": {"schema": {}}},
}
_BY_ID: dict[str, Any] = {
    "response_model": shapes.Result,
    "responses": {404: {"model": shapes.Result | shapes.Problem, "description": "No such call of yours."}},
}


async def _owner(service: Server, caller: Caller, viewer: Viewer, id: str) -> Principal | None:
    """None for another's call that they oversee."""
    scope = await service.runtime.threads.awaiting.call(service.runtime.calls.scope, viewer, id)
    return None if scope is None else caller


Owner = Annotated[Principal | None, Depends(_owner)]
WaitSeconds = Annotated[float, Query(ge=0, le=60, description="How long to wait for the call to end.")]


@router.post(
    "/tools/{name:path}/call", response_model=shapes.Result, openapi_extra={"requestBody": _ARGUMENTS}
)
async def call_tool(
    request: Request,
    service: Server,
    caller: Caller,
    name: str,
    version: Annotated[
        str | None, Query(max_length=200, description="The one that the model was shown.")
    ] = None,
    format: Annotated[
        shapes.Format | None, Query(description="The export whose names the model used.")
    ] = None,
    wait_seconds: WaitSeconds = 0,
    idempotency_key: Annotated[
        str | None, Header(min_length=1, description="A repeat with this key gets the first call's result.")
    ] = None,
) -> Response:
    """Take a call through the pipeline. Every outcome is a 200: read `status`."""
    # A call with no query takes the short cut in api.py instead.
    runtime = service.runtime
    arguments: object = await request.body()
    if format:
        name, arguments = await runtime.threads.awaiting.offload(
            _restore, service, caller, format, name, arguments
        )
    tool = request.app.state.shown.find(name, version) if version else name
    result = await runtime.call(tool, arguments, caller, runtime.threads.awaiting, idempotency_key)
    if version and result.status is Status.UNAVAILABLE:
        served = runtime.catalog.serving.get(name)
        if served and served.version != version:
            result.text += f" Version {served.version} is served now: list the tools again."
    if wait_seconds and result.status in (Status.PENDING, Status.RUNNING):
        result = await service.registry.await_(result.id, wait_seconds, principal=caller)
    return Json(result_data(result))


@router.post(
    "/tools/{name:path}/authorize", response_model=shapes.Result, openapi_extra={"requestBody": _ARGUMENTS}
)
async def authorize(
    request: Request,
    service: Server,
    caller: Caller,
    name: str,
    asks_user: Annotated[
        bool, Query(description="You will ask your own user if the reason's code is `ask_user_first`.")
    ] = False,
    reference: Annotated[str, Query(max_length=200, description="Your own name for the call.")] = "",
    idempotency_key: Annotated[
        str | None, Header(min_length=1, description="A repeat with this key is never `running`.")
    ] = None,
) -> Response:
    """Check and start a call that you will run. `running` is the go-ahead, with the arguments in `value`."""
    runtime, arguments = service.runtime, await request.body()
    result = await runtime.authorize(
        name, arguments, caller, runtime.threads.awaiting, idempotency_key, Elsewhere(asks_user, reference)
    )
    return Json(result_data(result))


@router.get("/unreported", response_model=shapes.Ids)
def unreported(service: Server, reference: Annotated[str, Query(max_length=200)] = "") -> Response:
    """Your authorized calls with this `reference` that await a report, in the conversation that you name."""
    return Json({"ids": service.runtime.calls.unreported(_named_conversation(), reference)})


@router.post("/refusals", response_model=shapes.Result)
async def record_refusal(service: Server, caller: Caller, body: shapes.RefusedCall) -> Response:
    """Put on your record a call that your side refused, such as one to a tool that was not offered."""
    runtime = service.runtime
    refusal = Result(Status(body.status), body.text, reason=reasons.REFUSED_BY_CLIENT())
    detail = "The client refused this call, and reported it."
    result = await runtime.refuse(
        body.tool, body.arguments, caller, runtime.threads.awaiting, refusal, detail
    )
    return Json(result_data(result))


@router.post("/labels", response_model=shapes.Labels)
def take_labels(service: Server, caller: Caller, body: shapes.Labels) -> Response:
    """Give your conversation the labels of text that reached it another way, such as in a saved history."""
    service.runtime.take_labels(caller, set(body.tools), body.labels)
    return Json(body.model_dump())


@router.post("/user-messages", response_model=shapes.MessageAdded)
def add_user_message(service: Server, _: Unsuspended, body: shapes.UserMessage) -> Response:
    """Tell the policy what the user has said, in your conversation that the header names."""
    service.runtime.add_user_message(scope := _named_conversation(), body.text)
    return Json({"conversation": scope.id})


@router.get("/calls", response_model=shapes.RecordPage)
def list_calls(
    service: Server,
    caller: Viewer,
    tool: str | None = None,
    principal: Annotated[str | None, Query(description="For an admin: one caller's.")] = None,
    status: Annotated[Status | Literal["unsettled"] | None, Query(description="What the caller got.")] = None,
    conversation: Id = None,
    tenant: Id = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(description="The `next_cursor` of the page before.")] = None,
) -> Response:
    """Your calls, newest first. An admin reads everyone's, within their tenant if they have one."""
    if principal not in (None, caller.id):
        require(caller, ADMIN)
    is_admin = reads_all_calls(caller)
    if tenant not in (None, caller.tenant):
        require(caller, ADMIN)
        if not reaches(caller, tenant):
            raise outside_tenant(caller)
    filters = Filters(
        tool=tool,
        principal=principal if is_admin else caller,
        status=status,
        conversation=conversation,
        # "" is no tenant, where None would also find the caller's namesakes in every tenant.
        tenant=tenant or caller.tenant or (None if is_admin else ""),
        since=since,
        until=until,
    )
    records = service.host.reach(caller, Via.API).page(filters, cursor, limit + 1)
    calls = [_shown(record, caller) for record in records[:limit]]
    return Json({"calls": calls, "next_cursor": calls[-1]["id"] if len(records) > limit else None})


@router.get("/conversation", response_model=shapes.Conversation)
def get_conversation(service: Server, caller: Viewer) -> Response:
    """The calls of your conversation that the header names, oldest first."""
    scope = _named_conversation()
    # A handler may have made some as another caller, with rights that this one lacks.
    calls = [
        _shown(record, caller)
        for record in service.runtime.calls.records(scope)
        if (record.principal, record.tenant) == (caller.id, caller.tenant)
        or (reads_all_calls(caller) and reaches(caller, record.tenant))
    ]
    return Json({"id": scope.id, "calls": calls})


@router.get("/calls/{id:path}", **_BY_ID)
async def get_call(service: Server, owner: Owner, id: str, wait_seconds: WaitSeconds = 0) -> Response:
    """A call's status or outcome."""
    if wait_seconds:
        return _by_id(await service.registry.await_(id, wait_seconds, principal=owner))
    return _by_id(await service.registry.aresult(id, principal=owner))


@router.post("/calls/{id:path}/resume", **_BY_ID)
async def resume(service: Server, owner: Owner, id: str) -> Response:
    """Run an approved call now, once however many ask. If the server has begun it already, wait for it."""
    runtime = service.runtime
    return _by_id(await runtime.calls.finish(id, owner, runtime.threads.awaiting, _RESUME_SECONDS))


@router.post("/calls/{id:path}/answer", **_BY_ID)
async def answer(
    service: Server, caller: Caller, id: str, body: shapes.Answer, wait_seconds: WaitSeconds = _RESUME_SECONDS
) -> Response:
    """Answer the `question` of your own call, and wait for its outcome or its next question."""
    calls, driver = service.runtime.calls, service.runtime.threads.awaiting
    given = Answer.of(body.data, body.number) if body.asked else Answer("unasked", None, body.number)
    owner = await driver.call(calls.answerer, caller, id)
    return _by_id(await calls.answer(id, owner, given, driver, wait_seconds))


@router.post("/calls/{id:path}/report", **_BY_ID)
async def report(service: Server, caller: Caller, id: str, body: shapes.Report) -> Response:
    """Say how your own authorized call has ended. A repeat changes nothing."""
    owner = await service.runtime.threads.awaiting.call(service.runtime.calls.answerer, caller, id)
    return _by_id(await service.registry.areport(id, body.value, error=body.error, principal=owner))


@router.post("/calls/{id:path}/cancel", **_BY_ID)
def cancel(service: Server, caller: Caller, owner: Owner, id: str) -> Response:
    """Withdraw a call that waits, or ask a running one to stop."""
    return _by_id(service.runtime.calls.cancel(id, owner, by=caller))


@router.post("/calls/{id:path}/settle", response_model=shapes.Result)
def settle(service: Server, admin: Admin, id: str, body: shapes.Settlement) -> Response:
    """Record what became of an `unknown` call. For an admin."""
    return Json(result_data(service.registry.settle(id, body.status, by=admin, note=body.note)))


def _named_conversation() -> Scope:
    if (scope := current_scope()) is None or not scope.id:
        raise Refusal(400, "Name the conversation in the header Toolcrib-Conversation.")
    return scope


def _shown(record: Record, viewer: Principal) -> dict[str, Any]:
    return to_data(record) | ({} if reads_all_calls(viewer) else {"detail": ""})


def _by_id(result: Result) -> Json:
    return Json(result_data(result), 404 if result.status is Status.NOT_FOUND else 200)


def _restore(service: Service, caller: Principal, format: str, name: str, body: Any) -> tuple[str, object]:
    wire = Wire(list(service.runtime.tools(caller).tools), format)
    return wire.restore(name, body.decode(errors="surrogateescape"))
