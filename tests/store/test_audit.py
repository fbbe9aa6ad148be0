import csv
import io
import json
import logging
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import SecretStr

from tests.support import eventually
from toolcrib import Limits, Principal, ToolcribError, ToolError, ToolRegistry

ANN = Principal("ann")


def echo(text: str):
    return text


def test_filters_and_pages_cover_committed_and_waiting_records_alike(store):
    def fill(registry):
        registry.register(echo)
        for principal in (ANN, None):
            registry.execute("echo", "{'text': '你好'}", principal=principal)
            registry.execute("echo", "{", principal=principal)
            registry.execute("nothing", principal=principal)

    with ToolRegistry(store) as registry:
        fill(registry)
    middle = datetime.now(UTC)
    with ToolRegistry(store) as registry:
        fill(registry)
        query = registry.audit.query
        assert [len(query(tool="echo")), len(query(principal=ANN)), len(query(since=middle))] == [8, 6, 6]
        assert [r.arguments for r in query(status="invalid", principal="ann", tool="echo")] == ["{", "{"]
        assert [len(query(since=datetime.min)), len(query(since=datetime.max))] == [12, 0]
        assert len(query(principal=ANN, tool="echo", status="ok")) == 2
        good = query(status="ok", limit=1)[0]
        assert (good.arguments, good.principal, good.version) == ({"text": "你好"}, "anonymous", "1")
        assert good.repairs
        assert query(limit=5) + query(before=query(limit=5)[-1].id) == query()
        with pytest.raises(ToolcribError, match="no status 'fine'"):
            query(status="fine")


def test_records_reach_other_processes_without_a_close(store):
    with ToolRegistry(store) as writer, ToolRegistry(store) as reader:
        writer.register(echo)
        id = writer.execute("echo", {"text": "a\0b"}).id
        assert eventually(reader.audit.query)[0].id == id


@pytest.mark.parametrize("how", ["main", "fork"])
def test_records_are_written_at_exit(store, how):
    program = f"""
import multiprocessing, toolcrib
registry = toolcrib.ToolRegistry({store!r})
registry.register(lambda: 1, name="a")
def work():
    for _ in range(500):
        registry.execute("a")
work()
if {how!r} == "fork":
    multiprocessing.get_context("fork").Process(target=work).start()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    with ToolRegistry(store) as registry:
        assert len(registry.audit.query(limit=2000)) == (1000 if how == "fork" else 500)


def test_secrets_reach_the_handler_and_nothing_else(tmp_path, caplog):
    got = []
    caplog.set_level(logging.DEBUG)
    with ToolRegistry(tmp_path / "a.db") as registry:

        def login(user: str, password: SecretStr, token: str):
            got.append(password.get_secret_value())
            if user == "crash":
                raise RuntimeError(f"bad token {token}")
            if user == "refuse":
                raise ToolError(f"bad token {token}")
            return {"token": token}

        registry.register(login, redact=["token"])
        registry.register(login, name="risky", redact=["token"], risk="medium")
        secrets = {"password": "hunter2-pw", "token": "hunter2-token"}
        for user in ("ann", "crash", "refuse", ["wrong"]):
            registry.execute("login", {"user": user, **secrets})
        registry.execute("login", '{"password": "hunter2-pw", "token": "hunter2-')
        id = registry.execute("risky", {"user": "ann", **secrets}, principal=ANN).id
        shown = registry.approvals.approve(id, by=ANN)
        assert registry.resume(id).value == {"token": "hunter2-token"}
        assert "hunter2" not in f"{shown} {registry.audit.query()} {caplog.text}"
    assert got == ["hunter2-pw"] * 4
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.iterdir())


def test_an_in_memory_log_is_bounded_but_keeps_approvals_and_keys():
    with ToolRegistry(limits=Limits(memory_records=50)) as registry:
        registry.register(echo)
        registry.register(echo, name="risky", risk="high")
        pending = registry.execute("risky", {"text": ""})
        keyed = registry.execute("echo", {"text": ""}, idempotency_key="k")
        last = [registry.execute("echo", {"text": ""}) for _ in range(1000)][-1]
        records = registry.audit.query(limit=2000)
        assert 50 <= len(records) <= 102
        assert records[0].id == last.id
        assert registry.approvals.pending()[0].id == pending.id
        assert registry.execute("echo", {"text": ""}, idempotency_key="k").id == keyed.id


def test_exports_are_whole_and_safe_in_a_spreadsheet(registry):
    registry.register(echo)
    texts = ["=1+1", " @SUM(A1)", "＝1", "-2", '你好, "a"\nb'] * 300
    for text in texts:
        registry.execute("echo", {"text": text})
    lines, sheet = io.StringIO(), io.StringIO(newline="")
    registry.audit.export(lines)
    registry.audit.export(sheet, "csv", tool="echo")
    assert [json.loads(line)["text"] for line in lines.getvalue().splitlines()] == texts[::-1]
    cells = [row["text"] for row in csv.DictReader(io.StringIO(sheet.getvalue(), newline=""))]
    assert cells[::-1] == ["'=1+1", "' @SUM(A1)", "'＝1", "'-2", '你好, "a"\nb'] * 300


def test_pruning_spares_what_is_new_or_unfinished(store):
    with ToolRegistry(store) as registry:
        registry.register(echo)
        registry.register(echo, name="risky", risk="high")
        registry.execute("echo", {"text": ""})
        registry.execute("echo", {"text": ""}, idempotency_key="k")
        pending = registry.execute("risky", {"text": ""})
        assert registry.audit.prune(timedelta(days=1)) == 0
        cut = datetime.now(UTC)
        new = registry.execute("echo", {"text": ""})
        assert registry.audit.prune(cut) == 2
        assert [record.id for record in registry.audit.query()] == [new.id, pending.id]


def test_a_call_that_ends_after_close_is_on_record(store):
    closing = ToolRegistry(store)
    closing.register(lambda: closing.close() or "done", name="outlast")
    assert closing.execute("outlast").status == "ok"
    with ToolRegistry(store) as registry:
        assert eventually(registry.audit.query)[0].text == "done"


def test_an_in_memory_log_of_keyed_calls_alone_is_bounded():
    with ToolRegistry(limits=Limits(memory_records=20)) as registry:
        registry.register(echo)
        for number in range(100):
            registry.execute("echo", {"text": "x"}, idempotency_key=str(number))
        assert 20 <= len(registry.audit.query()) <= 40


def test_the_longest_caller_id_and_tool_name_go_on_record(store):
    chance = random.Random(0)
    longest = "".join(chr(0x20000 + chance.randrange(40_000)) for _ in range(400))  # It does not compress.
    with pytest.raises(ToolcribError, match="400 characters"):
        Principal(longest + "a")
    with ToolRegistry(store) as registry:
        with pytest.raises(ToolcribError, match="250 characters"):
            registry.register(echo, name="a" * 251)
        registry.register(echo, name=longest[:149:-1])
        registry.execute(longest[:149:-1], principal=Principal(longest))
    with ToolRegistry(store) as registry:
        assert len(registry.audit.query(principal=longest)) == 1


def test_a_wrong_limit_is_refused_alike_on_both_databases(store):
    with ToolRegistry(store) as registry:
        for read in (registry.audit.query, registry.audit.events, registry.approvals.pending):
            assert read(limit=10**30) == []
            for limit in (-1, "5", None):
                with pytest.raises(ToolcribError, match="limit must be a whole number"):
                    read(limit=limit)
