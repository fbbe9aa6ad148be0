"""Loopback upstreams, and the configs that name them."""

import json
import re
import socket
import subprocess
import sys
from ast import literal_eval
from email import message_from_bytes, policy
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from tests.loopback import LoopbackServer, QuietHandler
from tests.support import ROOT, eventually, free_port, missing
from toolcrib import Principal, ToolRegistry


def installed(relative):
    path = ROOT / ".cache" / "upstreams" / relative
    if not path.exists():
        missing(f"{path.name} (run .ci/upstreams)")
    return str(path)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def write_config(folder, sources, **more):
    path = folder / "toolcrib.toml"
    tables = {"store": "toolcrib.db", "sources": sources, **more}
    path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in tables.items()), encoding="utf-8")
    return path


def open_gateway(folder, sources, **more):
    return ToolRegistry.from_config(write_config(folder, sources, **more))


def read_only_tools(registry, roles=()):
    """The names of those that are `read_only`, as an MCP client is told it."""

    def is_read_only(tool):
        hint = tool.get("annotations", {}).get("readOnlyHint", False)
        return tool.get("_meta", {}).get("toolcrib/read_only", hint)

    tools = registry.tools(principal=Principal("reader", roles)).export("mcp")
    return [tool["name"] for tool in tools if is_read_only(tool)]


def _warnings(caplog, pattern):
    return [found for each in caplog.messages if (found := re.fullmatch(pattern, each, re.DOTALL))]


def skipped(caplog):
    """Why each tool was skipped, by the log."""
    found = _warnings(caplog, r"Source '\w+': skipped ('.*?'): (.*)")
    return {literal_eval(each[1]): each[2] for each in found}


def problem(caplog, source):
    """Why the source was last taken out of service, by the log. Empty if it never was."""
    found = _warnings(caplog, f"Source '{source}' is out of service: (.*)")
    return found[-1][1] if found else ""


def set_patience(registry, seconds):
    """How long its first source waits for a list, which a config cannot set apart from the first start."""
    registry._runtime.sources[0]._patience = seconds


class Seen(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return parse_qs(self.target.partition("?")[2], keep_blank_values=True)

    @property
    def form(self):
        return parse_qs(self.body.decode(), keep_blank_values=True)

    @property
    def parts(self):
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = message_from_bytes(head + self.body, policy=policy.HTTP).iter_parts()
        return {part.get_param("name", header="content-disposition"): part for part in parts}


class Api(LoopbackServer):
    """Records each request. `answer(seen)` gives a status, headers and a body, or None to hang up."""

    def __init__(self, port=0, tls=None):
        self.seen = []
        self.answer = lambda seen: (200, {"Content-Type": "application/json"}, b'{"ok": true}')
        super().__init__(_Recorder, port, tls)

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


class _Recorder(QuietHandler):
    def respond(self):
        body = self.read_body()
        self.server.seen.append(seen := Seen(self.command, self.path, self.headers, body))
        if answer := self.server.answer(seen):
            self.reply(*answer)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_QUERY = respond


def definition(name, description="Does a thing.", hints=None, **more):
    annotations = {"readOnlyHint": True} if hints is None else hints
    entry = {"name": name, "description": description, "inputSchema": {"type": "object"}}
    return entry | {"annotations": annotations} | more


class ScriptedMcp(Api):
    """A stateless MCP server that can say anything, as no SDK would let it.

    `results` has each method's result, or a function of its parameters. One with a `code` is an error.
    """

    def __init__(self, *tools, **hello):
        super().__init__()
        has = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}, "completions": {}}
        self.results = {
            "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": has, **hello},
            "tools/list": {"tools": list(tools)},
            "tools/call": lambda params: params["arguments"]["result"],
        }
        self.answer = self._answer

    def _answer(self, seen):
        request = json.loads(seen.body)
        result = self.results.get(request["method"], {"code": -32601, "message": "Method not found"})
        result = result(request["params"]) if callable(result) else result
        whole = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} | result
        reply = {"error": result} if "code" in result else {"result": whole}
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})
        return 200, {"Content-Type": "application/json"}, body.encode()


def notes_server(folder):
    """The command of stateful_upstream.py, which starts far sooner than a server on the SDK."""
    return [sys.executable, "-S", str(Path(__file__).with_name("stateful_upstream.py")), str(folder)]


REGION = {"type": "string", "x-mcp-header": "Region"}
BASICS = [
    *map(definition, ("reply", "count", "announce", "echo")),
    definition("about", inputSchema={"type": "object", "properties": {"region": REGION}}),
    *(definition(name, hints={}) for name in ("hang", "crash")),
]


class McpUpstream:
    """The server in mcp_upstream.py. `settings` is the source that reaches it."""

    def __init__(self, folder, transport="stdio", protocol="stateless"):
        python = sys.executable if protocol == "stateless" else installed("python/bin/python")
        self.folder, self.transport, self.protocol = folder, transport, protocol
        self.command = [python, str(Path(__file__).with_name("mcp_upstream.py")), str(folder)]
        self.port = free_port()
        self.process = None
        over_http = {"url": f"http://127.0.0.1:{self.port}/mcp"}
        self.settings = {"command": self.command} if transport == "stdio" else over_http
        self.offer()

    def offer(self, *tools):
        (draft := self.folder / "tools.new").write_text(json.dumps([*BASICS, *tools]))
        draft.replace(self.folder / "tools.json")

    def __enter__(self):
        if self.transport != "stdio":
            command = [*self.command, str(self.port), self.transport]
            self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            eventually(self._is_listening, 60)
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
