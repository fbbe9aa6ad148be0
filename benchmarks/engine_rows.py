"""The work that engine.py times. It runs in a process for each contestant, and uses only the public API.

A row is a context manager that gives `run(count)`, which does the work `count` times for each of its
callers, and gives how many calls ended well and the CPU seconds that they took.
"""

import asyncio
import http.client
import itertools
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TypedDict

import startup
from calls import ANN, AUDIT_KEY, guarded, ours_spread
from server import PROTOCOL, is_listening

import toolcrib
from toolcrib import Agent, Policy, Principal, Quota, Require, ToolRegistry
from toolcrib.testing import ScriptedModel

MEI = Principal("mei", roles=["approver"])
TOOLS = {"read": "query_order", "quota": "pay", "approval": "transfer"}
TOOLS |= {"lookup": "check", "claim": "cancel"}
CAN_LOOK_UP = "variables" in Policy.__dataclass_fields__
"""Release 0.2 cannot, so there the model reads first, and the call goes by `after`."""
LINES = {"small": json.dumps(["One line."]), "large": json.dumps([f"{n:<96}" for n in range(1000)])}
CALLS_IN_A_CONVERSATION = 10
RUNNING = "Status: running"
numbers = itertools.count()
until_exit = ExitStack()


def handler(order_id: str, amount: int, lines: list[str]) -> dict:
    """Do something with an order."""
    return {"status": "delivered", "total": 80}


async def async_handler(order_id: str, amount: int, lines: list[str]) -> dict:
    """Do something with an order."""
    return {"status": "delivered", "total": 80}


def shop(store, mode, *more):
    """Both releases get the same tools, since an agent's run exports them all."""
    delivered = "earlier.result.status == 'delivered'"
    require = [Require(tool="refund", after="query_order", same="order_id", that=delivered)]
    if CAN_LOOK_UP:
        both = "lookup('get_order', ID).status == 'delivered' && lookup('get_user', ID).total >= args.amount"
        both = both.replace("ID", "{'order_id': args.order_id, 'amount': 0, 'lines': []}")
        require.append(Require(tool=["check", "cancel"], that=both))
    quota = Quota(tool="pay", sum="amount", at_most=10**12, window="1 day")
    policy = Policy(require=[*require, *more], quotas=[quota])
    registry = ToolRegistry(store, policy=policy, audit_key=AUDIT_KEY)
    function = handler if mode == "sync" else async_handler
    for name in ("query_order", "refund", "pay", "transfer", "cancel"):
        registry.register(function, name=name, risk="high" if name == "transfer" else "low")
    for name in ("get_order", "get_user", "check", "find_user", "recall"):
        registry.register(function, name=name, **({"read_only": True} if CAN_LOOK_UP else {}))
    registry.register(lambda: cpu_seconds(registry), name="cpu_seconds", description="")
    return registry


def tools_for(kind):
    return ["query_order", "refund"] if kind in ("lookup", "claim") and not CAN_LOOK_UP else [TOOLS[kind]]


def cpu_seconds(registry):
    registry.audit.query(limit=1)  # It writes the records that wait, so that their cost is counted.
    return time.process_time()


def next_call(size):
    """A conversation's id, and arguments as a model sends them. No two calls are about the same order."""
    n = next(numbers)
    arguments = f'{{"order_id": "A{n}", "amount": 1, "lines": {LINES[size]}}}'
    return f"ticket-{n // CALLS_IN_A_CONVERSATION}", arguments


def timed(work, clock=time.process_time):
    def run(count):
        began = clock()
        return work(count), clock() - began

    return run


def repeated(once):
    return lambda count: sum(once() for _ in range(count))


def new_file():
    return Path(tempfile.mkdtemp(dir=".")).absolute() / "store.db"


# In the process


def call(registry, kind, size, caller):
    id, arguments = next_call(size)
    chat = registry.conversation(id, principal=caller)
    for name in tools_for(kind):
        result = chat.execute(name, arguments)
    if kind == "approval":
        registry.approvals.approve(result.id, by=MEI)
        result = chat.resume(result.id)
    return result.status == "ok"


async def acall(registry, kind, size, caller):
    id, arguments = next_call(size)
    chat = registry.conversation(id, principal=caller)
    for name in tools_for(kind):
        result = await chat.aexecute(name, arguments)
    if kind == "approval":
        await registry.approvals.aapprove(result.id, by=MEI)
        result = await chat.aresume(result.id)
    return result.status == "ok"


