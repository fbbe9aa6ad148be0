"""`toolcrib mcp`, its snippets, and other people's clients."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from tests.in_process import run_in
from tests.server.mcp.clients import (
    MODERN,
    User,
    call_id,
    connected,
    names,
    node_program,
    status,
    text,
)
from tests.sources.upstreams import installed
from toolcrib import ToolRegistry

TOOLS = """
import atexit, os, subprocess, sys
from toolcrib import Context, tool

def make_noise():
    print("noise", end="")
    os.write(1, b"noise")
    subprocess.run(["sh", "-c", "cat; printf noise"])

make_noise()
atexit.register(make_noise)

@tool
def count(text: str) -> dict:
    "Count characters."
    make_noise()
    return {"characters": len(text)}

@tool(risk="medium")
def save(note: str) -> str:
    "Save a note."
    return "saved"

@tool(risk="high", roles=["ops"])
def wipe(context: Context) -> str:
    "Wipe."
    return f"wiped by {context.principal.id}, with FastAPI: {'fastapi' in sys.modules}"
"""
CONFIG = '[sources.notes]\nmodule = "noisy_tools"\n[local]\nid = "ann"\nroles = ["ops"]\n'


@pytest.fixture
def config(tmp_path):
    folder = tmp_path / "我的 工具"
    folder.mkdir()
    (folder / "noisy_tools.py").write_text(TOOLS)
    (folder / "toolcrib.toml").write_text(CONFIG)
    return folder / "toolcrib.toml"


@pytest.fixture
def notes(registry):
    def count(text: str) -> dict:
        """Count characters."""
        return {"characters": len(text)}

    def save(note: str) -> str:
        """Save a note."""
        return "saved"

    registry.register(count)
    registry.register(save, risk="medium")
    return registry


def cli(*words):
    done = run_in(Path.cwd(), *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(config):
    entry = json.loads(cli("mcp", "snippet", "--config", config))["mcpServers"]["toolcrib"]
    return [entry["command"], *entry["args"]]


@pytest.mark.anyio
async def test_the_snippet_starts_a_server_whose_calls_are_confirmed_or_queued(config, protocol):
    program, *arguments = command(config)
    target = StdioServerParameters(command=program, args=arguments)
    async with connected(target, protocol, elicitation_callback=User("accept")) as client:
        assert await names(client) == ["count", "save", "wipe", "get_call_result"]
        assert (await client.call_tool("count", {"text": "你好"})).structured_content == {"characters": 2}
        assert text(await client.call_tool("save", {"note": "hi"})) == "saved"
        for name in ("get_call_result", "wipe"):
            waiting = await client.call_tool("wipe")
            assert status(waiting) == "pending"
            await asyncio.to_thread(cli, *shlex.split(re.search("`toolcrib (.*)`", text(waiting))[1]))
            result = await client.call_tool(name, {} if name == "wipe" else {"id": call_id(waiting)})
            assert text(result) == "wiped by ann, with FastAPI: False"


@pytest.mark.parametrize("ending", ["end of input", "SIGTERM"])
def test_stdout_holds_only_the_protocol_and_the_last_call_is_on_record(config, ending):
    meta = {"protocolVersion": MODERN, "clientCapabilities": {}}
    params = {"name": "count", "arguments": {"text": "你好"}}
    params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command(config), env={"PATH": os.defpath, "LANG": "C"}, **pipes) as server:
        server.stdin.write(json.dumps(request, ensure_ascii=False).encode() + b"\n")
        server.stdin.flush()
        result = json.loads(server.stdout.readline())["result"]
        server.terminate() if ending == "SIGTERM" else server.stdin.close()
        assert (server.wait(30), server.stdout.read(), server.stderr.read()) == (0, b"", b"noise" * 9)
    with ToolRegistry(config.with_name("toolcrib.db")) as registry:
        assert registry.result(result["_meta"]["toolcrib/id"]).value == {"characters": 2}


def test_a_wrong_scene_ends_the_command(config):
    run = subprocess.run([*command(config), "--scene", "note"], input="", capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (2, "") and "no scene 'note'" in run.stderr


def test_snippets_follow_each_clients_format(config):
    remote = ("--url", "https://tools.example/crib/", "--scene", "客服", "--on-demand")
    url = "https://tools.example/crib/mcp/%E5%AE%A2%E6%9C%8D?on_demand=true"
    assert json.loads(cli("mcp", "snippet", "vscode", *remote))["servers"]["toolcrib"] == {
        "type": "http",
        "url": url,
        "headers": {"Authorization": "Bearer ${env:TOOLCRIB_API_KEY}"},
    }
    assert tomllib.loads(cli("mcp", "snippet", "codex", *remote))["mcp_servers"]["toolcrib"] == {
        "url": url,
        "bearer_token_env_var": "TOOLCRIB_API_KEY",
    }
    local = tomllib.loads(cli("mcp", "--scene", "客服", "snippet", "codex", "--app", "shop"))
    assert local["mcp_servers"]["toolcrib"] == {
        "command": sys.executable,
        "args": ["-P", "-m", "toolcrib", "mcp", "--app", "shop", "--scene", "客服"],
        "env": {"PYTHONPATH": str(Path.cwd())},
    }
    for words, why in [
        (["claude-desktop", *remote], "only start a command"),
        (["emacs"], "Choose from"),
        (["--url", "localhost"], "must be like"),
        (["--config", config.with_name("absent.toml")], "no config file"),
    ]:
        assert why in run_in(Path.cwd(), "mcp", "snippet", *words).error


def test_the_older_sdk_lists_calls_and_confirms_over_both_transports(notes, serve, config):
    server, script = serve(notes), Path(__file__).with_name("old_client.py")
    words = [installed("python/bin/python"), script, f"{server.url}/mcp", server.key(), *command(config)]
    assert list(map(json.loads, subprocess.check_output(words).splitlines())) == [
        [["count", "save", "get_call_result"], {"characters": 2}, "saved"],
        [["count", "save", "wipe", "get_call_result"], {"characters": 2}, "saved"],
    ]


@pytest.mark.parametrize(
    ("era", "method", "expected"),
    [
        ("legacy", ["tools/list"], '"name": "count"'),
        ("modern", ["tools/call", "--tool-name", "count", "--tool-arg", "text=你好"], '"characters": 2'),
    ],
)
def test_the_inspector_lists_and_calls(notes, serve, tmp_path, era, method, expected):
    server = serve(notes)
    words = [*node_program("mcp-inspector"), "--cli", f"{server.url}/mcp", "--transport", "http"]
    words += ["--header", f"Authorization: Bearer {server.key()}", "--protocol-era", era, "--method", *method]
    variables = {"PATH": os.defpath, "HOME": str(tmp_path), "MCP_INSPECTOR_SECRET_STORE": "memory"}
    assert expected in subprocess.check_output(words, env=variables, encoding="utf-8")
