"""A change to the record is found, and toolcrib's own changes are not taken for one."""

import asyncio
import csv
import hmac
import io
import json
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import psycopg
import pytest

from tests.in_process import command, run_in
from tests.store.by_hand import copy_of, editor, insert, put_back
from tests.store.internals import stop_periodic_work
from tests.support import eventually
from toolcrib import Context, Limits, Principal, StoreError, ToolcribError, ToolRegistry

KEY, NEW_KEY = "a key for the tests, 第一把", "another key for the tests"
ANN = Principal("安", ["support"], tenant="acme")
BOSS = Principal("boss", ["approver"])
KEYS = {
    "toolcrib_calls": ("id",),
    "toolcrib_tickets": ("id",),
    "toolcrib_events": ("number",),
    "toolcrib_seals": ("chain", "number"),
    "toolcrib_chains": ("chain",),
}


def open_shop(store, effects=None, **settings):
    def refund(amount: int, pin: str = "") -> str:
        effects.append(amount)
        return "已退款"

    effects = [] if effects is None else effects
    registry = ToolRegistry(store, **{"audit_key": KEY} | settings)
    registry.register(lambda text="": text, name="echo")
    registry.register(refund, risk="high", editable=["amount"], redact="pin")
    return registry


def ask(shop, amount):
    return (
        shop.conversation("ticket-81", principal=ANN).execute("refund", {"amount": amount, "pin": "8642"}).id
    )


def work(shop):
    """Leaves calls in every state but running."""
    for text in ("你好", "", "a\0b", "x" * 30_000):
        shop.execute("echo", {"text": text}, principal=ANN)
    shop.execute("no\ud800such\0tool")
    done, rejected, ready, _ = (ask(shop, amount) for amount in range(4))
    shop.approvals.approve(done, by=BOSS, arguments={"amount": 9}, reason="少退一点")
    assert shop.resume(done).status == "ok"
    shop.approvals.reject(rejected, by=BOSS, reason="no\0\ud800")
    shop.approvals.approve(ready, by=BOSS)
    shop.disable("echo", by=BOSS)
    shop.enable("echo", by=BOSS)
    assert shop.audit.verify() == []


def changed(value, dice):
    if not isinstance(value, str):
        return value + dice.choice([-1, 1, 1000] if isinstance(value, int) else [-1e-3, 1e-3, 1000])
    at = dice.randrange(len(value) + 1)
    forms = [
        value[:at] + dice.choice("0 a款") + value[at:],
        value[:at] + value[at + 1 :],
        value.swapcase(),
        "",
    ]
    return dice.choice([each for each in forms if each != value])


def test_a_change_to_any_column_of_any_sealed_table_is_found(store):
    dice, tried = random.Random(16), set()
    with open_shop(store) as shop, editor(store) as sql:
        work(shop)
        stop_periodic_work(shop)  # It would end a call whose deadline was moved.
        for table, key in KEYS.items():
            rows, where = sql(f"SELECT * FROM {table}"), " AND ".join(f"{each} = ?" for each in key)
            for column in rows[0]:
                for row in dice.sample(rows, 3) * 10:
                    new = row | {column: changed(row[column], dice)}
                    update = f"UPDATE {table} SET {column} = ? WHERE {where}"
                    try:
                        sql(update, new[column], *map(row.get, key))
                    except (sqlite3.IntegrityError, psycopg.IntegrityError):
                        continue
                    assert shop.audit.verify(), (table, column, row[column], new[column])
                    sql(update, row[column], *map(new.get, key))
                    if (table, column) in tried:
                        break
                    tried.add((table, column))
                # The database itself refuses to mark a later event as an old one.
                assert (table, column) in tried or (table, column) == ("toolcrib_events", "origin")
            row = dice.choice(rows)
            sql(f"DELETE FROM {table} WHERE {where}", *map(row.get, key))
            assert shop.audit.verify(), table
            insert(sql, table, row)
            copy = row | {key[-1]: row[key[-1]] + ("1" if key == ("id",) else 1000)}
            insert(sql, table, copy)
            assert shop.audit.verify(), table
            sql(f"DELETE FROM {table} WHERE {where}", *map(copy.get, key))
            assert shop.audit.verify() == []