@contextmanager
def direct(kind, mode, size="small", callers=1, store=None):
    people = [Principal(f"user-{n}") for n in range(callers)]
    with (
        shop(store or new_file(), mode) as registry,
        ThreadPoolExecutor(callers) as pool,
        asyncio.Runner() as runner,
    ):

        def in_threads(count):
            each = pool.map if callers > 1 else map
            return sum(each(lambda who: sum(call(registry, kind, size, who) for _ in range(count)), people))

        async def in_tasks(count):
            async def calls(who):
                return sum([await acall(registry, kind, size, who) for _ in range(count)])

            return sum(await asyncio.gather(*map(calls, people)))

        work = in_threads if mode == "sync" else lambda count: runner.run(in_tasks(count))
        yield timed(work, lambda: cpu_seconds(registry))


@contextmanager
def recalling(others):
    """A call whose condition reads `calls`, in a conversation that has so many others."""
    entry = Require(tool="recall", that="calls('find_*')[0].result.total >= args.amount")
    with shop(new_file(), "sync", entry) as registry:
        chat = registry.conversation(principal=ANN)
        for name in ("find_user", *["get_user", "query_order"] * (others // 2)):
            chat.execute(name, next_call("small")[1])
        work = repeated(lambda: chat.execute("recall", next_call("small")[1]).status == "ok")
        yield timed(work, lambda: cpu_seconds(registry))


@contextmanager
def plain():
    with guarded(new_file()) as registry, asyncio.Runner() as runner:
        calls = ours_spread(registry)
        yield timed(lambda count: runner.run(calls(count)) or count)


@contextmanager
def start():
    folder = new_file().parent
    startup.write_functions(folder / "one.py", "plain", 1)
    setup, define = startup.LIBRARIES["toolcrib"]
    program = startup.DEFINE.format(setup=setup, define=define, module="one")
    yield lambda count: (count, sum(startup.run(program, folder)[0] for _ in range(count)))


@contextmanager
def agent(kind, size):
    with shop(new_file(), "sync") as registry:

        def once():
            id, arguments = next_call(size)
            model = ScriptedModel([*((name, arguments) for name in tools_for(kind)), "Done."])
            agent = Agent(model, registry)
            run = agent.run("Go on.", conversation=registry.conversation(id, principal=ANN))
            if kind == "approval":
                registry.approvals.approve(run.pending[0].id, by=MEI)
                run = agent.resume(run.id)
            return "delivered" in model.requests[-1]["messages"][-1]["content"]

        yield timed(repeated(once), lambda: cpu_seconds(registry))


# Through `toolcrib serve`. Only the server's CPU is counted.


@cache
def server():
    """Its port, a caller's key and an approver's."""
    folder = new_file().parent
    (folder / "app.py").write_text("from engine_rows import shop\nregistry = shop('store.db', 'async')\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def command(*words):
        return [sys.executable, "-m", "toolcrib", *words, "--app", "app:registry"]

    keys = [
        json.loads(subprocess.check_output(command("keys", "create", *words, "--json"), cwd=folder))["key"]
        for words in (["ann"], ["mei", "--role", "approver"])
    ]
    log = until_exit.enter_context((folder / "log").open("w"))
    process = subprocess.Popen(command("serve", "--port", str(port)), cwd=folder, stdout=log, stderr=log)
    until_exit.enter_context(process)
    until_exit.callback(process.terminate)
    while not is_listening(port):
        if process.poll() is not None:
            sys.exit(f"The server did not start:\n{(folder / 'log').read_text()}")
        time.sleep(0.1)
    return port, *keys


@contextmanager
def served(kind, size, front):
    port, ann, mei = server()
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)

    def send(path, body, key=ann, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"authorization": f"Bearer {key}", "content-type": "application/json"}
        connection.request("POST" if body else "GET", path, body and body.encode(), headers)
        reply = connection.getresponse()
        text = reply.read().decode()
        assert reply.status == 200, text
        if text.startswith("{"):
            return json.loads(text)
        return json.loads(text.rpartition("data:")[2])  # The last event of a stream.

    def rest(name, arguments, chat):
        if name == "get_call_result":
            path = f"/v1/calls/{json.loads(arguments)['id']}?wait_seconds=20"
            result = send(path, None, toolcrib_conversation=chat)
        else:
            result = send(f"/v1/tools/{name}/call", arguments, toolcrib_conversation=chat)
        return result["id"], result["text"]

    def mcp(name, arguments, chat):
        meta = {"protocolVersion": PROTOCOL, "clientCapabilities": {}}
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
        params = {"name": name, "arguments": json.loads(arguments), "_meta": meta}
        result = send(
            "/mcp",
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}),
            accept="application/json, text/event-stream",
            mcp_protocol_version=PROTOCOL,
            mcp_method="tools/call",
            mcp_name=name,
            toolcrib_conversation=chat,
        )["result"]
        return result["_meta"]["toolcrib/id"], result["content"][0]["text"]

    def once():
        (chat, arguments), through = next_call(size), rest if front == "rest" else mcp
        for name in tools_for(kind):
            id, text = through(name, arguments, chat)
        if kind == "approval":
            send(f"/v1/approvals/{id}/approve", "{}", mei)
            while (text := through("get_call_result", f'{{"id": "{id}"}}', chat)[1]).startswith(RUNNING):
                time.sleep(0.01)  # The server's queue took it first, and MCP cannot wait for it.
        return "delivered" in text

    def clock():
        return send("/v1/tools/cpu_seconds/call", "{}")["value"]

    with closing(connection):
        yield timed(repeated(once), clock)


