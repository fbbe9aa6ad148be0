import json
import re
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.in_process import run_in
from tests.store.internals import Factor, accounts_of, factors_of
from tests.support import eventually
from toolcrib import Limits, Policy, Principal, Quota, Require, Rule, ToolRegistry

BOSS = Principal("boss", ["approver"])
STORE = "仓库 #1.db"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("toolcrib.toml").write_text(f'store = "{STORE}"\n', encoding="utf-8")


def command(*words):
    done = run_in(Path.cwd(), *words)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def refusal(*words):
    done = run_in(Path.cwd(), *words)
    assert done.returncode == 2, done.stdout
    return done.stderr.removeprefix("Error: ")


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def shop(store, effects, **settings):
    registry = ToolRegistry(store, limits=Limits(background_workers=0), **settings)
    registry.register(lambda order: effects.append(order), name="pay", risk="high", idempotent=True)
    registry.register(lambda: effects.append("report"), name="report", background=True)
    return registry


def unfinished_calls(registry):
    """Waiting, approved and queued."""
    waiting, approved = (registry.execute("pay", {"order": order}).id for order in ("甲", "乙"))
    registry.approvals.approve(approved, by=BOSS)
    return [waiting, approved, registry.execute("report").id]


def assert_unknown(registry, ids):
    for id in ids:
        assert registry.resume(id).status == registry.audit.get(id).status == "unknown"
        last = registry.audit.events(call_id=id)[-1]
        assert (last.kind, last.actor.partition(":")[0]) == ("restored", "operator")
    assert registry.audit.events(call_id="")[-1].reason.values == {"count": len(ids)}


def test_a_restore_while_serving_runs_nothing_twice():
    effects, started, go_on = [], threading.Event(), threading.Event()
    with shop(STORE, effects) as registry:
        registry.register(lambda: started.set() or go_on.wait(30), name="slow")
        ids = unfinished_calls(registry)
        slow = threading.Thread(target=registry.execute, args=["slow"], kwargs={"idempotency_key": "k"})
        slow.start()
        assert started.wait(30)
        ids.append(registry.audit.query(tool="slow")[0].id)
        command("store", "backup", "copy.db")
        go_on.set()
        slow.join()
        assert registry.resume(ids[1]).status == "ok"
        later = registry.execute("pay", {"order": "丙"}).id

        report = json.loads(command("store", "restore", "copy.db", "--json"))
        assert report["unknown"] == ids
        assert_unknown(registry, ids)
        assert (effects, registry.result(later).status) == (["乙"], "not_found")
        assert [registry.approvals.get(id).status for id in ids[:2]] == ["expired", "approved"]
        command("calls", "settle", ids[1], "ok")
        assert registry.result(ids[1]).status == "ok"
        assert registry.execute("pay", {"order": "丁"}).status == "pending"
    saved = Path(report["replaced"])
    assert Path("copy.db").stat().st_mode & 0o777 == saved.stat().st_mode & 0o777 == 0o600
    assert {path.name for path in Path().iterdir()} == {"copy.db", "toolcrib.toml", STORE, saved.name}
    with ToolRegistry(saved) as replaced:
        assert (replaced.audit.get(later).status, replaced.audit.verify()) == ("pending", [])


def test_a_call_that_has_expired_since_the_backup_is_unknown():
    with shop(STORE, [], policy=Policy(expires_seconds=3600)) as registry:
        id = registry.execute("pay", {"order": "A"}).id
        command("store", "backup", "copy.db")
        sql("copy.db", f"UPDATE toolcrib_tickets SET deadline = {time.time() - 1}")
        command("store", "restore", "copy.db")
        assert_unknown(registry, [id])


def test_a_restore_takes_every_table_of_ours_and_no_other():
    ToolRegistry(STORE).close()
    for table in ("orders", "toolcribs", "toolcrib_future"):
        sql(STORE, f"CREATE TABLE {table} (n INTEGER PRIMARY KEY AUTOINCREMENT)")
        sql(STORE, f"INSERT INTO {table} VALUES (1)")
    command("store", "backup", "copy.db")
    for table in ("orders", "toolcribs", "toolcrib_future"):
        sql(STORE, f"INSERT INTO {table} VALUES (2)")
    schema, backup = sql(STORE, "SELECT sql FROM sqlite_master ORDER BY name"), Path("copy.db").read_bytes()
    command("store", "restore", "copy.db")
    assert sql(STORE, "SELECT * FROM orders") == sql(STORE, "SELECT * FROM toolcribs") == [(1,), (2,)]
    assert sql(STORE, "SELECT * FROM toolcrib_future") == [(1,)]
    assert sql(STORE, "SELECT sql FROM sqlite_master ORDER BY name") == schema
    assert Path("copy.db").read_bytes() == backup


