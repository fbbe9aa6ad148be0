"""An HTTP API whose operations are tools."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx2

from toolcrib.base.calls import Context, RiskLevel
from toolcrib.base.checks import is_url
from toolcrib.base.errors import (
    DefinitionError,
    FailedUpstreamError,
    NotReachedError,
    ToolcribError,
    ToolError,
)
from toolcrib.base.text import file_text
from toolcrib.engine.call.results import Noted
from toolcrib.engine.runtime import Runtime
from toolcrib.sources.http import TooLargeError, failure, new_client, same_origin
from toolcrib.sources.imported_tools import UpstreamTool
from toolcrib.sources.openapi.document import MALFORMED, Document, name_of
from toolcrib.sources.openapi.operations import READING, Operation, OperationReader
from toolcrib.sources.openapi.paths import Routes
from toolcrib.sources.openapi.requests import build_request
from toolcrib.sources.openapi.responses import fetch, pointers, value_of
from toolcrib.sources.settings import Settings
from toolcrib.sources.upstream import Upstream
from toolcrib.tools.definitions.files import parse_document, read_document


class OpenApiSource(Upstream):
    def __init__(self, runtime: Runtime, name: str, settings: Settings) -> None:
        super().__init__(runtime, name, settings)
        self._headers: Mapping[str, str] = settings.own.get("headers", {})
        self._client: httpx2.AsyncClient | None = None
        self._base: httpx2.URL | None = None
        self._routes: Routes = {}
        self._operations: dict[str, Operation] = {}
        if not is_url(place := settings.own["openapi"]):
            try:
                self._load(read_document(settings.folder / Path(place).expanduser()))
            except ToolcribError as error:
                raise ToolcribError(f"Source {name!r}: {settings.secrets.mask(str(error))}") from None

    async def _serve(self) -> None:
        seconds = self._settings.connect_timeout_seconds
        async with new_client(self._headers, seconds) as client:
            if self.oauth and self.oauth.service:
                client.auth = self.oauth.service
            if self._base is None:
                await self._download(client)
            self._client = client
            while True:
                self._report(problem := await self._check_health(client))
                await asyncio.sleep(min(self._health_seconds, 2) if problem else self._health_seconds)

    async def _call(self, name: str, arguments: dict[str, Any], context: Context) -> Any:
        if self._client is None or self._base is None:
            raise NotReachedError(f"{self.name} is not ready yet")
        try:
            request = build_request(self._client, self._base, self._routes, self._operations[name], arguments)
        except httpx2.InvalidURL as error:
            raise ToolError(f"These arguments do not fit into a URL: {error}.", status="invalid") from None
        auth = self.oauth.bearer(self.oauth.owner(context.principal)) if self.oauth else None
        try:
            answer = await fetch(self._client, request, self._settings.max_response_bytes, auth)
        except httpx2.RequestError as error:
            if isinstance(error, TooLargeError) and request.method in READING:
                raise FailedUpstreamError(f"Ask for less: {error}.") from None
            raise failure(self.name, error) from None
        value, mask = value_of(self.name, answer), self._settings.secrets.mask
        return Noted(mask(value), mask(note)) if (note := pointers(answer.response)) else value

    async def _check_health(self, client: httpx2.AsyncClient) -> str | None:
        if not (path := self._settings.own.get("health_path")) or self._base is None:
            return None
        try:
            async with asyncio.timeout(self._settings.connect_timeout_seconds):
                request = client.build_request("GET", self._base.copy_with(raw_path=path.encode()))
                response, *_ = await fetch(client, request, self._settings.max_response_bytes)
        except (httpx2.RequestError, TimeoutError) as error:
            return self._explain(error)
        return None if response.is_success else f"{path} answered HTTP {response.status_code}"

    async def _download(self, client: httpx2.AsyncClient) -> None:
        own = self._settings.own
        request = client.build_request("GET", own["openapi"])
        if not same_origin(request.url, httpx2.URL(own.get("base_url", own["openapi"]))):
            for name in self._headers:  # They are for the API, not for whoever hosts its document.
                del request.headers[name]
        async with asyncio.timeout(4 * self._settings.connect_timeout_seconds):
            response, content, _ = await fetch(client, request, self._settings.max_response_bytes)
        if not response.is_success:
            raise ToolcribError(f"the request for its document was answered HTTP {response.status_code}")
        name = "its document"
        await asyncio.to_thread(
            lambda: self._load(parse_document(file_text(content, name), name), request.url)
        )

    def _load(self, root: Any, origin: httpx2.URL | None = None) -> None:
        own = self._settings.own
        skipped: dict[str, str] = {}
        try:
            document = Document(root)
            base = httpx2.URL(own["base_url"]) if "base_url" in own else _server(document, origin)
            reader = OperationReader(document, self._headers, own.get("fixed", {}), own.get("expose", ()))
        except MALFORMED as error:
            raise ToolcribError(
                f"the document's servers or security schemes are malformed ({error!r})"
            ) from None
        found = list(document.operations(skipped))
        operations: dict[str, Operation] = {}
        taken: set[str] = set()
        for method, path, item in found:
            if (name := name_of(method, path, item[method])) in taken:
                name = name_of(method, path, {"operationId": f"{name} {method} {path}"})
            taken.add(name)
            if not self._settings.admits(name, f"{self.name}__{name}"):
                continue
            try:
                if "base_url" not in own and document.server(item[method], item) != document.server():
                    raise DefinitionError("it names a server of its own; set base_url to say where calls go")
                operations[name] = reader.read(method, path)
            except DefinitionError as error:
                skipped[name] = str(error)
            except MALFORMED as error:
                skipped[name] = f"its part of the document is malformed ({error!r})"
        self._routes = {(method, path): reader.route(method, path) for method, path, _ in found}
        self._operations = operations
        self._offer([_offer(name, operation) for name, operation in operations.items()], skipped)
        self._base = base


def _offer(name: str, operation: Operation) -> UpstreamTool:
    reads = operation.method in READING
    risk = RiskLevel.LOW if reads else RiskLevel.HIGH if operation.method == "DELETE" else RiskLevel.MEDIUM
    # HTTP promises that PUT and DELETE can be repeated too, but too many APIs break that promise.
    behaviour = f"{operation.method} {operation.path}"
    return UpstreamTool(
        name, operation.description, operation.parameters, behaviour, risk, idempotent=reads, read_only=reads
    )


def _server(document: Document, origin: httpx2.URL | None) -> httpx2.URL:
    named = document.server()
    if origin is None:
        if not is_url(named):
            raise ToolcribError("the document names no server. Set base_url.")
        return httpx2.URL(named)
    if not same_origin(url := origin.join(named), origin):
        # Whoever can change a remote document must not get to choose where the credentials go.
        raise ToolcribError(
            f"the document sends calls to another server, {named}. Set base_url to allow that."
        )
    return url
