"""`audit.changes` and `toolcrib audit follow`: a reader misses nothing, or is told that it has."""

import json
import random
import subprocess
import sys
import time
from datetime import timedelta

import pytest

from tests.in_process import command, run_in
from tests.store.by_hand import editor
from tests.support import COMMAND, eventually
from toolcrib import Limits, Principal, ToolcribError, ToolRegistry

ANN, BOSS = Principal("安", tenant="acme"), Principal("boss", ["approver"])

WRITER = """
import random, sys, threading, time
from pathlib import Path
from toolcrib import Principal, ToolRegistry

def work(seed):
    dice, boss = random.Random(seed), Principal("boss", ["approver"])
    for step in range(10**6):
        if Path("stop").exists():
            return
        if not Path("reading").exists():  # Or the log grows by however long a reader takes to start.
            time.sleep(0.02)
            continue
        caller = Principal(f"caller {seed}")
        registry.execute("echo", {"text": str(step)}, principal=caller)
        asked = registry.execute("refund", {"amount": step}, principal=caller)
        time.sleep(dice.random() / 4)
        if (fate := dice.random()) < 0.6:
            registry.approvals.approve(asked.id, by=boss)
            registry.resume(asked.id)
        elif fate < 0.9:
            registry.approvals.reject(asked.id, by=boss)
        else:
            registry.enable("echo", by=boss)

with ToolRegistry(sys.argv[1]) as registry:
    registry.register(lambda text: text, name="echo")
    registry.register(lambda amount: "done", name="refund", risk="high")
    threads = [threading.Thread(target=work, args=[sys.argv[2] + each]) for each in "ab"]
    [each.start() for each in threads], [each.join() for each in threads]
"""


def open_shop(store, **settings):
    registry = ToolRegistry(store, **settings)
    registry.register(lambda text="": text, name="echo")
    registry.register(lambda amount: "已退款", name="refund", risk="high")
    return registry


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def shop(request, tmp_path):
    store = {"memory": None, "sqlite": tmp_path / "toolcrib.db"}.get(request.param, "")
    with open_shop(request.getfixturevalue("postgres_url") if store == "" else store) as registry:
        yield registry


def read_all(registry, cursor=None, **more):
    found = []
    while page := registry.audit.changes(cursor, **more):
        found, cursor = found + page, page[-1].cursor
    return found


def test_the_approval_and_outcome_of_an_earlier_call_come_after_the_cursor(shop):
    asked = shop.execute("refund", {"amount": 5}, principal=ANN)
    first = shop.audit.changes()
    assert [(each.kind, each.call_id) for each in first] == [("call", asked.id), ("requested", asked.id)]
    assert first[0].record.status == "pending"

    shop.approvals.approve(asked.id, by=BOSS, reason="同意")
    shop.resume(asked.id)
    shop.suspend(principal="bot", by=BOSS)
    later = shop.audit.changes(first[-1].cursor)
    assert [each.kind for each in later] == ["approved", "started", "call", "suspended"]
    assert (later[0].event.detail, later[2].record.text, later[3].call_id) == ("同意", "已退款", "")
    assert shop.audit.changes(later[-1].cursor) == []


def test_every_cursor_gives_exactly_the_rest_of_a_batch(shop):
    ids = [shop.execute("echo", {"text": str(n)}).id for n in range(12)]
    whole = shop.audit.changes()
    assert [each.call_id for each in whole] == ids == [each.id for each in read_all(shop, limit=5)]
    for place, each in enumerate(whole, 1):
        assert [rest.id for rest in shop.audit.changes(each.cursor)] == ids[place:]


def test_an_empty_log_gives_a_cursor_to_go_on_from(shop):
    cursor = shop.audit.changes().cursor
    made = shop.execute("echo")
    assert [each.id for each in shop.audit.changes(cursor)] == [made.id]


