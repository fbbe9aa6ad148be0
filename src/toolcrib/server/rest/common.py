"""What the routes share: their caller, their server, and their JSON."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.security import HTTPBearer

from toolcrib.approvals.access import ADMIN, DELEGATE
from toolcrib.base.calls import Principal
from toolcrib.base.serialization import to_text
from toolcrib.server.access import is_suspended, require, require_no_tenant
from toolcrib.server.replies import Refusal
from toolcrib.server.rest.shapes import Problem
from toolcrib.server.service import Service

CALLER = "toolcrib.caller"
"""Where a request's scope holds its principal."""


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_text(content).encode()


def guarded_router(tag: str, prefix: str = "/v1") -> APIRouter:
    """`api.Rest` has checked the credential by the time that a route runs. This only documents it."""
    bearer = HTTPBearer(auto_error=False, scheme_name="bearer", description="An API key or a JWT.")
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        dependencies=[Depends(bearer)],
        responses={
            "4XX": {"model": Problem, "description": "The request was refused, and nothing was done."},
            503: {"model": Problem, "description": "The store is down, or the server is stopping."},
        },
    )


async def _service(request: Request) -> Service:
    return request.app.state.service  # type: ignore[no-any-return]


async def _caller(request: Request) -> Principal:
    return request.scope[CALLER]  # type: ignore[no-any-return]


async def _viewer(request: Request) -> Principal:
    """The caller, for reaching calls and approvals. While it is suspended, it reaches only its own."""
    caller = await _caller(request)
    if is_suspended(request.app.state.service.host, caller):
        return replace(caller, roles=tuple(role for role in caller.roles if role == DELEGATE))
    return caller


async def _unsuspended(request: Request) -> Principal:
    if is_suspended(request.app.state.service.host, caller := await _caller(request)):
        raise Refusal(403, f"{caller.id} is suspended, and can only follow and report on its own calls.")
    return caller


async def _admin(request: Request) -> Principal:
    require(caller := await _unsuspended(request), ADMIN)
    return caller


async def _manager(request: Request) -> Principal:
    require_no_tenant(caller := await _admin(request))
    return caller


async def _conversation(
    toolcrib_conversation: Annotated[
        str | None, Header(description="The id of your conversation, in percent-encoded UTF-8.")
    ] = None,
) -> None:
    """`api.Rest` has entered it by the time that a route runs. This only documents it."""


IN_CONVERSATION = [Depends(_conversation)]
Id = Annotated[str | None, Query(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Server = Annotated[Service, Depends(_service)]
Caller = Annotated[Principal, Depends(_caller)]
Viewer = Annotated[Principal, Depends(_viewer)]
Unsuspended = Annotated[Principal, Depends(_unsuspended)]
Admin = Annotated[Principal, Depends(_admin)]
Manager = Annotated[Principal, Depends(_manager)]
