import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.services import Postgres
from tests.store.marks import sqlite_only
from tests.support import eventually, free_port
from toolcrib import Limits, Principal, StoreError, ToolRegistry


@pytest.fixture(scope="module")
def own_postgres():
    server = Postgres()
    yield server
    server.remove()


def run_sql(store, sql):
    connect = psycopg.connect if store.startswith("postgres") else sqlite3.connect
    with closing(connect(store)) as connection:
        connection.execute(sql)
        connection.commit()


def test_many_openers_migrate_once(store):
    with ThreadPoolExecutor(6) as pool:
        for registry in pool.map(ToolRegistry, [store] * 6):
            with registry:
                assert registry.audit.query() == []


def test_a_store_from_a_newer_release_is_refused(store):
    ToolRegistry(store).close()
    run_sql(store, "INSERT INTO toolcrib_migrations VALUES (9999, 0)")
    with pytest.raises(StoreError, match="newer toolcrib"):
        ToolRegistry(store)


def test_a_corrupt_file_is_refused_and_left_alone(tmp_path):
    path, content = tmp_path / "a.db", b"this is not a database" * 100
    path.write_bytes(content)
    with pytest.raises(StoreError, match=r"a\.db.*corrupt"):
        ToolRegistry(path)
    assert path.read_bytes() == content


def test_an_unreachable_server_is_named_without_the_password():
    with pytest.raises(StoreError, match=r"127\.0\.0\.1") as caught:
        ToolRegistry(f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/shop")
    assert "hunter2" not in str(caught.value)


def test_with_the_store_down_risky_calls_are_refused_and_no_record_is_lost(own_postgres):
    url, effects = own_postgres.new_database(), []
    registry = ToolRegistry(url, approver=lambda _: True, limits=Limits(buffered_records=50))
    registry.register(lambda: effects.append("low"), name="low")
    registry.register(lambda: effects.append("high"), name="high", risk="high")
    own_postgres.stop("immediate")
    try:
        assert registry.execute("high").status == "unavailable"
        assert registry.execute("low").status == "ok"
        eventually(lambda: registry.execute("low").status == "unavailable")  # The buffer is full.
        assert registry.execute("low").status == "unavailable"
        with pytest.raises(StoreError, match="not written yet"):
            registry.close()
    finally:
        own_postgres.start()
    registry.close()
    with ToolRegistry(url) as registry:
        assert "high" not in effects
        assert len(registry.audit.query(status="ok", limit=1000)) == len(effects) >= 49
        assert registry.audit.query(tool="high")[0].status == "unavailable"
        assert [(each.kind, each.detail) for each in registry.audit.events(tool="low")] == [
            ("turned away", "2")
        ]


def test_a_buffer_full_of_large_results_stays_full(tmp_path, monkeypatch):
    monkeypatch.setattr("toolcrib.store.writer._BUFFERED_CHARACTERS", 10_000)
    store = str(tmp_path / "a.db")
    with ToolRegistry(store) as registry:
        registry.register(lambda: "x" * 5000, name="read")
        run_sql(store, "ALTER TABLE toolcrib_calls RENAME TO away")
        eventually(lambda: registry.execute("read").status == "unavailable")
        time.sleep(0.6)  # The writer tries again meanwhile.
        status = registry.execute("read").status
        run_sql(store, "ALTER TABLE away RENAME TO toolcrib_calls")
    assert status == "unavailable"


def test_an_outcome_reached_during_an_outage_is_committed_afterwards(own_postgres):
    url, ann = own_postgres.new_database(), Principal("ann")
    with ToolRegistry(url) as registry:
        registry.register(lambda: own_postgres.stop() or "paid", name="pay", risk="medium")
        id = registry.execute("pay", principal=ann).id
        registry.approvals.approve(id, by=ann)
        try:
            assert registry.resume(id).value == registry.resume(id).value == "paid"
        finally:
            own_postgres.start()
        with ToolRegistry(url) as other:
            eventually(lambda: other.result(id).value == "paid")


def test_a_frozen_server_refuses_risky_calls_instead_of_holding_them(own_postgres, monkeypatch):
    url, effects = own_postgres.new_database(), []
    with ToolRegistry(url, approver=lambda _: True) as registry:
        registry.register(lambda: effects.append("paid"), name="pay", risk="high")
        with psycopg.connect(url) as connection:
            sql = "SELECT pid FROM pg_stat_activity WHERE application_name = 'toolcrib'"
            frozen = [pid for (pid,) in connection.execute(sql)]
        frozen.append(int((own_postgres.folder / "data" / "postmaster.pid").read_text().split()[0]))
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)
        try:
            monkeypatch.setattr("toolcrib.store.db.postgres._SILENCE_SECONDS", 0.3)
            refused = registry.execute("pay")
        finally:
            monkeypatch.undo()
            for pid in frozen:
                os.kill(pid, signal.SIGCONT)
        assert (refused.status, effects) == ("unavailable", [])
        assert registry.execute("pay").status == "ok"
        assert registry.audit.get(refused.id).status == "unavailable"