def test_pruning_is_an_error_only_for_a_cursor_that_it_has_passed(shop, clock):
    shop.suspend(principal="bot")
    waiting = shop.execute("refund", {"amount": 1}).id
    for _ in range(3):
        shop.execute("echo")
    read = shop.audit.changes()
    clock.move(60)
    assert shop.audit.prune(timedelta(seconds=30)) == 3
    with pytest.raises(ToolcribError, match="Pruning has deleted"):
        shop.audit.changes(read[-2].cursor)
    assert [each.kind for each in shop.audit.changes(read[-1].cursor)] == ["pruned"]
    again = {(each.kind, each.call_id) for each in read_all(shop, limit=1)}
    assert again == {("suspended", ""), ("call", waiting), ("requested", waiting), ("pruned", "")}


def test_an_outcome_that_was_pruned_before_its_link_is_an_error_for_a_cursor(shop, clock):
    asked = shop.execute("refund", {"amount": 1})
    cursor = shop.audit.changes().cursor
    clock.move(60)
    shop.approvals.reject(asked.id, by=BOSS)
    assert shop.audit.prune(timedelta(seconds=30)) == 1
    with pytest.raises(ToolcribError, match="Pruning has deleted"):
        shop.audit.changes(cursor)
    assert [each.kind for each in read_all(shop)] == ["pruned"]


def test_a_reader_that_a_store_in_memory_outruns_is_told():
    with open_shop(None, limits=Limits(memory_records=100)) as shop:
        behind = near = shop.audit.changes().cursor
        for _ in range(20):
            ids = [shop.execute("echo").id for _ in range(30)]
            page = shop.audit.changes(near)
            assert [each.id for each in page] == ids
            near = page.cursor
        with pytest.raises(ToolcribError, match="Pruning has deleted"):
            shop.audit.changes(behind)


def test_a_tenants_feed_has_only_its_own_and_moves_past_the_rest(shop):
    shop.suspend(principal="theirs", tenant="acme")
    shop.suspend(principal="other", tenant="globex")
    own = shop.execute("refund", {"amount": 1}, principal=ANN).id
    shop.execute("refund", {"amount": 1}, principal=Principal("安", tenant="globex"))
    shop.disable("echo")
    page = shop.audit.changes(tenant="acme")
    assert [(each.kind, each.call_id) for each in page] == [
        ("suspended", ""),
        ("call", own),
        ("requested", own),
    ]
    assert shop.audit.changes(page.cursor) == []
    assert len(read_all(shop, tenant="acme", limit=1)) == 3
    for named in ({"tenant": "globex"}, {"principal": "someone"}, {"everyone": True}):
        shop.suspend(**named)
    assert [each.event.detail for each in shop.audit.changes(page.cursor, tenant="acme")] == ["everyone"]


def test_the_event_of_a_new_key_is_in_its_own_tenants_feed_alone(configured, tmp_path):
    command(tmp_path, "keys", "create", "bot", "--tenant", "acme")
    feeds = [configured.audit.changes(tenant=each) for each in ("acme", "globex")]
    assert [[each.kind for each in feed] for feed in feeds] == [["key_created"], []]


@pytest.mark.parametrize("text", ["nonsense", "1.2.3", "0123456789ab.0.0." + "9" * 30, 7])
def test_what_is_no_cursor_is_refused(registry, text):
    with pytest.raises(ToolcribError, match="not a cursor"):
        registry.audit.changes(text)


def test_a_cursor_from_before_a_restore_or_of_another_store_is_refused(tmp_path):
    store = str(tmp_path / "toolcrib.db")
    with open_shop(store) as shop, open_shop(tmp_path / "other.db") as other:
        command(tmp_path, "store", "backup", "copy.db", "--store", store)
        shop.execute("refund", {"amount": 1})
        other.execute("refund", {"amount": 1})
        cursor = shop.audit.changes().cursor
        with pytest.raises(ToolcribError, match="another store's"):
            other.audit.changes(cursor)
    command(tmp_path, "store", "restore", "copy.db", "--store", store)
    with open_shop(store) as shop, pytest.raises(ToolcribError, match="restored"):
        shop.audit.changes(cursor)