def test_what_was_withdrawn_stays_so_and_a_serving_process_follows():
    with shop(STORE, []) as registry:
        command("keys", "create", "机器人")
        for name in ("ann", "bob"):
            command("accounts", "create", name, "--role", "approver", "--role", "support")
        registry.disable("report")
        command("store", "backup", "copy.db")
        command("keys", "revoke", "机器人")
        command("accounts", "disable", "ann")
        command("accounts", "change", "bob", "--role", "support", "--role", "admin")
        registry.disable("pay")
        registry.enable("report")
        command("store", "restore", "copy.db")
        assert "revoked" in command("keys", "list")
        accounts = json.loads(command("accounts", "list", "--json"))
        assert (accounts[0]["state"], accounts[1]["roles"]) == ("disabled", ["support"])
        assert sql(STORE, "SELECT account FROM toolcrib_account_tokens") == [("bob",)]
        eventually(lambda: not registry.get("report").enabled)
        assert not registry.get("pay").enabled


def test_a_restore_keeps_one_id_and_no_password_that_the_log_does_not_show():
    with ToolRegistry(STORE) as registry:
        accounts = accounts_of(registry)
        for name in ("ann", "bob"):
            accounts.create(name, [], by="admin")
            accounts.set_password(name, "first")
        command("store", "backup", "copy.db")
        accounts.set_password("ann", "second")
        accounts.set_subject("ann", "00u1", by="admin")
        sql(STORE, "UPDATE toolcrib_accounts SET password = 'forged' WHERE name = 'bob'")
        command("store", "restore", "copy.db")
        assert [(each.password_hash, each.subject) for each in accounts.all()] == [
            ("second", "00u1"),
            ("", ""),
        ]


def test_an_account_that_moved_into_a_tenant_stays_there():
    with ToolRegistry(STORE) as registry:
        accounts = accounts_of(registry)
        accounts.sign_on(Principal("jwt:u1"), ["ann"])
        command("store", "backup", "copy.db")
        accounts.sign_on(Principal("jwt:u1", tenant="acme"), [])
        command("store", "restore", "copy.db")
        assert accounts.get("ann").tenant == "acme"


def test_a_removed_factor_stays_removed_but_a_newer_backup_brings_its_own():
    with ToolRegistry(STORE) as registry:
        factors = factors_of(registry)
        factors.add("user:ann", lost := Factor("1", "passkey", "lost", "", 0))
        command("store", "backup", "monday.db")
        factors.remove("user:ann", lost, "admin")
        factors.add("user:ann", Factor("2", "passkey", "new", "", 0))
        command("store", "backup", "tuesday.db")
        for name, left in (("monday.db", []), ("monday.db", []), ("tuesday.db", ["new"])):
            command("store", "restore", name)
            assert [each.name for each in factors.of("user:ann")] == left


def guarded_shop(store, paid):
    policy = Policy(
        require=[Require(tool="ship", after="fetch")],
        quotas=[Quota(tool="refund", sum="amount", at_most=100, window="1 day")],
        rules=[Rule(tool="send", seen="untrusted")],
    )
    registry = ToolRegistry(store, policy=policy)
    registry.register(lambda amount: paid.append(amount) or "Paid.", name="refund")
    registry.register(lambda: None, name="fetch", labels="untrusted")
    for name in ("send", "ship"):
        registry.register(lambda: None, name=name)
    return registry


@pytest.mark.parametrize("is_tampered_with", [False, True])
def test_spending_labels_and_idempotency_keys_are_carried_over(store, postgres, is_tampered_with):
    paid, is_postgres = [], "://" in store
    with guarded_shop(store, paid) as registry:
        registry.execute("refund", {"amount": 30})
        registry.conversation("early").execute("fetch")
    if is_postgres:
        restored = postgres.new_database()
        dump = subprocess.run([postgres.bin / "pg_dump", store], check=True, capture_output=True).stdout
        subprocess.run([postgres.bin / "psql", restored], input=dump, check=True, capture_output=True)
    else:
        command("store", "backup", "copy.db", "--store", restored := store)
    with guarded_shop(store, paid) as registry:
        registry.execute("refund", {"amount": 50}, idempotency_key="k")
        registry.conversation("late").execute("fetch")
    if is_tampered_with:
        with closing(psycopg.connect(store) if is_postgres else sqlite3.connect(store)) as intruder:
            intruder.execute("UPDATE toolcrib_calls SET text = 'Forged.'")
            intruder.commit()
    for _ in range(2):
        words = ("restored", "--replaced", store) if is_postgres else ("restore", "copy.db")
        command("store", *words, "--store", restored)
    with guarded_shop(restored, paid) as registry:
        repeat = registry.execute("refund", {"amount": 50}, idempotency_key="k")
        assert repeat.status == "unknown" if is_tampered_with else repeat.text == "Paid."
        assert [registry.execute("refund", {"amount": n}).status for n in (21, 20)] == ["rate_limited", "ok"]
        assert registry.conversation("late").execute("send").status == "pending"
        early = registry.conversation("early")
        assert [early.execute(name).status for name in ("ship", "fetch", "ship")] == ["denied", "ok", "ok"]
        assert (paid, registry.audit.verify()) == ([30, 50, 20], [])


