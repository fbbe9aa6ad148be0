"""Two `toolcrib serve` processes on real PostgreSQL and Redis."""

import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import httpx2

from tests.server.insides import keys_of
from tests.server.processes import serving
from tests.server.serving import http_client, served
from tests.support import eventually
from toolcrib import ToolRegistry

TOOLS = """
import os
import time
from pathlib import Path

from toolcrib import ToolRegistry

registry = ToolRegistry({store!r}, redis={redis!r})

def effect(name):
    with open("effects", "a") as file:
        file.write(name + "\\n")
    while Path(f"stall-{{os.getpid()}}").exists():  # The effect has happened, and the store does not know.
        Path(f"stalled-{{name}}").touch()
        time.sleep(0.01)
    return name

registry.register(effect, name="ship")
registry.register(effect, name="refund", risk="high")
registry.register(lambda: "pong", name="ping", rate_limit="5/hour")
registry.register(lambda: "old", name="greet", version="1", description="One")
registry.register(lambda: "new", name="greet", version="2", description="Two")
"""


def test_replicas_share_their_state_and_outlive_each_other(postgres_url, redis_server, tmp_path):
    (tmp_path / "shop.py").write_text(TOOLS.format(store=postgres_url, redis=redis_server.url))
    with ExitStack() as stack:
        replicas = [stack.enter_context(serving(tmp_path, "--app", "shop:registry")) for _ in range(2)]
        store = stack.enter_context(ToolRegistry(postgres_url))

        def clients(name, *roles):
            key, _ = keys_of(store).create(name, roles)
            return [stack.enter_context(http_client(replica.url, key)) for replica in replicas]

        agents, bosses = clients("agent"), clients("boss", "approver", "admin")
        check_limits_and_rollbacks_are_shared(agents, bosses)
        check_a_kill_under_load(replicas[0].process, agents, bosses, store, tmp_path)

        redis_server.stop()
        fresh = clients("later")[1]
        assert Counter(call(fresh, "ping")["status"] for _ in range(7)) == {"ok": 5, "rate_limited": 2}
        assert fresh.get("/readyz").json()["rate_limits"] == "local"
        assert "Redis cannot be reached" in replicas[1].log


def call(client, tool):
    return client.post(f"/v1/tools/{tool}/call").json()


def check_limits_and_rollbacks_are_shared(agents, bosses):
    assert agents[0].get("/readyz").json()["rate_limits"] == "shared"
    assert Counter(call(agent, "ping")["status"] for agent in agents * 5) == {"ok": 5, "rate_limited": 5}
    bosses[0].post("/v1/tools/greet/rollback", json={"version": "1"})
    eventually(lambda: call(agents[1], "greet")["value"] == "old")
    assert len({agent.get("/v1/tools").headers["etag"] for agent in agents}) == 1


def check_a_kill_under_load(victim, agents, bosses, store, folder):
    ids, stop, turns = {}, threading.Event(), count()

    def balanced(clients, path, **request):
        """As a balancer would: to either replica, and again to the survivor if no answer comes."""
        try:
            return clients[next(turns) % 2].post(path, **request)
        except httpx2.TransportError:
            return clients[1].post(path, **request)

    def work(tool):
        while not stop.is_set():
            name = f"{tool}-{uuid.uuid4().hex}"
            request = {"json": {"name": name}, "headers": {"Idempotency-Key": name}}
            ids[name] = id = balanced(agents, f"/v1/tools/{tool}/call", **request).json()["id"]
            if tool == "refund":  # 409: the victim had committed the approval before it died.
                assert balanced(bosses, f"/v1/approvals/{id}/approve").status_code in (200, 409)

    def stalled():
        return {path.name.removeprefix("stalled-") for path in folder.glob("stalled-*")}

    undecided = agents[0].post("/v1/tools/refund/call", json={"name": "undecided"}).json()["id"]
    with ThreadPoolExecutor(8) as pool:
        load = [pool.submit(work, tool) for tool in ["ship", "refund"] * 4]
        try:
            eventually(lambda: len(ids) > 60, 60)
            (folder / f"stall-{victim.pid}").touch()
            eventually(lambda: {name.partition("-")[0] for name in stalled()} == {"ship", "refund"}, 60)
            victim.kill()
            victim.wait()
            so_far = len(ids)
            eventually(lambda: len(ids) > so_far + 30, 60)
        finally:
            stop.set()
            victim.kill()
        for worker in load:
            worker.result()
    assert bosses[1].post(f"/v1/approvals/{undecided}/approve").status_code == 200
    ids["undecided"] = undecided

    def outcomes():
        statuses = {record.id: record.status for record in store.audit.query(limit=10**6)}
        found = {name: statuses[id] for name, id in ids.items()}
        return not {"pending", "running"} & set(found.values()) and found

    ended, effects = eventually(outcomes, 60), Counter((folder / "effects").read_text().split())
    assert set(effects.values()) == {1}
    assert set(ended.values()) == {"ok", "unknown"}
    assert {name for name, status in ended.items() if status == "ok"} <= effects.keys() <= ended.keys()
    assert all(ended[name] == "unknown" for name in stalled())
    assert ended["undecided"] == "ok"
    for name, id in ids.items():
        assert name.startswith("ship") or store.approvals.get(id).status == "approved"
        if ended[name] == "unknown":  # Only what the victim had started.
            assert "lost" in [event.kind for event in store.audit.events(call_id=id)]


def test_a_replica_without_redis_says_that_it_limits_alone(postgres_url, caplog):
    with ToolRegistry(postgres_url) as registry, served(registry) as server:
        assert server.client_with().get("/readyz").json()["rate_limits"] == "local"
    assert "each replica keeps rate limits by itself" in caplog.text