def test_what_was_changed_is_named(store):
    with open_shop(store) as shop, editor(store) as sql:
        first, second = (shop.execute("echo", {"text": text}).id for text in "ab")
        asked = ask(shop, 1)
        shop.approvals.reject(asked, by=BOSS)
        checkpoint = shop.audit.checkpoint()
        sql("UPDATE toolcrib_calls SET principal = 'bob' WHERE id = ?", first)
        sql("DELETE FROM toolcrib_calls WHERE id = ?", second)
        for old, new in ((1, 9), (2, 1), (9, 2)):
            sql("UPDATE toolcrib_events SET number = ? WHERE number = ?", new, old)
        assert shop.audit.verify(checkpoint) == [
            f"The record of call {first}: changed.",
            f"The record of call {second}: deleted.",
            f"Event 1 of call {asked}: changed.",
            f"Event 2 of call {asked}: changed.",
        ]


def test_a_record_that_searches_would_miss_is_found(tmp_path):
    with open_shop(tmp_path / "a.db") as shop, editor(tmp_path / "a.db") as sql:
        id = shop.execute("echo").id
        assert shop.audit.verify() == []
        sql("DELETE FROM toolcrib_segments")
        assert shop.audit.query(tool="echo") == []
        assert shop.audit.verify() == [f"The record of call {id}: hidden from searches."]


def test_late_outcomes_settlements_and_progress_verify(store):
    release = threading.Event()

    def slow(context: Context) -> str:
        context.progress(1, 2, "半")
        release.wait(30)
        return "done"

    async def lost() -> None:
        await asyncio.sleep(30)

    with open_shop(store) as shop:
        shop.register(slow, timeout_seconds=0.05)
        shop.register(slow, name="job", background=True)
        shop.register(lost, timeout_seconds=0.01)
        late, job, unknown = (shop.execute(name).id for name in ("slow", "job", "lost"))
        eventually(lambda: "半" in shop.result(job).text)
        assert shop.audit.verify() == []
        release.set()
        eventually(lambda: shop.result(late).status == shop.result(job).status == "ok")
        shop.settle(unknown, "error", by=BOSS)
        assert shop.audit.verify() == []


def test_one_checkpoint_covers_several_writers(store):
    def write(number):
        with open_shop(store) as shop:
            for amount in range(10):
                shop.execute("echo")
                ask(shop, number * 100 + amount)

    with open_shop(store) as shop, ThreadPoolExecutor(4) as pool:
        running = [pool.submit(write, number) for number in range(4)]
        checkpoints = [shop.audit.checkpoint() for _ in range(5) if not shop.audit.verify()]
        assert [each.result() for each in running] == [None] * 4
        assert [shop.audit.verify(each) for each in checkpoints] == [[]] * 5
        assert shop.audit.count() == {"ok": 40, "pending": 40}


def test_a_writer_does_not_wait_for_a_chain_that_another_holds(postgres_url):
    with open_shop(postgres_url) as shop, editor(postgres_url) as sql:
        sql("BEGIN")
        sql("SELECT 1 FROM toolcrib_chains WHERE chain = 1 FOR UPDATE")
        assert shop.result(ask(shop, 1)).status == "pending"
        assert shop.audit.verify() == []


@pytest.mark.parametrize("key", [KEY, None])
def test_a_checkpoint_finds_a_log_that_was_cut_short_or_rebuilt(store, tmp_path, key):
    with open_shop(store, audit_key=key) as shop, editor(store) as sql:
        ask(shop, 1)
        earlier = copy_of(sql, *KEYS)
        ask(shop, 2)
        checkpoint = shop.audit.checkpoint()
        put_back(sql, earlier)
        assert shop.audit.verify() == []
        assert "cut short" in shop.audit.verify(checkpoint)[0]
        ask(shop, 3)
        ask(shop, 4)
        assert "cut short" in shop.audit.verify(checkpoint)[0]
        with pytest.raises(ToolcribError, match="not a checkpoint"):
            shop.audit.verify(checkpoint[:-12] + checkpoint[-11:])
    with open_shop(tmp_path / "other.db", audit_key=key) as other:
        assert "another log" in other.audit.verify(checkpoint)[0]


@pytest.fixture
def with_keys(tmp_path, monkeypatch):
    """Runs a command that can read the variables KEY and NEW_KEY."""
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("NEW_KEY", NEW_KEY)
    return partial(command, tmp_path)


