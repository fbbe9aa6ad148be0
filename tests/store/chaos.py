"""Processes that race and get killed. The tests run it small, and benchmarks/durability.py at full size."""

import asyncio
import itertools
import multiprocessing
import os
import random
import re
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support import eventually
from toolcrib import Policy, Principal, Quota, Require, ToolRegistry
from toolcrib.engine.ledger.batch import Batch

ANN = Principal("ann")
BOSS = Principal("boss", roles=["approver"])
LIMIT = 25
"""Of the calls that one account may have."""

_KEEPS_STATE = re.compile(r"toolcrib/(store/|engine/|approvals/|base/batching)")
_processes = multiprocessing.get_context("forkserver")
_LAZY = ("store.db.postgres", "store.db.sqlite", "tools.arguments.checking")
_processes.set_forkserver_preload([__name__, "tests.services", *(f"toolcrib.{each}" for each in _LAZY)])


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


def _spend_all(store, ledger, start):
    quota = Quota(tool="pay", sum="amount", at_most=30, per="everyone")
    with ToolRegistry(store, policy=Policy(quotas=[quota])) as registry:
        registry.register(lambda amount: note(ledger, amount), name="pay")
        start.send("ready")
        start.recv()
        for amount in ("0.7", "0.1"):
            while registry.execute("pay", {"amount": amount}).status != "rate_limited":
                pass


def start_spenders(store, ledger, *, processes):
    """They start together, and each pays from one quota of 30 until nothing is left."""
    pipes = [_processes.Pipe() for _ in range(processes)]
    spenders = [_processes.Process(target=_spend_all, args=(store, ledger, theirs)) for _, theirs in pipes]
    for spender in spenders:
        spender.start()
    for ours, _ in pipes:
        assert ours.poll(60) and ours.recv()
    for ours, _ in pipes:
        ours.send("go")
    return spenders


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


def kill_at_random(store, folder, *, kills, seed, work=_work_until_killed):
    chance = random.Random(seed)
    for life in range(kills):
        ready = _processes.Event()
        worker = _processes.Process(target=work, args=(store, folder, life, ready))
        worker.start()
        assert ready.wait(60)
        time.sleep(chance.uniform(0.02, 0.15))
        worker.kill()
        worker.join()
        assert worker.exitcode == -signal.SIGKILL, worker.exitcode


