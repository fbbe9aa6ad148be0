"""`toolcrib serve` and `toolcrib keys`."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
import pytest

from tests.in_process import run_in
from tests.server.processes import serving
from tests.server.serving import http_client
from tests.support import eventually
from toolcrib import ToolRegistry

TOOLS = """
import time
from pathlib import Path

from toolcrib import tool

def hold(name):
    Path(name).touch()
    while not Path("go").exists():
        time.sleep(0.01)
    return name

@tool
def slow() -> str:
    return hold("slow")

@tool(background=True)
def report() -> str:
    return hold("report")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "toolcrib.toml").touch()
    return partial(run_in, tmp_path)


def test_keys_are_created_listed_and_revoked(run):
    made = json.loads(run("keys", "create", "ci", "--role", "support", "--role", "admin", "--json").stdout)
    plain = run("keys", "create", "客服").stdout.strip()
    assert made["roles"] == ["support", "admin"] and len(plain) == len(made["key"])
    run("keys", "revoke", "ci")
    listed = run("keys", "list", "--json").stdout
    assert [(key["name"], bool(key["revoked_at"])) for key in json.loads(listed)] == [
        ("ci", True),
        ("客服", False),
    ]
    assert made["key"] not in listed and "revoked" in run("keys", "list").stdout
    assert "no active key" in run("keys", "revoke", "ci").error


def test_serve_says_why_it_cannot_start(run):
    assert "only on loopback" in run("serve", "--no-auth", "--host", "0.0.0.0").error
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in run("serve", "--port", taken.getsockname()[1]).error


def test_sigterm_lets_running_calls_end_and_keeps_their_records(run, tmp_path):
    key = json.loads(run("keys", "create", "agent", "--json").stdout)["key"]
    (tmp_path / "drained.py").write_text(TOOLS)
    (tmp_path / "toolcrib.toml").write_text('[sources.own]\nmodule = "drained"\n')

    def is_closed():
        try:
            agent.get("/healthz")
        except httpx2.TransportError:
            return True

    with serving(tmp_path) as server, http_client(server.url, key) as agent, ThreadPoolExecutor() as pool:
        slow = pool.submit(agent.post, "/v1/tools/slow/call")
        agent.post("/v1/tools/report/call")
        eventually(lambda: (tmp_path / "slow").exists() and (tmp_path / "report").exists())
        server.process.terminate()
        eventually(is_closed)
        (tmp_path / "go").touch()
        assert slow.result().json()["value"] == "slow"
        assert server.process.wait(30) == 0, server.log
    with ToolRegistry(tmp_path / "toolcrib.db") as registry:
        assert {(r.tool, r.status) for r in registry.audit.query()} == {("slow", "ok"), ("report", "ok")}