def test_a_backup_is_taken_while_the_store_is_locked_and_restores_to_a_new_file():
    with shop(STORE, []) as registry, closing(sqlite3.connect(STORE)) as other:
        ids = unfinished_calls(registry)
        other.execute("BEGIN IMMEDIATE")
        command("store", "backup", "nightly/copy.db")
    Path("toolcrib.toml").unlink()
    command("store", "restore", "nightly/copy.db", "--store", "new/a.db")
    with shop("new/a.db", []) as registry:
        assert_unknown(registry, ids)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("backup copy.db", "exists already"),
        ("backup new.db --store absent.db", "no file"),
        ("backup new.db --store :memory:", "in memory"),
        ("backup new.db --store postgresql://127.0.0.1/shop", "pg_dump"),
        ("restore absent.db", "no file"),
        ("restore toolcrib.toml", "not a database"),
        ("restore empty.db", "not a toolcrib store"),
        ("restore cut.db", "malformed|corrupt"),
        ("restore newer.db", "newer toolcrib"),
        ("restore copy.db --store copy.db", "the store itself"),
        ("restored --store absent.db", "no store"),
    ],
)
def test_a_wrong_file_is_refused_and_nothing_changes(words, cause):
    with shop(STORE, []) as registry:
        id = registry.execute("pay", {"order": "A"}).id
        command("store", "backup", "copy.db")
        whole = Path("copy.db").read_bytes()
        for name, content in (("empty.db", b""), ("cut.db", whole[: len(whole) // 2]), ("newer.db", whole)):
            Path(name).write_bytes(content)
        sql("newer.db", "INSERT INTO toolcrib_migrations VALUES (9999, 0)")
        files = set(Path().iterdir())
        assert re.search(cause, refusal("store", *words.split()))
        assert (registry.result(id).status, set(Path().iterdir())) == ("pending", files)
        assert Path("copy.db").read_bytes() == whole


def test_the_documented_steps_restore_postgresql(postgres, postgres_url):
    effects = []
    with psycopg.connect(postgres_url, autocommit=True) as own:
        own.execute("CREATE TABLE orders AS SELECT 1 AS n")
        with shop(postgres_url, effects) as registry:
            ids = unfinished_calls(registry)
            dump = ["--format=custom", "--table=toolcrib_*", "--file=toolcrib.dump", postgres_url]
            subprocess.run([postgres.bin / "pg_dump", *dump], check=True)
            registry.resume(ids[1])
        own.execute("INSERT INTO orders VALUES (2)")
        load = ["--clean", "--if-exists", "--single-transaction", f"--dbname={postgres_url}", "toolcrib.dump"]
        subprocess.run([postgres.bin / "pg_restore", *load], check=True)
        assert "may have run: 3" in command("store", "restored", "--store", postgres_url)
        assert own.execute("SELECT count(*) FROM orders").fetchone() == (2,)
    with shop(postgres_url, effects) as registry:
        assert_unknown(registry, ids)
        assert (effects, registry.execute("pay", {"order": "丙"}).status) == (["乙"], "pending")


def test_a_store_that_is_gone_does_not_pass_for_an_intact_one():
    for name in ("verify", "checkpoint", "export"):
        assert "There is no store" in refusal("audit", name)
    assert not Path(STORE).exists()
    ToolRegistry(STORE).close()
    assert "The log is empty." in command("audit", "verify")


def test_an_export_does_not_overwrite_the_store():
    with shop(STORE, []) as registry:
        registry.execute("report")
        for name in (STORE, f"{STORE}-wal"):
            assert "the store itself" in refusal("audit", "export", "-o", name)
    assert "The log is intact." in command("audit", "verify")


def test_a_backup_from_before_the_key_is_named_and_cannot_take_the_key_away(monkeypatch):
    monkeypatch.setenv("AUDIT_KEY", key := "a key for the tests")
    with_key = ("--key-env", "AUDIT_KEY")
    ToolRegistry(STORE).close()
    command("store", "backup", "old.db")
    command("audit", "set-key", *with_key)
    assert refusal("store", "restore", "old.db", *with_key).startswith("old.db is not sealed with this")
    assert "Give that key" in refusal("store", "restore", "old.db")
    command("audit", "set-key", "--store", "old.db", *with_key)
    assert refusal("store", "restore", "old.db").startswith("The store old.db is sealed")
    command("store", "restore", "old.db", *with_key)
    with ToolRegistry(STORE, audit_key=key) as registry:
        assert registry.audit.verify() == []