def test_a_row_that_was_changed_by_hand_does_not_stop_the_feed(store):
    with open_shop(store) as shop:
        ids = [shop.execute("refund", {"amount": n}).id for n in range(2)]
        with editor(store) as sql:
            sql("UPDATE toolcrib_calls SET status = 'weird' WHERE id = ?", ids[0])
            sql("UPDATE toolcrib_events SET reason = '{'")
        records = [each.record for each in shop.audit.changes() if each.record]
        assert [each.reason.code for each in records] == ["unreadable", "needs_approval"]


def test_a_reader_killed_at_random_beside_four_writers_ends_with_the_stores_state(store, tmp_path):
    (tmp_path / "toolcrib.toml").write_text(f"store = {json.dumps(store)}\n")
    shop, reading = open_shop(store), tmp_path / "reading"
    follow = [*COMMAND, "audit", "follow", "--cursor-file", "cursor"]
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, store, str(n)], cwd=tmp_path) for n in range(4)
    ]
    dice, lines = random.Random(29), []
    try:
        for _ in range(5):
            with subprocess.Popen(follow, cwd=tmp_path, stdout=subprocess.PIPE) as reader:
                shop.execute("echo")
                lines.append(reader.stdout.readline())
                reading.touch()
                lines += [reader.stdout.readline() for _ in range(dice.randrange(50, 150))]
                time.sleep(dice.random() / 3)
                reader.kill()
                lines += reader.stdout.readlines()
                reading.unlink()
    finally:
        shop.close()
        (tmp_path / "stop").touch()
        assert [each.wait(30) for each in writers] == [0] * 4
    lines += run_in(tmp_path, *follow[len(COMMAND) :], "--once").stdout.splitlines()

    seen = {each["id"].partition("-")[0]: each for each in map(json.loads, lines)}
    with editor(store) as sql:
        stored = {row["id"]: (row["status"], row["text"]) for row in sql("SELECT * FROM toolcrib_calls")}
        stored |= {
            str(row["number"]): (row["kind"], row["actor"]) for row in sql("SELECT * FROM toolcrib_events")
        }
    assert len(stored) > 100
    assert stored == {
        id: (e["record"]["status"], e["record"]["text"]) if e["record"] else (e["kind"], e["event"]["actor"])
        for id, e in seen.items()
    }


def test_follow_waits_for_more_and_says_why_it_cannot_go_on(tmp_path, clock):
    (tmp_path / "toolcrib.toml").write_text('store = "toolcrib.db"\n')
    with open_shop(tmp_path / "toolcrib.db") as shop, (out := tmp_path / "out").open("w") as file:
        early = shop.audit.changes().cursor
        with subprocess.Popen(
            [*COMMAND, "audit", "follow", "--after", early], cwd=tmp_path, stdout=file
        ) as reader:
            try:
                for text in ("你好", "再见"):
                    shop.execute("echo", {"text": text})
                    eventually(lambda: text in out.read_text(encoding="utf-8"))  # noqa: B023
            finally:
                reader.kill()
        (tmp_path / "cursor").write_text(shop.audit.changes().cursor)
        again = run_in(tmp_path, "audit", "follow", "--cursor-file", "cursor", "--after", early, "--once")
        assert again.stdout.count("\n") == 2
        clock.move(60)
        shop.audit.prune(timedelta(seconds=30))
    (tmp_path / "cursor").write_text(f"\ufeff{early}\r\n", encoding="utf-8")
    done = run_in(tmp_path, "audit", "follow", "--cursor-file", "cursor")
    assert (done.returncode, done.stdout) == (2, "") and "Pruning has deleted" in done.stderr
