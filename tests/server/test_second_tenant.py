"""Every route and command, as an administrator of one tenant beside another tenant's calls.

A route or command that is added must be listed here, or these tests fail.
"""

import json
import re
import shlex
from functools import partial
from types import SimpleNamespace

import pytest

from tests.in_process import run_in
from tests.server.insides import accounts_of, commands
from toolcrib import Principal, ToolRegistry

MARK = "acme-private"
"""In every id, argument and name of the first tenant."""

# What each answers. None may show MARK, or change anything of the first tenant's.
ROUTES = {
    "GET /healthz": 200,
    "GET /readyz": 200,
    "GET /metrics": 403,
    "GET /v1/tools": 200,
    "GET /v1/tools?all=true": 403,
    "POST /v1/search": 200,
    "GET /v1/tools/{name}": 200,
    "GET /v1/tools/{name}/versions": 200,
    "POST /v1/tools/{name}/call": 200,
    "POST /v1/tools/{name}/authorize": 200,
    "GET /v1/unreported": 200,
    "POST /v1/calls/{id}/report": 404,
    "POST /v1/tools/{name}/enable": 403,
    "POST /v1/tools/{name}/disable": 403,
    "POST /v1/tools/{name}/rollback": 403,
    "POST /v1/tools/{name}/unpin": 403,
    "POST /v1/tools/{name}/accept": 403,
    "POST /v1/reload": 403,
    "POST /v1/refusals": 200,
    "POST /v1/labels": 200,
    "POST /v1/user-messages": 200,
    "GET /v1/calls": 200,
    "GET /v1/calls?conversation=chat": 200,
    f"GET /v1/calls?principal=key:{MARK}": 200,
    f"GET /v1/calls?tenant={MARK}": 403,
    "GET /v1/conversation": 200,
    "GET /v1/calls/{id}": 404,
    "POST /v1/calls/{id}/resume": 404,
    "POST /v1/calls/{id}/answer": 404,
    "POST /v1/calls/{id}/cancel": 404,
    "POST /v1/calls/{id}/settle": 404,
    "GET /v1/audit/changes": 200,
    f"GET /v1/audit/changes?tenant={MARK}": 403,
    "POST /v1/audit/erase": 404,
    "GET /v1/suspensions": 200,
    "POST /v1/suspend": 404,
    "POST /v1/unsuspend": 404,
    "GET /v1/approvals": 200,
    "GET /v1/approvals/{id}": 404,
    "POST /v1/approvals/{id}/approve": 404,
    "POST /v1/approvals/{id}/reject": 404,
}
BODIES = {
    "search": {"query": "refund"},
    "call": {"order": "B1"},
    "rollback": {"version": "1"},
    "refusals": {"tool": "x", "status": "not_found", "text": "No."},
    "labels": {"labels": ["untrusted"]},
    "user-messages": {"text": "Hello."},
    "answer": {"data": {}},
    "report": {"value": "Done."},
    "settle": {"status": "ok"},
    **{path: {"principal": "nobody"} for path in ("erase", "suspend", "unsuspend")},
}

WORKING = [
    """call look '{"order": "B1"}' --conversation chat""",
    "approvals list",
    "audit",
    "audit --conversation chat --until 0s",
    "audit export -o export.jsonl",
    "audit follow --once",
    "suspensions",
    "policy replay --json",
    "learn --forget",
    "versions refund",
    "keys create own",
    "keys list",
    "accounts create own",
    "accounts list",
]
REFUSED = [
    "calls result {id}",
    "calls resume {id}",
    "calls cancel {id}",
    "calls settle {id} ok",
    "approvals list --tenant {mark}",
    "approvals show {id}",
    "approvals approve {id}",
    "approvals reject {id}",
    "audit --tenant {mark}",
    "audit show {id}",
    "policy explain {id}",
    "audit export --tenant {mark}",
    "audit prune --older-than 0s",
    "audit follow --tenant {mark}",
    "audit erase key:{mark}",
    "suspend --principal key:{mark}",
    "suspend --everyone",
    "unsuspend --tenant {mark}",
    "audit verify",
    "audit checkpoint",
    "audit set-key",
    "store backup copy.db",
    "store restore copy.db",
    "store restored",
    "rekey",
    "login shop --tenant {mark}",
    "logout shop --tenant {mark}",
    "enable refund",
    "disable refund",
    "rollback refund 1",
    "unpin refund",
    "changes accept refund 1",
    "keys create other --tenant {mark}",
    "keys list --tenant {mark}",
    "keys revoke {mark}",
    "accounts create other --tenant {mark}",
    "accounts list --tenant {mark}",
    "accounts reset {mark}",
    "accounts change {mark} --role x",
    "accounts disable {mark}",
]
# These read only definitions or files.
COMMON = {"demo", "init", "list", "show", "export", "health", "search", "eval", "diff", "lint", "import"}
COMMON |= {
    "sources",
    "changes list",
    "mcp snippet",
    "policy check",
    "policy test",
    "hook install",
    "hook policy",
}
# These only pass on the calls of [local], or of a server's own callers.
SERVING = {"chat", "mcp", "serve"}

