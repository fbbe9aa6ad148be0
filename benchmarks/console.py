"""How long each page of the console takes, with many tools and a long audit log.

    python benchmarks/console.py [--tools 10000] [--rows 1000000] [--store postgresql://...]

The server runs in a process of its own, and is timed over loopback HTTP by three signed-in administrators:
one with no tenant, one whose tenant has over a third of the calls, and one whose tenant has 3%.
The log is generated: the last 24 hours, so that every row falls within the overview's default span. One
tool has a third of the calls and another third are one caller's, which are the hard cases for filters. An
entry that is not enforced has marked a tenth. "First" is the first request after the server started; the
overview then says that it is still counting, so the time until its charts are there is given too.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx2

from toolcrib import Policy, Principal, Quota, Require, ToolRegistry
from toolcrib.server.service import Service
from toolcrib.server.serving import Server
from toolcrib.server.settings import Settings
from toolcrib.store.identity.accounts import Accounts
from toolcrib.store.log.records import CallRow, Verdict, dump_verdicts
from toolcrib.store.writer import save_rows

STATUSES = {"ok": 92, "error": 3, "invalid": 2, "denied": 2, "timeout": 0.9, "unknown": 0.1}
ROUNDS = 10
POLICY = Policy(
    expires_seconds=3600,
    require=[Require(name="trial", tool="tool_0", that=False, enforce=False)],
    quotas=[
        Quota(name="daily", tool=["tool_1", "tool_2"], sum="amount", at_most=10_000, window="1 day"),
        Quota(tool=["tool_1", "tool_2"], at_most=100, per="conversation"),
        Quota(tool=["tool_1", "tool_2"], sum="amount", at_most=100, per="args.order_id"),
    ],
)


def definition(number, extra=""):
    properties = {
        "order_id": {"type": "string", "description": "The order's number."},
        "amount": {"type": "number", "minimum": 0, "description": "In yuan."},
    }
    return {
        "name": f"tool_{number}",
        "description": f"Look up record kind {number} of a customer.{extra} 查询第 {number} 类记录。",
        "parameters": {"type": "object", "properties": properties, "required": ["order_id"]},
    }


def fill_log(database, tools, count):
    dice, now = random.Random(0), time.time()
    trial = dump_verdicts((Verdict("trial", "denied", False),))
    for first in range(0, count, 1024):
        rows = []
        for number in range(first, min(first + 1024, count)):
            at = now - 23 * 3600 * (1 - number / count)
            tool = 0 if dice.random() < 1 / 3 else dice.randrange(tools)
            caller = 0 if dice.random() < 1 / 2 and tool != 0 else dice.randrange(1, 200)
            (status,) = dice.choices(list(STATUSES), STATUSES.values())
            arguments = json.dumps({"order_id": f"ORD{number:010}", "amount": 12.5})
            rows.append(
                CallRow(
                    *(
                        f"{int(at * 1e6):014x}{number:012x}",
                        f"tool_{tool}",
                        "1",
                        "low",
                        f"key:agent-{caller}",
                    ),
                    *(status, dice.lognormvariate(3, 1), arguments, "", "Shipped. " * 10, "", "text", ""),
                    tenant=f"tenant-{caller % 20}",
                    conversation=f"chat-{caller}-{number // 2000}",
                    policy=trial if dice.random() < 1 / 10 else "",
                )
            )
        save_rows(database, rows)


def make_calls(registry):
    """Real ones: 2,000 that spend from quotas, 500 that are rejected, and 200 that wait. Gives the last."""
    for number in range(2700):
        caller = Principal(f"key:agent-{number % 200}", tenant=f"tenant-{number % 20}")
        chat = registry.conversation(f"chat-{number % 200}-{number // 200}", principal=caller)
        call = chat.execute("tool_2" if number < 2000 else "tool_1", {"order_id": str(number), "amount": 5})
        if 2000 <= number < 2500:
            registry.approvals.reject(call.id, by=Principal("bob", ["approver"]))
    return call


def serve(store, tools, rows, pipe):
    with ToolRegistry(store, policy=POLICY) as registry:
        for number in range(tools):
            risk = "high" if number == 1 else "low"
            registry.register(
                definition(number), lambda **_: "done", group=f"group_{number % 100}", risk=risk
            )
        registry.register(definition(0, " Now with more."), lambda **_: "done", version="2", group="group_0")
        registry.add_scene("scene", [f"group_{number}" for number in range(min(tools, 50))])
        fill_log(registry._runtime.store.database, tools, rows)
        waiting = make_calls(registry)
        accounts, links = Accounts(registry._runtime.store.database), {}
        for name, tenant in (("ann", None), ("large", "tenant-0"), ("small", "tenant-19")):
            accounts.create(name, ["admin", "approver"], tenant=tenant, by="")
            links[name] = accounts.link("entry", name)
        if store.startswith("postgres"):  # As autovacuum would have done while such a log grew.
            with registry._runtime.store.database.session() as session:
                session.connection.execute("VACUUM ANALYZE")
        server = Server(
            Service(registry, Settings(port=0)), lambda: pipe.send((server.url, links, waiting.id))
        )
        server.run()


def timed(client, path):
    began = time.perf_counter()
    response = client.get(path).raise_for_status()
    return (time.perf_counter() - began) * 1000, response.text


def addresses(name, id):
    """Every page for an administrator with no tenant. For the others, those that a tenant changes."""
    shared = [
        *("/approvals", "/approvals/count", "/activity", "/activity?status=failed", "/activity?entry=trial"),
        *("/activity?tool=tool_77", "/activity?principal=agent-1&span=today", "/tools/tool_0", "/people"),
        "/overview?span=day",
    ]
    if name != "ann":
        return shared
    return [
        *shared,
        *(f"/approvals/{id}", "/approvals?tool=tool&risk=high", "/tools", "/tools?page=100"),
        *("/tools?q=查询+customer", "/tools?scene=scene&state=serving"),
        *("/tools/tool_0?tab=versions", "/tools/tool_0?tab=try", "/activity?tool=tool_0"),
        *("/activity?status=ok&span=day", "/activity?status=error&tool=tool_77"),
        # Each half is common, and together they match nothing.
        "/activity?tool=tool_0&principal=key:agent-0",
        "/activity?tool=tool_0&principal=key:agent-0&status=ok",
        *("/activity?principal=agent&tool=tool", '/activity?tool="tool_0"', "/activity?principal=nobody"),
        "/activity?tool=tool_77&principal=agent-1&status=failed&span=today",
        *("/activity?conversation=chat-7-100", "/activity?tenant=tenant-3", "/activity?entry=daily"),
        *("/activity?status=refused", "/activity?status=cancelled", "/activity?count=all"),
        *(f"/activity/{id}", f"/activity/{id}/conversation", "/activity/verification", "/policy"),
        *("/people/ann", "/account", *(f"/overview?span={span}" for span in ("hour", "week", "month"))),
    ]


def measure(client, name, id):
    print(f"{f'ms, as {name}':<72}{'first':>7}{'best':>7}{'median':>8}{'worst':>7}")
    for path in addresses(name, id):
        began = time.perf_counter()
        first, page = timed(client, path)
        later, note = [], ""
        while 'id="counting"' in page:
            time.sleep(0.2)
            took, page = timed(client, path)
            later.append(took)
            note = f"  charts after {time.perf_counter() - began:.1f} s"
        later += [timed(client, path)[0] for _ in range(ROUNDS)]
        if counted := re.search(r'id="calls">([\d,]+)', page):
            note += f"  {counted[1]} calls"
        figures = f"{first:7.0f}{min(later):7.0f}{median(later):8.0f}{max(first, *later):7.0f}"
        print(f"{path.replace(id, 'ID'):<72}{figures}{note}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tools", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--store", help="An empty PostgreSQL database. By default, a SQLite file.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = multiprocessing.Pipe()
        store = options.store or str(Path(folder) / "toolcrib.db")
        server = multiprocessing.Process(target=serve, args=(store, options.tools, options.rows, theirs))
        server.start()
        theirs.close()
        try:
            url, links, id = ours.recv()
            for name, link in links.items():
                with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
                    csrf = re.search(r'name="csrf" value="(\w+)"', client.get(f"/welcome/{link}").text)[1]
                    client.post(f"/welcome/{link}", data={"csrf": csrf})
                    measure(client, name, id)
            print(f"Load average: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")
        finally:
            server.terminate()
            server.join()


if __name__ == "__main__":
    main()
