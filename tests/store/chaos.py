"""Processes that race and get killed. The tests run it small, and benchmarks/durability.py at full size."""

import itertools
import multiprocessing
import os
import random
import re
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from tests.support import eventually
from toolcrib import Policy, Principal, ToolRegistry

ANN = Principal("ann")
BOSS = Principal("boss", roles=["approver"])

_KEEPS_STATE = re.compile(r"toolcrib/(store|engine|approvals)/")
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["toolcrib.api.registry", "psycopg", "pydantic_core", "pytest"])


def note(path, line):
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    # A kill can cut a write that crosses a page, and half an id reads as a lost call. 32 bytes never cross.
    os.write(descriptor, f"{line:31}\n".encode())
    os.close(descriptor)


def notes(path):
    return Path(path).read_text().split() if Path(path).exists() else []


def open_shop(store, folder, seconds=0.0):
    registry = ToolRegistry(store, policy=Policy(expires_seconds=3600))

    @registry.tool(risk="high")
    def pay(order: str):
        time.sleep(seconds)
        note(folder / "effects", order)
        time.sleep(seconds)

    return registry


def _resume_all(store, folder, ids, barrier):
    with open_shop(store, folder) as registry:
        barrier.wait()
        statuses = {registry.resume(id).status for id in ids}
    assert statuses <= {"ok", "running"}, statuses


def race(store, folder, *, processes, calls):
    """Every process resumes every approved call, in the same order. Returns the effects."""
    with open_shop(store, folder) as registry:
        ids = [registry.execute("pay", {"order": str(n)}, principal=ANN).id for n in range(calls)]
        for id in ids:
            registry.approvals.approve(id, by=BOSS)
    barrier = _processes.Barrier(processes)
    racers = [
        _processes.Process(target=_resume_all, args=(store, folder, ids, barrier)) for _ in range(processes)
    ]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [0] * processes
    return notes(folder / "effects")


def _catch_up(registry, folder):
    """As a restarted service would, it tries its last calls again."""
    for id in notes(folder / "asked")[-3:]:
        registry.resume(id)


def _pay(registry, folder, order):
    id = registry.execute("pay", {"order": order}, principal=ANN).id
    note(folder / "asked", id)
    registry.approvals.approve(id, by=BOSS)
    note(folder / "approved", id)
    registry.resume(id)


def _work_until_killed(store, folder, life, ready):
    registry = open_shop(store, folder, seconds=0.002)
    ready.set()
    _catch_up(registry, folder)
    for n in itertools.count():
        _pay(registry, folder, f"{life}-{n}")


def kill_at_random(store, folder, *, kills, seed):
    chance = random.Random(seed)
    for life in range(kills):
        ready = _processes.Event()
        worker = _processes.Process(target=_work_until_killed, args=(store, folder, life, ready))
        worker.start()
        assert ready.wait(60)
        time.sleep(chance.uniform(0.02, 0.15))
        worker.kill()
        worker.join()
        assert worker.exitcode == -signal.SIGKILL, worker.exitcode


def _die_at_line(store, folder, number):
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if _KEEPS_STATE.search(frame.f_code.co_filename) else None

    with open_shop(store, folder) as registry:
        _catch_up(registry, folder)
        sys.settrace(trace)
        _pay(registry, folder, f"line-{number}")
        sys.settrace(None)


def kill_line_by_line(store, folder, *, step=1):
    """Kills one worker at each line that asking, approving and resuming run through. Returns how many."""
    kills = 0
    while True:
        worker = _processes.Process(target=_die_at_line, args=(store, folder, kills * step))
        worker.start()
        worker.join()
        if worker.exitcode == 0:
            return kills
        assert worker.exitcode == -signal.SIGKILL, worker.exitcode
        kills += 1


def reckon(store, folder):
    """Straight after the last kill, resumes everything and counts what went right and wrong."""
    killed_at = time.monotonic()
    with open_shop(store, folder) as registry:
        eventually(lambda: not registry.audit.query(status="running"), seconds=60)
        seconds_to_unknown = time.monotonic() - killed_at
        approved = [registry.resume(id) for id in notes(folder / "approved")]
        records = registry.audit.query(tool="pay", limit=10**6)
        claimed = {e.call_id for e in registry.audit.events(tool="pay", limit=10**7) if e.kind == "started"}
        problems = registry.audit.verify()
    effects = Counter(notes(folder / "effects"))
    started = {record.arguments["order"] for record in records if record.status in ("ok", "unknown")}
    # Only a call that had started may end unknown.
    lost = [each for each in approved if each.status not in ("ok", "unknown") or each.id not in claimed]
    return {
        "effects": len(effects),
        "unknown": sum(record.status == "unknown" for record in records),
        "seconds_to_unknown": round(seconds_to_unknown, 1),
        "repeated": sum(count > 1 for count in effects.values()),
        "unrecorded": len(effects.keys() - started),
        "ok_without_effect": sum(r.status == "ok" and r.arguments["order"] not in effects for r in records),
        "lost_requests": len(set(notes(folder / "asked")) - {record.id for record in records}),
        "lost_approvals": len(lost),
        "problems_in_the_log": len(problems),
        "their_outcomes": lost,
    }