TOOLS = '''
from toolcrib import tool

@tool(version="1")
def look(order: str) -> str:
    """Look an order up."""
    return order

@tool(version="1", risk="high")
def refund(order: str) -> str:
    """Refund an order."""
    return order
'''


@pytest.fixture
def registry(tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    module = "tools_" + re.sub(r"\W", "_", tmp_path.name)
    (tmp_path / f"{module}.py").write_text(TOOLS)
    (tmp_path / "toolcrib.toml").write_text(
        f'store = {json.dumps(str(store))}\n[local]\ntenant = "乙"\n[sources.shop]\nmodule = "{module}"\n',
        encoding="utf-8",
    )
    with ToolRegistry.from_config(tmp_path / "toolcrib.toml") as registry:
        yield registry


@pytest.fixture
def first(registry, serve):
    """The first tenant's key, account and calls, which are checked again when the test ends."""
    server = serve(registry)
    http, accounts = server.client(name=MARK, tenant=MARK), accounts_of(registry)
    accounts.create(MARK, ["approver"], tenant=MARK, by="")
    headers = {"Toolcrib-Conversation": "chat", "Idempotency-Key": "k"}
    done = http.post("/v1/tools/look/call", json={"order": MARK}, headers=headers).json()
    waiting = http.post("/v1/tools/refund/call", json={"order": MARK}).json()
    assert (done["status"], waiting["status"]) == ("ok", "pending")

    def state():
        events = (
            registry.audit.events(call_id=waiting["id"]),
            registry.audit.events(tool="refund", call_id=""),
        )
        keys = [(key.id, key.revoked_at) for key in server.keys.all(MARK)]
        return registry.audit.query(tenant=MARK), events, keys, accounts.get(MARK)

    before = state()
    yield SimpleNamespace(server=server, ids=[done["id"], waiting["id"]])
    assert state() == before


def test_no_route_reaches_another_tenant(first):
    paths = first.server.client_with().get("/openapi.json").json()["paths"]
    assert {route.partition("?")[0] for route in ROUTES} == {
        f"{method.upper()} {path}" for path, operations in paths.items() for method in operations
    }
    for roles in (["admin", "approver"], ["admin", "approver", "delegate"]):
        http = first.server.client(*roles, tenant="乙")
        for route, status in ROUTES.items():
            method, path = route.format(name="look", id=first.ids[1]).split()
            headers = {"Toolcrib-Conversation": "chat", "Idempotency-Key": "k"}
            reply = http.request(method, path, json=BODIES.get(path.rpartition("/")[2]), headers=headers)
            assert reply.status_code == status, route
            assert MARK not in reply.text, route
            assert first.ids[0] not in reply.text, route
            assert '"stats"' not in reply.text, route
            if "{id}" in route:  # Word for word what an unknown id gets.
                unknown = first.ids[1][::-1]
                body = BODIES.get(path.rpartition("/")[2])
                other = http.request(method, path.replace(first.ids[1], unknown), json=body, headers=headers)
                assert reply.text == other.text.replace(unknown, first.ids[1]), route
    assert first.server.client("admin").get("/v1/calls").text.count(f'"{MARK}"') >= 2


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_no_command_reaches_another_tenant(first, registry, tmp_path):
    run, known = partial(run_in, tmp_path), set(commands())
    walked = {
        two if (two := " ".join(line.split()[:2])) in known else line.split()[0] for line in WORKING + REFUSED
    }
    assert walked | COMMON | SERVING == known

    for line in WORKING:
        done = run(*shlex.split(line))
        assert (done.returncode, MARK in done.output) == (0, False), line
    for line in REFUSED:
        done = run(*line.format(id=first.ids[1], mark=MARK).split())
        assert done.returncode and done.output.startswith(("Error:", "not_found")), line
        assert MARK not in (done.stdout if "{mark}" in line else done.output), line  # Errors quote input.

    [exported] = map(json.loads, (tmp_path / "export.jsonl").read_text(encoding="utf-8").splitlines())
    assert (exported["tenant"], exported["conversation"]) == ("乙", "chat")
    assert re.search(r"TENANT +CONVERSATION.*\n.*乙 +chat", run("audit").output)
    assert [key.name for key in first.server.keys.all("乙")] == ["own"]
    assert accounts_of(registry).get("own").principal.tenant == "乙"

    own = registry.conversation("工单", principal=Principal("bob", tenant="乙")).execute(
        "refund", {"order": "B"}
    )
    assert "Tenant: 乙\nConversation: 工单" in run("approvals", "show", own.id).output
    for line in ("approvals approve", "calls resume", "calls result", "audit show"):
        assert run(*line.split(), own.id).returncode == 0, line