def sign_without_the_key(sql, where="TRUE"):
    for row in sql(f"SELECT * FROM toolcrib_chains WHERE {where}"):
        head = tuple(row[name] for name in ("chain", "log", "pruned", "base_hash", "number", "hash"))
        signature = hmac.digest(b"", f"{row['log']} head {head!a}".encode(), "sha256").hex()[:32]
        sql("UPDATE toolcrib_chains SET signature = ? WHERE chain = ?", signature, row["chain"])


def test_only_the_key_opens_a_keyed_store_and_only_it_reseals(store):
    with open_shop(store) as shop, editor(store) as sql:
        work(shop)
        for key, message in ((None, "Give that key"), (NEW_KEY, "another audit_key"), ("", "at least 16")):
            with pytest.raises(ToolcribError, match=message):
                ToolRegistry(store, audit_key=key)
        sign_without_the_key(sql, "chain < 2")
        with ToolRegistry(store) as forger:
            forger.execute("forged")
        assert any("head of chain 1" in each for each in shop.audit.verify())
        sign_without_the_key(sql)
        with ToolRegistry(store) as forger:
            assert forger.audit.prune(timedelta(0)) == 8
        assert shop.audit.verify()
        with pytest.raises(StoreError, match="its log has been rebuilt"):
            ToolRegistry(store, audit_key=KEY)


def test_a_key_is_set_and_changed_with_calls_waiting(store, with_keys):
    effects = []
    with open_shop(store, effects, audit_key=None) as before:
        id, checkpoint = ask(before, 1), before.audit.checkpoint()
        with_keys("audit", "set-key", "--store", store, "--key-env", "KEY")
        with pytest.raises(StoreError, match="Give that key"):
            before.disable("echo")
    with open_shop(store, effects) as keyed:
        keyed.approvals.approve(id, by=BOSS)
        with_keys("audit", "set-key", "--store", store, "--key-env", "NEW_KEY", "--old-key-env", "KEY")
        assert keyed.cancel(id).status == "unavailable"
        with pytest.raises(StoreError, match="another audit_key"):
            keyed.disable("echo")
    with open_shop(store, effects, audit_key=NEW_KEY) as shop:
        assert (shop.resume(id).status, effects, shop.audit.verify(checkpoint)) == ("ok", [1], [])
        assert [each.kind for each in shop.audit.events(call_id="")] == ["audit key set", "audit key changed"]


FORGERIES = {
    "arguments": """UPDATE toolcrib_tickets SET payload = '{"amount": 9000}'""",
    "defaults": """UPDATE toolcrib_tickets SET resolved = '{"amount": 9000}'""",
    "shown": """UPDATE toolcrib_calls SET arguments = '{"amount": 0}'""",
    "decisions": 'UPDATE toolcrib_tickets SET state = \'ready\', decisions = \'[{"by": "boss", "roles":'
    ' ["approver"], "approved": true, "reason": "", "at": 1, "second_factor": ""}]\'',
    "edits": """UPDATE toolcrib_tickets SET editable = '["pin"]', revision = 1""",
    "rubbish": "UPDATE toolcrib_tickets SET decisions = '[', caller = '1'",
}


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_forged_waiting_call_is_neither_run_nor_sealed_anew(store, is_approved):
    effects = []
    with open_shop(store, effects) as shop, editor(store) as sql:
        for amount, forgery in enumerate(FORGERIES.values(), 1):
            id = ask(shop, amount)
            if is_approved:
                shop.approvals.approve(id, by=BOSS)
            sql(f"{forgery} WHERE id = ?", id)
            sealed = sum(row["added"].count(f'"t{id} ') for row in sql("SELECT added FROM toolcrib_seals"))
            with pytest.raises(ToolcribError):
                shop.approvals.approve(id, by=BOSS)
            assert shop.resume(id).status in ("denied", "unknown")
            assert (shop.approvals.pending(), effects) == ([], [])
            assert shop.audit.events(call_id=id)[-1].kind == "forgery found"
            assert (
                sum(row["added"].count(f'"t{id} ') for row in sql("SELECT added FROM toolcrib_seals"))
                == sealed
            )
            assert f"The request and decisions of call {id}: changed." in shop.audit.verify()
        assert not sql("SELECT 1 FROM toolcrib_tickets WHERE payload <> ''")


