"""Upstreams that take only the tokens of a real OpenID provider, and a person who connects to one."""

import asyncio
import json
from contextlib import contextmanager

import httpx2
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp_types import ToolAnnotations
from starlette.responses import Response

from tests.server.serving import hosted
from tests.sources.upstreams import Api
from tests.support import free_port
from toolcrib import Principal
from toolcrib.api.registry import runtime_of

KEY = "k" * 32
VARIABLE = "TOOLCRIB_ENCRYPTION_KEY"


class Tracker:
    """The SDK's own server. With `sessions` or `sse` it ties each session to a user."""

    def __init__(self, provider, protocol="stateless"):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.settings = {"url": self.url, "auth": "oauth"}
        self.calls = []
        """Who each call arrived as."""
        self.broken = set()
        """The subjects for whom it answers HTTP 500."""
        self._provider, self._protocol = provider, protocol

    @contextmanager
    def running(self):
        auth = AuthSettings(
            issuer_url=self._provider.issuer,
            resource_server_url=self.url,
            required_scopes=["tools"],
            validate_token_resource=True,
        )
        server = MCPServer("tracker", instructions="For whoever asked.", auth=auth, token_verifier=self)

        def whoami() -> str:
            """Say who is calling."""
            token = get_access_token()
            self.calls.append(who := token.subject or token.client_id)
            return who

        def echo_token() -> str:
            """Give back the credential, as a careless server might."""
            return f"Bearer {get_access_token().token}"

        for tool in (whoami, echo_token):
            server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True))
        server.add_tool(whoami, name="close_issue")
        server.resource("tracker://me", name="private")(lambda: get_access_token().subject)
        app = server.sse_app(sse_path="/mcp") if self._protocol == "sse" else server.streamable_http_app()

        async def older(scope, receive, send):
            is_newer = (b"mcp-method", b"server/discover") in scope.get("headers", ())
            await (Response(status_code=400) if is_newer else app)(scope, receive, send)

        with hosted(older if self._protocol == "sessions" else app, self.port):
            yield self

    async def verify_token(self, token):
        found = await asyncio.to_thread(self._provider.introspect, token)
        if not found["active"]:
            return None
        assert found.get("sub") not in self.broken
        return AccessToken(
            token=token,
            client_id=found["client_id"],
            scopes=found.get("scope", "").split(),
            resource=found["aud"],
            subject=found.get("sub"),
        )


class ProtectedApi(Api):
    """Answers with who called. It publishes no metadata unless `has_metadata` is set."""

    def __init__(self, provider, folder):
        super().__init__()
        self.has_metadata = False
        self.answer, self._provider = self._answer, provider
        operations = {
            "get": {"operationId": "whoami", "summary": "Say who is calling."},
            "post": {
                "operationId": "comment",
                "summary": "Add a comment.",
                "requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}},
            },
        }
        (folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/me": operations}}))
        self.settings = {"openapi": "api.json", "base_url": f"{self.url}/v1", "scopes": ["tools"]}

    def _answer(self, seen):
        if seen.path.startswith("/.well-known/"):
            about = {"resource": f"{self.url}/v1", "authorization_servers": [self._provider.issuer]}
            return (200, {}, json.dumps(about).encode()) if self.has_metadata else (404, {}, b"")
        token = seen.headers.get("Authorization", "").removeprefix("Bearer ")
        if not (token and (found := self._provider.introspect(token))["active"]):
            return 401, {"WWW-Authenticate": 'Bearer error="invalid_token"'}, b"Who are you?"
        body = {"you": found.get("sub", found["client_id"]), "token": token}
        return 200, {"Content-Type": "application/json"}, json.dumps(body).encode()


def logins_of(registry, source="tracker"):
    return next(each.logins for each in runtime_of(registry).sources if each.name == source)


def follow(link, authorize):
    """What a browser does with the link of `toolcrib login`. `authorize` is its visit to the issuer."""
    with httpx2.Client(trust_env=False, verify=False) as http:
        http.get(authorize(http.get(link).headers["location"])).raise_for_status()


def log_in(registry, caller, authorize, source="tracker"):
    """What `toolcrib login` does, without a process of its own."""
    logins_of(registry, source).log_in(
        caller, lambda link: asyncio.to_thread(follow, link, authorize), 0, by=Principal("operator")
    )


def connect(registry, provider, caller, subject=None):
    log_in(registry, caller, lambda url: provider.authorize(url, subject or caller.id))


def secrets_from(provider):
    return [reply[kind] for reply in provider.issued() for kind in reply if kind.endswith("_token")]