def test_a_statement_that_gets_no_answer_is_given_up(postgres_url, monkeypatch):
    with ToolRegistry(postgres_url) as registry, psycopg.connect(postgres_url) as other:
        monkeypatch.setattr("toolcrib.store.db.postgres._SILENCE_SECONDS", 0.3)
        other.execute("LOCK TABLE toolcrib_events")
        with pytest.raises(StoreError, match="has not answered"):
            registry.audit.events()


def test_a_full_disk_refuses_risky_calls_and_loses_nothing(tmp_path):
    program = f"""
import resource, signal, toolcrib
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
registry = toolcrib.ToolRegistry({str(tmp_path / "a.db")!r}, approver=lambda _: True)
registry.register(lambda: "read", name="low")
registry.register(lambda: print("ran"), name="high", risk="high")
room = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1, room[1]))
print(registry.execute("high").status, registry.execute("low").status)
resource.setrlimit(resource.RLIMIT_FSIZE, room)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout == "unavailable ok\n"
    with ToolRegistry(tmp_path / "a.db") as registry:
        low, high = registry.audit.query()
    assert (low.status, high.status) == ("ok", "unavailable")
    assert "disk" in high.detail


def test_asking_after_a_call_in_an_outage_does_not_say_that_it_never_ran(tmp_path):
    with ToolRegistry(tmp_path / "a.db") as registry:
        registry.register(lambda: "paid", name="pay")
        id = registry.execute("pay", idempotency_key="k").id
        run_sql(str(tmp_path / "a.db"), "ALTER TABLE toolcrib_tickets RENAME TO away")
        result = registry.result(id)
        assert (result.status, result.id) == ("unavailable", id)
        assert "Do not repeat" in result.text


def test_a_database_that_cannot_hold_chinese_is_refused(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {connection.info.dbname}_1 ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StoreError, match="encoding is LATIN1"):
        ToolRegistry(f"{postgres_url}_1")


def test_a_resume_that_a_full_buffer_turns_away_does_not_invite_a_second_call(tmp_path):
    store, ann = str(tmp_path / "a.db"), Principal("ann")
    with ToolRegistry(store, limits=Limits(buffered_records=1)) as registry:
        registry.register(lambda: "read", name="read")
        registry.register(lambda: "paid", name="pay", risk="medium")
        id = registry.execute("pay", principal=ann).id
        registry.approvals.approve(id, by=ann)
        run_sql(
            store, "CREATE TRIGGER shut BEFORE INSERT ON toolcrib_calls BEGIN SELECT RAISE(FAIL, 'no'); END"
        )
        eventually(lambda: registry.execute("read").status == "unavailable")
        refused = registry.resume(id)
        run_sql(store, "DROP TRIGGER shut")
        assert (refused.id, "Do not repeat" in refused.text) == (id, True)
        eventually(lambda: registry.resume(id).value == "paid")


def test_large_records_do_not_pile_up_behind_a_healthy_store(tmp_path, execute):
    with ToolRegistry(tmp_path / "a.db") as registry, closing(sqlite3.connect(tmp_path / "a.db")) as reader:
        registry.register(lambda: "x" * 500_000, name="fetch")
        for answered in range(1, 31):
            assert execute(registry, "fetch").status == "ok"
            assert answered - reader.execute("SELECT count(*) FROM toolcrib_calls").fetchone()[0] <= 4


@pytest.mark.parametrize("key", [None, "k"])
@sqlite_only
def test_a_result_beyond_the_limit_is_kept_in_part_and_says_so(store, key):
    with ToolRegistry(store, limits=Limits(result_chars=100, kept_chars=150)) as registry:
        registry.register(lambda: ["字" * 996], name="read")
        registry.register(lambda: {}["字" * 1000], name="fail")
        result = registry.execute("read", idempotency_key=key)
        note = "[Only the first 150 of 1000 characters were kept. The rest cannot be read later.]"
        assert (result.value, result.text.splitlines()[-1]) == (["字" * 996], note)
        rest = registry.execute("get_call_result", {"id": result.id, "offset": 140})
        assert rest.text == f"{'字' * 10}\n{note}"
        assert (registry.result(result.id).value, registry.result(result.id).text) == (None, result.text)
        assert len(registry.audit.get(registry.execute("fail").id).detail) < 250
        assert registry.audit.verify() == []
