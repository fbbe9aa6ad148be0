"""Pruning is on record, keeps the log provable, and gives space back."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.store.by_hand import editor
from tests.store.test_seals import BOSS, ask, open_shop, work
from tests.support import eventually
from toolcrib import Policy, Quota, ToolcribError, ToolRegistry


def test_pruning_is_on_record_and_checkpoints_survive_it(store):
    with open_shop(store) as shop, editor(store) as sql:
        work(shop)
        old, moment = shop.audit.checkpoint(), datetime.now(UTC)
        pruned = [record.id for record in shop.audit.query() if record.status != "pending"]
        kept = shop.execute("echo").id
        middle = shop.audit.checkpoint()
        assert shop.audit.prune(moment, by=BOSS) == len(pruned) == 7
        event = shop.audit.events()[-1]
        assert (event.kind, event.actor, event.reason.values["count"]) == ("pruned", "boss", 7)
        assert shop.audit.get(kept).status == "ok"
        assert [shop.audit.verify(each) for each in (old, middle, shop.audit.checkpoint())] == [[]] * 3
        seals = str(sql("SELECT * FROM toolcrib_seals"))
        assert not [id for id in pruned if id in seals]

        (waiting,) = shop.approvals.pending()
        shop.approvals.approve(waiting.id, by=BOSS)
        assert shop.resume(waiting.id).status == "ok"
        assert shop.audit.prune(timedelta(0)) == 2
        assert shop.audit.verify(middle) == []


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE toolcrib_calls SET principal = 'bob'",
        "DELETE FROM toolcrib_calls WHERE status = 'ok'",
        "UPDATE toolcrib_seals SET added = '[]' WHERE number = 1",
    ],
)
def test_pruning_hides_no_change(tmp_path, change):
    with open_shop(tmp_path / "a.db") as shop, editor(tmp_path / "a.db") as sql:
        shop.execute("echo")
        shop.approvals.reject(ask(shop, 1), by=BOSS)
        shop.audit.checkpoint()
        sql(change)
        found = shop.audit.verify()
        assert shop.audit.prune(timedelta(0))
        assert found
        assert shop.audit.verify() == found


def size_of(store):
    if "://" not in store:
        return sum(os.path.getsize(store + end) for end in ("", "-wal"))  # noqa: PTH202
    with editor(store) as sql:
        return sql("SELECT pg_total_relation_size('toolcrib_calls') AS size")[0]["size"]


def fill_and_prune(store):
    """The size afterwards, as a share of that before."""
    with open_shop(store) as shop:
        for _ in range(2500):
            shop.execute("echo", {"text": os.urandom(1000).hex()})
        shop.audit.checkpoint()
        full = size_of(store)
        assert shop.audit.prune(timedelta(0)) == 2500
        assert [event.reason.values["count"] for event in shop.audit.events()] == [2500]
        id = shop.execute("echo").id
        assert shop.audit.verify() == []
        assert [record.id for record in shop.audit.query(tool="echo")] == [id]
        return size_of(store) / full


def test_pruning_gives_space_back(store):
    assert fill_and_prune(store) < 0.1


@pytest.mark.parametrize("gives_way", [True, False])
def test_postgres_waits_briefly_for_a_table_in_use(postgres_url, caplog, gives_way):
    with open_shop(postgres_url) as shop, editor(postgres_url) as sql, ThreadPoolExecutor() as pool:
        shop.execute("echo", {"text": os.urandom(200_000).hex()})
        shop.audit.checkpoint()
        full = size_of(postgres_url)
        sql("BEGIN; LOCK toolcrib_calls IN SHARE UPDATE EXCLUSIVE MODE")  # The lock that autovacuum takes.
        pruning = pool.submit(shop.audit.prune, timedelta(0))
        if gives_way:
            eventually(
                lambda: sql("SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND NOT granted")
            )
            sql("COMMIT")
        assert pruning.result() == 1
    assert (size_of(postgres_url) < full / 2) is gives_way
    assert ("keeps its size" in caplog.text) is not gives_way


@pytest.mark.parametrize(("key", "shrinks"), [("INTEGER PRIMARY KEY", True), ("INTEGER", False)])
def test_an_applications_file_shrinks_only_if_its_rows_stay_as_they_are(tmp_path, caplog, key, shrinks):
    with editor(tmp_path / "app.db") as sql:
        sql(f"CREATE TABLE orders (number {key})")
        sql("INSERT INTO orders (rowid, number) VALUES (7, 7), (9, 9)")
        before = sql("SELECT rowid, number FROM orders")
        assert (fill_and_prune(str(tmp_path / "app.db")) < 0.1) is shrinks
        assert sql("SELECT rowid, number FROM orders") == before
    assert ("renumber the rows of orders" in caplog.text) is not shrinks


def test_retention_prunes_by_itself_and_frees_no_quota(store):
    async def lost() -> None:
        await asyncio.sleep(30)

    policy = Policy(quotas=[Quota(tool="echo", at_most=1, window="1 day")])
    with open_shop(store, policy=policy, retention="0.2s") as shop:
        shop.register(lost, timeout_seconds=0.01)
        assert [shop.execute("echo").status, shop.execute("lost").status] == ["ok", "unknown"]
        ask(shop, 1)
        eventually(lambda: shop.audit.count() == {"unknown": 1, "pending": 1})
        assert shop.execute("echo").status == "rate_limited"
        assert shop.audit.verify() == []


def test_retention_is_read_from_the_config(tmp_path):
    (tmp_path / "toolcrib.toml").write_text('retention = "90"', encoding="utf-8")
    with pytest.raises(ToolcribError, match="retention must be a number of"):
        ToolRegistry.from_config(tmp_path / "toolcrib.toml")
