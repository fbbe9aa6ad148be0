"""Server CPU for a call over HTTP, beside the peers and all in one run; then a soak test.

    python benchmarks/server.py [--rounds 5] [--calls 400] [--soak-seconds 60] [--only rest,sdk]

Each server is a process of its own under uvicorn, on loopback, with the same two tools: `add` as an async
function and as a plain one. toolcrib checks an API key and keeps its record in a SQLite file; the peers do
neither. The gateways lead to the SDK's server, whose CPU is not theirs. MCP is spoken as 2026-07-28, over
8 connections. Servers take turns, every reply is checked, and a figure is the median of the rounds.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil
from startup import QUIET

import toolcrib

NAMES = {
    "sdk": "The MCP SDK's server, unguarded",
    "rest": "toolcrib, REST",
    "mcp": "toolcrib, MCP",
    "proxy": "fastmcp's proxy, connected client",
    "gateway": "toolcrib, gateway",
    "gateway-sdk": "toolcrib, gateway, calling through the SDK",
}
TARGETS = {
    "rest": ("sdk", 0.4),
    "mcp": ("sdk", 0.6),
    "gateway": ("proxy", 0.8),
    "gateway-sdk": ("proxy", None),
}
# Any proxy setting turns the gateway's direct path off. Nothing here speaks FTP, so this one is never used.
THROUGH_SDK = {"ftp_proxy": "http://127.0.0.1", "no_proxy": ""}
TOOLS = ("add_async", "add_sync")
PROTOCOL = "2026-07-28"


@toolcrib.tool
async def add_async(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@toolcrib.tool
def add_sync(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def serve_peer(kind, port, upstream):
    import uvicorn

    async def run(app):
        await uvicorn.Server(uvicorn.Config(app, port=port, log_level="error", access_log=False)).serve()

    if kind == "sdk":
        from mcp.server.mcpserver import MCPServer

        server = MCPServer("peer", log_level="ERROR")
        server.add_tool(add_async)
        server.add_tool(add_sync)
        await run(server.streamable_http_app(json_response=True))
    else:
        from fastmcp import Client
        from fastmcp.server import create_proxy

        async with Client(upstream) as client:
            await run(create_proxy(client).http_app(json_response=True))


@dataclass
class Server:
    kind: str
    port: int
    process: psutil.Process
    key: str

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    def request(self, tool):
        body, headers = {"a": 20, "b": 22}, {"authorization": f"Bearer {self.key}"} if self.key else {}
        path = f"/v1/tools/{tool}/call"
        if self.kind != "rest":
            path, name = "/mcp", f"up__{tool}" if self.kind.startswith("gateway") else tool
            meta = {"protocolVersion": PROTOCOL, "clientCapabilities": {}}
            meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
            params = {"name": name, "arguments": body, "_meta": meta}
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            headers |= {"mcp-protocol-version": PROTOCOL, "mcp-method": "tools/call", "mcp-name": name}
        data = json.dumps(body)
        headers |= {"host": f"127.0.0.1:{self.port}", "content-length": len(data)}
        headers |= {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {path} HTTP/1.1\r\n{lines}\r\n{data}".encode()


@contextmanager
def started(kind, folder, upstream):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key, command = "", [sys.executable, __file__, "--peer", kind, str(port), upstream]
    if kind in TARGETS:
        config = folder / f"{kind}.toml"
        is_gateway = kind.startswith("gateway")
        source = f'url = "{upstream}"' if is_gateway else 'module = "server"'
        overrides = "".join(f'[tools.up__{tool}]\nrisk = "low"\n' for tool in TOOLS if is_gateway)
        config.write_text(f'store = "{kind}.db"\n[sources.up]\n{source}\n{overrides}')
        ours = [sys.executable, "-m", "toolcrib"]
        made = subprocess.check_output([*ours, "keys", "create", "load", "--json", "--config", config])
        key, command = json.loads(made)["key"], [*ours, "serve", "--port", str(port), "--config", config]
    environment = os.environ | QUIET | {"PYTHONPATH": str(Path(__file__).parent)}
    environment |= THROUGH_SDK if kind == "gateway-sdk" else {}
    with (folder / f"{kind}.log").open("w+") as log:
        process = subprocess.Popen(command, env=environment, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{NAMES[kind]} did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.1)
            yield Server(kind, port, psutil.Process(process.pid), key)
        finally:
            process.terminate()
            process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def read_reply(reader):
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    if b"transfer-encoding: chunked" in head:
        return await reader.readuntil(b"\r\n0\r\n\r\n")
    return await reader.readexactly(int(head.partition(b"content-length:")[2].partition(b"\r\n")[0]))


async def load(server, tool, connections, *, calls=10**9, seconds=120):
    """How many calls were answered rightly, and what went wrong with the others."""
    request, deadline = server.request(tool), time.monotonic() + seconds
    right, errors = 0, []

    async def connection():
        nonlocal right
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
            with closing(writer):
                for _ in range(calls // connections):
                    if time.monotonic() > deadline or errors:
                        break
                    writer.write(request)
                    async with asyncio.timeout(30):
                        reply = await read_reply(reader)
                    if b'{"result":42}' in reply or b'"text":"42"' in reply:
                        right += 1
                    else:
                        errors.append(reply[:300])
        except (OSError, EOFError, ValueError) as error:
            errors.append(repr(error))

    await asyncio.gather(*(connection() for _ in range(connections)))
    return right, errors


async def compare(servers, rounds, calls):
    figures = defaultdict(list)
    for _ in range(rounds + 1):  # The first warms up.
        for tool in TOOLS:
            for kind, server in servers.items():
                before = server.cpu_seconds()
                # The system counts CPU in steps of 10 ms, so the cheapest servers need more calls.
                right, errors = await load(
                    server, tool, 8, calls=calls * {"rest": 10, "mcp": 10, "sdk": 3}.get(kind, 1)
                )
                if errors:
                    sys.exit(f"{NAMES[kind]} failed: {errors[0]}")
                await asyncio.sleep(0.15)  # For the last batch of records.
                figures[kind, tool].append((server.cpu_seconds() - before) * 1000 / right)
    cost = {key: median(values[1:]) for key, values in figures.items()}
    print("| Server CPU, ms a call | Async tool | Sync tool | Ratios | Target |\n|---|---|---|---|---|")
    for kind in servers:
        peer, most = TARGETS.get(kind, (None, None))
        ratios = [f"{cost[kind, tool] / cost[peer, tool]:.2f}" for tool in TOOLS if peer in servers]
        cells = [NAMES[kind], *(f"{cost[kind, tool]:.3f}" for tool in TOOLS), ", ".join(ratios)]
        print(f"| {' | '.join(cells)} | {f'at most {most}' if ratios and most else ''} |")


async def soak(server, seconds):
    work, memory = asyncio.create_task(load(server, "add_sync", 256, seconds=seconds)), []
    while not work.done():
        await asyncio.wait([work], timeout=seconds / 6 + 0.01)
        memory.append(f"{server.process.memory_info().rss / 2**20:.1f}")
    right, errors = work.result()
    print(
        f"\n{NAMES[server.kind]}, 256 connections for {seconds:g} s: {right:,} calls, {len(errors)} errors."
    )
    print(f"Resident MiB along the way: {', '.join(memory)}")
    if errors:
        sys.exit(f"The first error: {errors[0]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--calls", type=int, default=400, help="in each round")
    parser.add_argument("--soak-seconds", type=float, default=60, help="for REST, and again for MCP")
    parser.add_argument("--only", default=",".join(NAMES), help="servers, such as rest,mcp")
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        import uvloop

        kind, port, upstream = options.peer
        return uvloop.run(serve_peer(kind, int(port), upstream))

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        servers = {"sdk": stack.enter_context(started("sdk", Path(folder), ""))}
        upstream = f"http://127.0.0.1:{servers['sdk'].port}/mcp"
        for kind in NAMES:
            if kind != "sdk" and kind in options.only.split(","):
                servers[kind] = stack.enter_context(started(kind, Path(folder), upstream))
        if options.rounds:
            asyncio.run(compare(servers, options.rounds, options.calls))
        for kind in ("rest", "mcp"):
            if kind in servers and options.soak_seconds:
                asyncio.run(soak(servers[kind], options.soak_seconds))
    return None


if __name__ == "__main__":
    main()
