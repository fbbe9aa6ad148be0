"""The REST API: the credential first, then a short cut for plain calls, then FastAPI for the rest."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.types import Receive, Scope, Send

from toolcrib.approvals.service import DecisionError
from toolcrib.base import reasons
from toolcrib.base.calls import Principal
from toolcrib.base.errors import NotFoundError, StoreError, ToolcribError, log
from toolcrib.base.scope import entered
from toolcrib.base.serialization import to_text
from toolcrib.base.shapes import result_data
from toolcrib.server.access import requested_scope
from toolcrib.server.metrics import Metrics
from toolcrib.server.replies import Refusal, read_body, route_path, send_json
from toolcrib.server.rest import administration, approvals, calls, probes, tools
from toolcrib.server.rest.common import CALLER, Json
from toolcrib.server.rest.versions import Shown
from toolcrib.server.service import Service

_TOOLS, _CALL = "/v1/tools/", "/call"
_STATUSES = {
    each.code: status
    for status, messages in {
        400: (reasons.NOT_A_CURSOR, reasons.NAME_WHOM),
        403: (reasons.OUTSIDE_TENANT, reasons.OWN_SUSPENSION, reasons.SUSPENDED_FROM_OUTSIDE),
        410: (reasons.CURSOR_PRUNED, reasons.OTHER_LOGS_CURSOR),
    }.items()
    for each in messages
}


class Rest:
    def __init__(self, service: Service) -> None:
        self._access, self._runtime = service.access, service.runtime
        self._api = api = FastAPI(
            title="toolcrib",
            version=version("toolcrib"),
            summary="List, select and call a registry's tools, and decide their approvals.",
            # The usual pages load their scripts from other sites.
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            generate_unique_id_function=lambda route: route.name,
            exception_handlers={ToolcribError: _explain, RequestValidationError: _explain},
        )
        api.state.service = service
        api.state.digests = tools.Digests()
        api.state.metrics = Metrics(service.host)
        api.state.shown = Shown(service.runtime.catalog)
        for router in (
            calls.router,
            tools.router,
            approvals.router,
            administration.router,
            probes.router,
            probes.guarded,
        ):
            api.include_router(router)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope)
        if not path.startswith(("/v1/", "/metrics")):
            return await self._api(scope, receive, send)
        headers = dict(scope["headers"])
        caller = await self._access.principal(headers)
        with entered(requested_scope(caller, headers)):
            return await self._answer(scope, receive, send, caller, headers.get(b"idempotency-key"))

    async def _answer(
        self, scope: Scope, receive: Receive, send: Send, caller: Principal, key: bytes | None
    ) -> None:
        path = route_path(scope)
        name = path[len(_TOOLS) : -len(_CALL)]
        is_plain_call = scope["method"] == "POST" and path == f"{_TOOLS}{name}{_CALL}"
        if not is_plain_call or scope["query_string"] or key == b"":
            return await self._api({**scope, CALLER: caller}, receive, send)
        # The framework would cost several times what the whole pipeline does.
        runtime = self._runtime
        body = await read_body(receive, runtime.limits.request_bytes)
        result = await runtime.call(
            name, body, caller, runtime.threads.awaiting, key.decode("latin-1") if key else None
        )
        return await send_json(send, 200, to_text(result_data(result)).encode())


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg']}." for each in error.errors()[:10])
        is_form = "form" in request.headers.get("content-type", "")  # As `curl -d` sends.
        refusal = Refusal(422, " ".join([*faults, *["Send Content-Type: application/json."] * is_form]))
    elif isinstance(error, StoreError):
        log.error("%s", error)  # It names the database's host.
        refusal = Refusal(
            503, "The store cannot be reached. Try again in a few seconds.", reason=error.reason
        )
    elif isinstance(error, Refusal):
        refusal = error
    else:
        assert isinstance(error, ToolcribError)
        is_forbidden = isinstance(error, DecisionError) and error.is_forbidden
        status = 404 if isinstance(error, NotFoundError) else 403 if is_forbidden else 409
        refusal = Refusal(_STATUSES.get(error.reason.code, status), str(error), reason=error.reason)
    return Json(refusal.data(), refusal.status)
