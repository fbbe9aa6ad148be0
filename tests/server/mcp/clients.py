"""The SDK's client in each protocol, and the other programs that speak to the server."""

from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

from tests.support import ROOT, missing

MODERN, LEGACY = "2026-07-28", "2025-11-25"


@asynccontextmanager
async def connected(target, protocol, key=None, headers=None, **options):
    """`target` is a URL or `StdioServerParameters`."""
    headers = (headers or {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    async with httpx2.AsyncClient(headers=headers, timeout=30, trust_env=False, verify=False) as http:
        transport = streamable_http_client(target, http_client=http) if isinstance(target, str) else target
        async with Client(transport, mode="auto" if protocol == MODERN else "legacy", **options) as client:
            assert client.protocol_version == protocol
            yield client


class User:
    """An elicitation callback that always gives one answer, and keeps the questions."""

    def __init__(self, action):
        self.action, self.questions = action, []

    async def __call__(self, context, params):
        self.questions.append(params.message)
        return ElicitResult(action=self.action, content={} if self.action == "accept" else None)


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


def text(result):
    return result.content[0].text


def status(result):
    return result.meta["toolcrib/status"]


def call_id(result):
    return result.meta["toolcrib/id"]


def post(http, method, params, *, headers=None, path="/mcp"):
    """One request of the newer protocol, from a client that can ask its user."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    }
    routing = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method, "Mcp-Name": params.get("name", "")}
    return http.post(
        path,
        json={"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta} | params},
        headers={"Accept": "application/json, text/event-stream", **routing, **(headers or {})},
    )


def node_program(name):
    home = ROOT / ".cache" / "conformance"
    if not (home / "installed").exists():
        missing(f"{name} (run .ci/conformance)")
    return [str(home / "node"), str(home / "node_modules" / ".bin" / name)]