def _arm(number):
    """A trace function that kills this process at that line, of those that keep state."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if _KEEPS_STATE.search(frame.f_code.co_filename) else None

    return trace


def _die_at_line(store, folder, number):
    with open_shop(store, folder) as registry:
        _catch_up(registry, folder)
        sys.settrace(_arm(number))
        _pay(registry, folder, f"line-{number}")
        sys.settrace(None)


def kill_line_by_line(store, folder, *, step=1, seed=0, work=_die_at_line):
    """Kills one worker at each line that it runs through, or at one of each `step`. Returns how many."""
    chance, kills = random.Random(seed), 0
    while True:
        worker = _processes.Process(target=work, args=(store, folder, kills * step + chance.randrange(step)))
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


def open_bank(store, folder):
    """`spend` and `aspend` share a quota for each account. `refund` is under it too, and uses a read up."""
    policy = Policy(
        quotas=[Quota(tool=["spend", "aspend", "refund"], at_most=LIMIT, per="args.account")],
        require=[Require(tool="refund", after="look", same="order")],
    )
    registry = ToolRegistry(store, policy=policy)

    def spend(account: int, order: str):
        note(folder / "effects", f"{account}/{order}")

    async def aspend(account: int, order: str):
        await asyncio.sleep(0)
        spend(account, order)
        await asyncio.sleep(0)

    registry.register_all([spend, aspend])
    registry.register(spend, name="refund")
    registry.register(lambda order: "Delivered.", name="look")
    return registry


def _call(folder, account, order):
    """An order that starts with "k" has a key, and is tried again by the next worker."""
    if is_keyed := order.startswith("k"):
        note(folder / "keyed", f"{account}/{order}")
    key = f"{account}/{order}" if is_keyed else None
    return {"arguments": {"account": account, "order": order}, "principal": ANN, "idempotency_key": key}


def _is_refused(folder, result):
    if result.status == "ok":
        note(folder / "answered", result.id)
    return result.status == "rate_limited"


def _try_again(registry, folder, count):
    for each in notes(folder / "keyed")[-count:]:
        account, order = each.split("/")
        arguments = {"account": int(account), "order": order}
        registry.execute("spend", arguments, principal=ANN, idempotency_key=each)


def _note_batches(folder):
    def run(self, jobs, original=Batch.run, **options):
        note(folder / "batches", str(len(jobs)))
        return original(self, jobs, **options)

    Batch.run = run


def crowd(store, folder, life, ready):
    """16 threads and 48 tasks spend from one account until they are refused, and then from the next."""
    registry = open_bank(store, folder)
    _try_again(registry, folder, 16)
    _note_batches(folder)
    first = max((int(each.partition("/")[0]) for each in notes(folder / "effects")), default=0)

    def thread(caller):
        account = first
        for n in itertools.count():
            result = registry.execute("spend", **_call(folder, account, f"{caller}-{life}-{n}"))
            account += _is_refused(folder, result)

    async def task(caller):
        account = first
        for n in itertools.count():
            tool = "spend" if caller.startswith("k") else "aspend"
            result = await registry.aexecute(tool, **_call(folder, account, f"{caller}-{life}-{n}"))
            account += _is_refused(folder, result)
            ready.set()

    async def tasks():
        await asyncio.gather(*map(task, callers[16:]))

    callers = [f"{'c' if n % 8 else 'k'}{n}" for n in range(64)]
    for caller in callers[:16]:
        threading.Thread(target=thread, args=(caller,), daemon=True).start()
    asyncio.run(tasks())


def die_spending(store, folder, number):
    """A read, the refund that uses it up, and three tasks at once. The ledger's threads are traced too."""

    async def together():
        calls = (registry.aexecute("aspend", **_call(folder, account, f"t{n}-{number}")) for n in range(3))
        for result in await asyncio.gather(*calls):
            _is_refused(folder, result)

    def in_ledger(*event):
        return trace(*event) if threading.current_thread().name == "toolcrib-ledger" else None

    account, order, trace = number // 5, f"r-{number}", _arm(number)  # So that none is refused.
    note(folder / "accounts", str(account))
    with open_bank(store, folder) as registry:
        _note_batches(folder)
        threading.settrace(in_ledger)
        sys.settrace(trace)
        registry.execute("look", {"order": order}, principal=ANN)
        _is_refused(folder, registry.execute("refund", **_call(folder, account, order)))
        asyncio.run(together())
        sys.settrace(None)


def reckon_spending(store, folder):
    """After the last kill, spends what each account has left. Each must then have had exactly its limit."""
    with open_bank(store, folder) as registry:
        eventually(lambda: not registry.audit.query(status="running"), seconds=60)
        _try_again(registry, folder, 200)
        before = notes(folder / "effects")
        accounts = {int(each.partition("/")[0]) for each in before + notes(folder / "accounts")}
        for account in accounts:
            for n in range(LIMIT + 1):
                if _is_refused(folder, registry.execute("spend", **_call(folder, account, f"last-{n}"))):
                    break
        records = [
            record
            for status in ("ok", "unknown")
            for record in registry.audit.query(status=status, limit=10**7)
            if record.tool != "look"
        ]
        problems = registry.audit.verify()
    effects = Counter(notes(folder / "effects"))
    started = {"{account}/{order}".format_map(record.arguments): record.status for record in records}
    paid = Counter(int(each.partition("/")[0]) for each in effects.elements())
    counted = Counter(record.arguments["account"] for record in records)
    batches = list(map(int, notes(folder / "batches")))
    return {
        "effects": len(before),
        "unknown": sum(record.status == "unknown" for record in records),
        "accounts": len(accounts),
        "batches": len(batches),
        "shared_batches": sum(size > 1 for size in batches),
        "largest_batch": max(batches),
        "faults": {
            "repeated": sum(count > 1 for count in effects.values()),
            "unrecorded": len(effects.keys() - started.keys()),
            "ok_without_effect": sum(s == "ok" and each not in effects for each, s in started.items()),
            "lost_answers": len(
                set(notes(folder / "answered")) - {r.id for r in records if r.status == "ok"}
            ),
            "over_quota": sum(max(paid[each], counted[each]) > LIMIT for each in accounts),
            "charged_for_nothing": sum(counted[each] < LIMIT for each in accounts),
            "problems_in_the_log": len(problems),
        },
    }