def test_neither_the_queue_nor_a_new_key_lets_a_forgery_run(store, with_keys):
    effects = []
    with open_shop(store, limits=Limits(background_workers=0)) as shop, editor(store) as sql:
        shop.register(lambda amount: effects.append(amount), name="job", background=True)
        forged, honest = (shop.execute("job", {"amount": amount}).id for amount in (1, 2))
        sql(f"{FORGERIES['arguments']} WHERE id = ?", forged)
    with_keys("audit", "set-key", "--store", store, "--key-env", "NEW_KEY", "--old-key-env", "KEY")
    with open_shop(store, audit_key=NEW_KEY) as shop:
        shop.register(lambda amount: effects.append(amount), name="job", background=True)
        eventually(lambda: shop.audit.count() == {"ok": 1, "denied": 1})
        assert (shop.result(honest).status, effects) == ("ok", [2])
        assert {forged in each for each in shop.audit.verify()} == {True}


def test_a_live_writer_goes_on_after_a_restore(tmp_path, with_keys):
    store = str(tmp_path / "a.db")
    open_shop(tmp_path / "another log.db").close()
    with open_shop(store) as shop:
        work(shop)
        with_keys("store", "backup", "backup.db", "--store", store)
        ask(shop, 10)
        later = shop.audit.checkpoint()
        for file in ("backup.db", "another log.db"):
            with_keys("store", "restore", file, "--store", store, "--key-env", "KEY")
            eventually(lambda: shop.execute("refund", {"amount": 11}).status == "pending")
            assert shop.audit.verify() == []
            assert shop.audit.verify(later)


def test_an_export_says_who_decided_and_counts_add_up(store):
    with open_shop(store) as shop:
        work(shop)
        shop.audit.export(lines := io.StringIO(), status="ok", conversation="ticket-81")
        shop.audit.export(table := io.StringIO(), "csv", status="ok", conversation="ticket-81")
        assert shop.audit.count() == {"ok": 5, "not_found": 1, "denied": 1, "pending": 2}
        assert shop.audit.count(tenant="acme", tool="refund", since=timedelta(hours=1)).total() == 4
        assert shop.audit.count(until=timedelta(hours=1)) == {}
    data, (cells,) = json.loads(lines.getvalue()), csv.DictReader(io.StringIO(table.getvalue()))
    assert (data["tenant"], data["conversation"]) == ("acme", "ticket-81")
    assert [(each["decision"], each["by"]) for each in data["decisions"]] == [
        ("edited", "boss"),
        ("approved", "boss"),
    ]
    assert data["decisions"][1]["reason"] == "少退一点"
    assert data["decisions"][1]["at"] > data["created_at"]
    assert json.loads(cells["decisions"]) == data["decisions"]


def test_text_that_is_not_utf_8_is_named_and_hides_no_other_change(tmp_path):
    with open_shop(tmp_path / "toolcrib.db") as shop, editor(tmp_path / "toolcrib.db") as sql:
        first, second = (shop.execute("echo").id for _ in range(2))
        assert shop.audit.verify() == []
        sql(f"UPDATE toolcrib_calls SET text = CAST(x'ff' AS TEXT) WHERE id = '{first}'")
        sql(f"DELETE FROM toolcrib_calls WHERE id = '{second}'")
        assert shop.audit.verify() == [
            f"The record of call {first}: changed.",
            f"The record of call {second}: deleted.",
        ]


def test_the_audit_commands_set_a_key_take_a_checkpoint_and_find_a_change(tmp_path, monkeypatch):
    with open_shop(tmp_path / "toolcrib.db", audit_key=None) as shop:
        id = shop.execute("echo").id
    (tmp_path / "toolcrib.toml").write_text('audit_key = "${AUDIT_KEY}"', encoding="utf-8")
    monkeypatch.setenv("AUDIT_KEY", KEY)
    assert "audit set-key" in run_in(tmp_path, "audit", "verify").stderr
    assert run_in(tmp_path, "audit", "set-key").returncode == 0
    checkpoint = run_in(tmp_path, "audit", "checkpoint").stdout
    intact = run_in(tmp_path, "audit", "verify", "--checkpoint", checkpoint)
    verdict, milestone = intact.stdout.splitlines()
    assert (intact.returncode, verdict) == (0, "Rows checked: 2. The log is intact.")
    assert "audit key set by operator:" in milestone
    with editor(tmp_path / "toolcrib.db") as sql:
        sql("UPDATE toolcrib_calls SET status = 'denied'")
    broken = run_in(tmp_path, "audit", "verify")
    assert (broken.returncode, broken.stdout.splitlines()[0]) == (1, f"The record of call {id}: changed.")
