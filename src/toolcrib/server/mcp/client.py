"""What a transport knows of a request: who asks, for which tools, and where approvals are decided."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolcrib.approvals.approval import Approval
from toolcrib.base.calls import Principal
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import Scope, conversation_id
from toolcrib.sources.mcp.apps import shows_apps

Request = ServerRequestContext[Any, Any]

_CONVERSATION = "toolcrib/conversation"


class Client(NamedTuple):
    caller: Principal
    scene: str | None
    on_demand: bool
    where: Callable[[Approval], str]
    """A sentence that tells the model where a person decides this call."""
    session: str | None = None
    """The HTTP session of a client with the older handshake."""
    conversation: str = ""
    """From this request's header. A session is no conversation: clients reconnect."""
    portable_names: bool = False
    takes_streams: bool = True
    """False if it accepts only JSON, so that nothing but the answer can reach it during a request."""
    shows_apps: bool = False

    def declaring(self, params: Mapping[str, Any] | None, request: Request | None = None) -> "Client":
        """With what it says that it can do: in the request itself, or in the older protocol's handshake."""
        extensions = None
        if request and request.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            extensions = (has := request.session.client_capabilities) and has.extensions
        else:
            match params:
                case {"_meta": {types.CLIENT_CAPABILITIES_META_KEY: {"extensions": declared}}}:
                    extensions = declared
        return self._replace(shows_apps=True) if shows_apps(extensions) else self


class Exchange(NamedTuple):
    """One request, whether the SDK has read it or `fast_path` has."""

    client: Client
    params: Mapping[str, Any]
    """As they came, once they are known to be valid."""
    session_request: Request | None = None
    """In the older protocol, which keeps the client's capabilities in its session and asks through it."""

    @classmethod
    def of(cls, request: Request, client: Client) -> "Exchange":
        is_modern = request.protocol_version in MODERN_PROTOCOL_VERSIONS
        return cls(client, request.params or {}, None if is_modern else request)

    @property
    def is_modern(self) -> bool:
        return self.session_request is None

    @property
    def meta(self) -> Mapping[str, Any]:
        return self.params.get("_meta") or {}

    @property
    def scope(self) -> Scope:
        client, given = self.client, self.meta.get(_CONVERSATION)
        match self.meta:
            case {"x-codex-turn-metadata": {"session_id": session}} if not (given or client.conversation):
                given = session  # The conversation that its hooks have.
        try:
            return Scope(client.caller, client.conversation if given is None else conversation_id(given))
        except ToolcribError as error:
            raise MCPError(types.INVALID_PARAMS, f"_meta[{_CONVERSATION!r}]: {error}") from None

    @property
    def parses_text(self) -> bool:
        """Whether the client makes structured content of a result's text, if that has none."""
        hello = self.session_request and self.session_request.session.client_params
        return bool(hello and hello.client_info.name == "gemini-cli-mcp-client")

    @property
    def takes_forms(self) -> bool:
        """Whether the client's user can be asked a question."""
        if self.session_request is None:
            declared = self.meta[types.CLIENT_CAPABILITIES_META_KEY].get("elicitation")
            return declared is not None and (declared.get("form") is not None or declared.get("url") is None)
        has = self.session_request.session.client_capabilities if self.client.takes_streams else None
        modes = has.elicitation if has else None
        return modes is not None and (modes.form is not None or modes.url is None)
