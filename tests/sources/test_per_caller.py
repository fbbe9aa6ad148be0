"""`per_caller`: a process of a stdio server for each caller."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2
import psutil
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.server.serving import served
from tests.sources.upstreams import McpUpstream, notes_server, write_config
from tests.support import eventually
from toolcrib import Principal, ToolcribError

ANN, BOB = Principal("ann"), Principal("bob")
# Ids repeat across tenants, and are different callers there.
TWENTY = [Principal(f"用户{n}", tenant=tenant) for n in range(5) for tenant in (None, "a", "b", "茶行")]


@pytest.fixture
def source(tmp_path):
    command = notes_server(tmp_path)
    return lambda **more: {"s": {"command": command, "per_caller": True, "risk": "low", **more}}


@pytest.fixture
def running(tmp_path):
    """How many processes of the server there are, as the operating system counts them."""

    def count():
        commands = []
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                commands.append(child.is_running() and child.cmdline()[-1:])
        return commands.count([str(tmp_path)])

    return count


@contextmanager
def sampled(count):
    seen, stop = set(), threading.Event()

    def sample():
        while not stop.wait(0.02):
            seen.add(count())

    (thread := threading.Thread(target=sample)).start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def note(registry, caller, text="", **more):
    return registry.execute("s__note", {"text": text, **more}, principal=caller)


def test_twenty_callers_at_once_each_keep_their_own_state(gateway, source, running):
    registry = gateway(source())
    with ThreadPoolExecutor(40) as pool:
        first = list(pool.map(lambda n: note(registry, TWENTY[n // 2], str(n // 2)), range(40)))
    assert {result.status for result in first} == {"ok"}
    assert [note(registry, each).value["notes"] for each in TWENTY] == [[str(n)] * 2 for n in range(20)]
    assert running() == 21
    registry.close()
    assert running() == 0


def test_twenty_callers_take_turns_within_the_bound_and_idle_processes_end(gateway, source, running):
    registry, statuses = gateway(source(max_processes=6, idle_seconds=0.3)), set()

    def persist(n):
        def attempt():
            result = note(registry, TWENTY[n], str(n))
            statuses.add(result.status)
            return result.status == "ok" and result.value

        return eventually(attempt, 90)

    with sampled(running) as counts, ThreadPoolExecutor(20) as pool:
        values = list(pool.map(persist, range(20)))
        eventually(lambda: running() == 1)
    assert [value["notes"] for value in values] == [[str(n)] for n in range(20)]
    assert (max(counts), statuses) == (6, {"ok", "unavailable"})


def test_newcomers_neither_turn_a_caller_out_nor_open_the_breaker(gateway, source):
    registry = gateway(source(max_processes=2))
    note(registry, ANN, "mine")
    for caller in TWENTY:
        refused = note(registry, caller)
        assert refused.status == "unavailable" and "in use by other callers" in refused.text
    assert note(registry, ANN).value["notes"] == ["mine"]


def test_a_process_at_work_is_not_idle(gateway, source, running):
    registry = gateway(source(idle_seconds=0.2))
    assert note(registry, ANN, "slow", seconds=0.8).value["notes"] == ["slow"]
    eventually(lambda: running() == 1)
    assert note(registry, ANN).value["notes"] == []


def test_a_crash_or_a_failed_start_concerns_one_caller_and_frees_the_place(gateway, source, tmp_path, caplog):
    registry = gateway(source(max_processes=3))
    note(registry, ANN, "a"), note(registry, BOB, "b")
    assert note(registry, BOB, crash=True).status == "unknown"
    (tmp_path / "broken").touch()
    failed = note(registry, BOB)
    assert failed.status == "unavailable" and "locked" not in failed.text
    assert "the profile is locked" in caplog.text
    (tmp_path / "broken").unlink()
    assert [note(registry, each).value["notes"] for each in (ANN, BOB)] == [["a"], []]


def test_an_approved_call_runs_in_its_callers_process(gateway, source):
    registry = gateway(source(), policy={"rules": [{"tool": "s__note", "when": "args.text == 'risky'"}]})
    note(registry, ANN, "a")
    waiting = note(registry, ANN, "risky")
    registry.approvals.approve(waiting.id, by=Principal("boss", ["approver"]))
    assert registry.resume(waiting.id).value["notes"] == ["a", "risky"]


def test_state_survives_a_reload_unless_the_connection_changes(gateway, source, running, tmp_path):
    registry = gateway(source())
    with served(registry) as server:
        admin = server.client("admin")

        def reload(sources):
            write_config(tmp_path, sources)
            admin.post("/v1/reload").raise_for_status()

        note(registry, ANN, "a")
        reload(source(timeout_seconds=50, labels=["untrusted"]))
        assert [note(registry, each).value["notes"] for each in (ANN, BOB)] == [["a"], []]
        reload(source(env={"CHANGED": "yes"}))
        assert note(registry, ANN).value["notes"] == []
        eventually(lambda: running() == 2)
        reload({})
        eventually(lambda: running() == 0)


def test_mcp_clients_read_their_own_resources_and_list_nobodys(gateway, source):
    async def visit(server, name):
        headers = {"Authorization": f"Bearer {server.key(name=name)}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=30) as http,
            Client(streamable_http_client(f"{server.url}/mcp", http_client=http), cache=None) as client,
        ):
            await client.call_tool("s__note", {"text": name})
            (listed,) = (await client.list_resources()).resources
            return (await client.read_resource(listed.uri)).contents[0].text

    with served(gateway(source(), limits={"health_interval_seconds": 0.1})) as server:
        assert [asyncio.run(visit(server, name)) for name in ("ann", "bob")] == ["ann", "bob"]


def test_a_server_on_the_sdk_gets_a_process_for_each_caller(gateway, tmp_path):
    patient = {"connect_timeout_seconds": 60, "timeout_seconds": 60}
    registry = gateway({"s": McpUpstream(tmp_path).settings | patient | {"per_caller": True}})
    pids = [registry.execute("s__about", principal=each).value["pid"] for each in (ANN, BOB, ANN)]
    assert pids[0] == pids[2] != pids[1]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"per_caller": "yes"}, "per_caller must be"),
        ({"max_processes": 1}, "max_processes must be"),
        ({"idle_seconds": 0}, "idle_seconds must be"),
        ({"per_caller": False, "idle_seconds": 5}, "idle_seconds needs per_caller = true"),
    ],
)
def test_bad_settings_are_refused(gateway, source, more, words):
    with pytest.raises(ToolcribError, match=words):
        gateway(source(**more))