# The peers


@contextmanager
def dbos():
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{new_file()}", "log_level": "ERROR"})
    step = DBOS.step()(handler)

    @DBOS.workflow()
    def pay(arguments):
        return step(**json.loads(arguments))

    DBOS.launch()
    try:
        yield timed(repeated(lambda: "status" in pay(next_call("small")[1])))
    finally:
        DBOS.destroy()


@contextmanager
def langgraph():
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt

    class State(TypedDict):
        arguments: str
        result: dict

    def transfer(state):
        arguments = json.loads(state["arguments"])
        return {"result": handler(**arguments) if interrupt(arguments) else {}}

    def once():
        config = {"configurable": {"thread_id": str(next(numbers))}}
        assert "__interrupt__" in graph.invoke({"arguments": next_call("small")[1]}, config)
        return "status" in graph.invoke(Command(resume=True), config)["result"]

    with SqliteSaver.from_conn_string(str(new_file())) as saver:
        graph = StateGraph(State).add_node(transfer).add_edge(START, "transfer").compile(saver)
        yield timed(repeated(once))


# What one call crosses


def trace(kind):
    """The source files, function calls, SQL statements and commits of one call, on all threads."""
    package, connect = str(Path(toolcrib.__file__).parent) + os.sep, sqlite3.connect
    functions, statements = [], []

    def entered(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(package):
            functions.append(frame.f_code.co_filename.removeprefix(package))

    def traced(*positional, **named):
        def sent(sql):
            verb = sql.split(maxsplit=1)[0].upper()
            is_own_commit = verb in ("INSERT", "UPDATE", "DELETE") and not connection.in_transaction
            statements.append((" ".join(sql.split())[:150], verb in ("COMMIT", "END") or is_own_commit))

        connection = connect(*positional, **named)
        connection.set_trace_callback(sent)
        return connection

    sqlite3.connect, samples = traced, []
    threading.setprofile(entered)
    with shop(new_file(), "sync") as registry:
        sys.setprofile(entered)
        for _ in range(8):
            del functions[:], statements[:]
            assert call(registry, kind, "small", ANN)
            time.sleep(0.2)  # A record may be written this much later.
            samples.append((list(statements), list(functions)))
        sys.setprofile(None)
    threading.setprofile(None)
    sqlite3.connect = connect
    # The first warms up, and threads that poll add to some of the others.
    sent, called = min(samples[1:], key=lambda sample: (len(sample[0]), len(sample[1])))
    return {
        "files": sorted(set(called)),
        "function calls": len(called),
        "statements": [sql for sql, _ in sent],
        "commits": sum(commits for _, commits in sent),
    }


def main(source):
    """Answers each line of JSON on standard input with one on standard output."""
    assert Path(toolcrib.__file__).is_relative_to(source), f"{toolcrib.__file__} is not in {source}"
    answers, sys.stdout = sys.stdout, sys.stderr
    with until_exit, ExitStack() as row:
        for line in sys.stdin:
            match json.loads(line):
                case ["open", name, settings]:
                    run, answer = row.enter_context(globals()[name](**settings)), None
                case ["run", count]:
                    began = time.perf_counter()
                    answer = [*run(count), time.perf_counter() - began]
                case ["close"]:
                    answer = row.close()
                case ["trace", kind]:
                    answer = trace(kind)
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
