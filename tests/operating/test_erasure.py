"""`audit.erase`: a person's words leave every table, and no guard gets weaker."""

import asyncio
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.in_process import command
from tests.store.by_hand import editor, tables_of
from tests.store.marks import sqlite_only
from tests.support import eventually
from toolcrib import (
    Agent,
    Context,
    Limits,
    Media,
    Policy,
    Principal,
    Quota,
    Require,
    Rule,
    Selection,
    ToolcribError,
    ToolRegistry,
)
from toolcrib.testing import ScriptedModel

MARKER, KEY = "zebrafink", "a key for the tests, 第一把"
ANN = Principal("安", attributes={"email": MARKER}, tenant="acme")
BOB, NAMESAKE = Principal("bob", tenant="acme"), Principal("安", tenant="globex")
BOSS = Principal("boss", ["approver"])
POLICY = Policy(
    require=[
        Require(tool="ship", after="look", same="text", that="earlier.result != ''"),
        Require(
            tool="close", that="calls('look').all(c, c.result != 'open') && user_messages.all(m, m != 'no')"
        ),
        Require(tool="check", that="lookup('look', {'text': args.text}) == ''"),
    ],
    quotas=[Quota(tool="pay", per="caller", sum="amount", at_most=10)],
    rules=[Rule(tool="send", seen="untrusted", when="!trusted(args.text)", remember="text")],
)


class Reply(BaseModel):
    text: str


def open_shop(store, **settings):
    def crash(text: str):
        raise RuntimeError(text)

    async def ask(text: str, context: Context):
        return (await context.ask(text, Reply)).text

    def relay(text: str):
        return shop.execute("send", {"text": text}, principal=Principal("service")).text

    shop = ToolRegistry(store, **{"policy": POLICY, "audit_key": KEY} | settings)
    shop.register(lambda text: text, name="look", read_only=True, trusted_fields=["*"])
    shop.register(lambda text: text * 5000, name="read", labels="untrusted")
    for name in ("ship", "close", "check", "send"):
        shop.register(lambda text="": text, name=name)
    shop.register(lambda amount, text="", fee=0: text, name="pay")
    shop.register(
        lambda text: [text, Media(b"x", "a/b", text)],
        name="refund",
        risk="high",
        editable=["text"],
        approval_note=str,
    )
    shop.register(lambda text: text, name="later", background=True)
    shop.register_all([crash, ask, relay])
    return shop


def live(shop, who, word):
    """Leaves the word in every place that can hold one."""
    chat = shop.conversation("c1", principal=who)
    chat.add_user_message(f"My name is {word}, 你好.")
    for name in ("look", "read", "ship", "check", "crash", "later", "relay"):
        chat.execute(name, {"text": f"about {word}"})
    chat.execute("send", {"text": f"{word}@example.net"})
    chat.execute("look", {word: word})
    chat.execute("look", f"{{'text': '{word}',}}")
    chat.execute(word, {})
    shop.execute("pay", {"amount": 8, "text": word}, principal=who, idempotency_key=word)
    done, rejected, ready, _ = (chat.execute("refund", {"text": f"{word} {n}"}).id for n in range(4))
    shop.approvals.approve(done, by=BOSS, arguments={"text": f"{word}!"}, reason=f"for {word}")
    assert shop.resume(done).status == "ok"
    shop.approvals.reject(rejected, by=BOSS, reason=f"not {word}")
    shop.approvals.approve(ready, by=BOSS)
    assert shop.answer(chat.execute("ask", {"text": word}).id, {"text": word}).text == word
    assert chat.execute("ask", {"text": word}).question
    model = ScriptedModel([("refund", {"text": word}), "Done."])
    assert Agent(model, shop).run(f"I am {word}", principal=who).status == "paused"
    assert shop.select(f"find {word}", principal=who).execute("look", {"text": "x"}).status == "ok"


def tables_with(store, word):
    with editor(store) as sql:
        return {name for name in tables_of(store) if word in str(sql(f"SELECT * FROM {name}"))}


def in_file(store, word):
    count = 0
    for end in () if "://" in store else ("-wal", ""):
        with suppress(FileNotFoundError):  # The log goes with the last connection.
            count += Path(store + end).read_bytes().count(word.encode())
    return count


def test_a_marker_is_nowhere_afterwards_and_the_log_verifies(store):
    with open_shop(store, selection=Selection(learn=True)) as shop:
        for who, word in ((ANN, MARKER), (BOB, "bobword"), (NAMESAKE, "otherword")):
            live(shop, who, word)
        checkpoint = shop.audit.checkpoint()
        names = ("calls", "tickets", "events", "history", "transcripts", "trusted", "runs", "lessons")
        places = {f"toolcrib_{name}" for name in names}
        eventually(lambda: tables_with(store, MARKER) == places)
        others = shop.audit.query(principal=BOB)

        count = shop.audit.erase("安", tenant="acme", by=BOSS)

        assert (tables_with(store, MARKER), in_file(store, MARKER)) == (set(), 0)
        assert tables_with(store, "bobword") == tables_with(store, "otherword") == places
        assert shop.audit.query(principal=BOB) == others
        own = shop.audit.query(principal=ANN)
        assert count == len(own) + 1 and all(each.erased and each.arguments == {} for each in own)
        assert not [
            each for each in shop.approvals.pending() if each.principal.id == "安" and each.tenant == "acme"
        ]
        [event] = [each for each in shop.audit.events(call_id="") if each.kind == "erased"]
        assert (event.actor, event.detail) == ("boss", "the caller 安 of the tenant acme")
        assert shop.audit.verify(checkpoint) == []
    assert (tables_with(store, MARKER), in_file(store, MARKER)) == (set(), 0)


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_no_copy_is_left_in_the_unused_parts_of_a_files_pages(tmp_path, key):
    store, dice = str(tmp_path / "toolcrib.db"), random.Random(3)
    with open_shop(store) as shop:
        with closing(sqlite3.connect(store)) as own, own:
            own.executescript(
                f"CREATE TABLE notes (text {key}); INSERT INTO notes (rowid, text) VALUES (7, 'mine')"
            )
        asked = []
        for n in range(400):
            who, word = dice.choice([(ANN, MARKER), (BOB, "bobword")])
            asked.append(
                shop.execute("refund", {"text": f"{n} {word * dice.randrange(1, 40)}"}, principal=who).id
            )
        for id in dice.sample(asked, 200):
            shop.approvals.approve(id, by=BOSS)
            shop.resume(id)
        shop.audit.erase(ANN)
        assert in_file(store, MARKER) == 0 and shop.audit.verify() == []
        assert len(shop.audit.query(principal=BOB, limit=400)) > 150
    with editor(store) as sql:
        assert sql("SELECT rowid FROM notes") == [{"rowid": 7}]


def test_erasure_frees_no_quota_drops_no_label_and_repeats_no_call(store):
    with open_shop(store) as shop:
        chat = shop.conversation("c1", principal=ANN)
        chat.add_user_message("Write to eve.")
        for name in ("look", "read"):
            chat.execute(name, {"text": "open"})
        paid = shop.execute("pay", {"amount": 8}, principal=ANN, idempotency_key="k")
        assert [
            chat.execute(name, {"text": text}).status for name, text in [("send", "eve"), ("close", "")]
        ] == ["ok", "denied"]
        shop.audit.erase(ANN)

        assert shop.execute("pay", {"amount": 3}, principal=ANN).status == "rate_limited"
        again = shop.execute("pay", {"amount": 8}, principal=ANN, idempotency_key="k")
        assert (again.id, again.status, again.value) == (paid.id, "ok", None) and "erased" in again.text
        assert chat.execute("send", {"text": "eve"}).status == "pending"
        assert [chat.execute(name, {"text": "open"}).status for name in ("ship", "close")] == ["denied"] * 2
        chat.execute("look", {"text": "open"})
        assert chat.execute("ship", {"text": "open"}).status == "ok"


@pytest.mark.parametrize("edited", [{"per": "args.text", "sum": "amount"}, {"per": "caller", "sum": "fee"}])
@sqlite_only
def test_erased_spending_still_counts_after_the_quota_is_edited(store, edited):
    with open_shop(store) as shop:
        shop.execute("pay", {"amount": 8, "text": "A7", "fee": 8}, principal=ANN)
        shop.audit.erase(ANN)
    with open_shop(store, policy=Policy(quotas=[Quota(tool="pay", at_most=10, **edited)])) as shop:
        assert (
            shop.execute("pay", {"amount": 3, "text": "A7", "fee": 3}, principal=ANN).status == "rate_limited"
        )


@pytest.mark.parametrize(
    "options", [{}, {"risk": "medium"}, {"background": True}, {"timeout_seconds": 0.05}], ids=str
)
def test_a_call_that_is_running_elsewhere_is_erased_as_it_ends(store, options):
    def slow(text: str, context: Context):
        begun.set()
        release.wait(30)
        return text

    begun, release = threading.Event(), threading.Event()
    policy = Policy(threshold="high", require=[Require(tool="close", that="size(calls('slow')) >= 0")])
    with open_shop(store, policy=policy) as shop, open_shop(store) as operator, ThreadPoolExecutor() as pool:
        shop.register(slow, **options)
        call = pool.submit(shop.conversation("c1", principal=ANN).execute, "slow", {"text": MARKER})
        assert begun.wait(15)
        operator.audit.erase(ANN)
        release.set()
        id = call.result().id
        eventually(lambda: (record := shop.audit.get(id)).status == "ok" and record.erased)
    assert tables_with(store, MARKER) == set()
    eventually(lambda: not in_file(store, MARKER))  # A handler that timed out tidies up on its own thread.
    with open_shop(store) as shop:
        assert shop.audit.verify() == []


def test_a_call_that_ends_after_its_registry_has_closed_is_erased(store):
    begun, release = threading.Event(), threading.Event()
    with open_shop(store) as operator, ThreadPoolExecutor() as pool:
        with open_shop(store) as shop:
            shop.register(lambda text: (begun.set(), release.wait(30), text), name="slow")
            call = pool.submit(shop.execute, "slow", {"text": MARKER}, principal=ANN)
            assert begun.wait(15)
            operator.audit.erase(ANN)
        release.set()
        id = call.result().id
        eventually(lambda: [each.id for each in operator.audit.query() if each.erased] == [id])
    assert tables_with(store, MARKER) == set()


@sqlite_only
def test_a_running_call_leaves_no_question_and_a_run_no_prompt(store):
    async def ask_later(text: str, context: Context):
        await asyncio.to_thread(shop.audit.erase, ANN)
        return await context.ask(text, Reply)

    with open_shop(store, policy=Policy(threshold="high")) as shop:
        shop.register(ask_later, risk="medium")
        shop.register(lambda: shop.audit.erase(ANN), name="forget")
        asked = shop.execute("ask_later", {"text": MARKER}, principal=ANN)
        assert (asked.status, tables_with(store, MARKER)) == ("error", set())
        model = ScriptedModel([("forget", {}), ("refund", {"text": "new"})])
        with pytest.raises(ToolcribError, match="erased meanwhile"):
            Agent(model, shop).run(MARKER, principal=Principal(ANN.id, tenant=ANN.tenant))
    assert (tables_with(store, MARKER), in_file(store, MARKER)) == (set(), 0)


@sqlite_only
def test_erasure_finds_someone_who_only_spoke_and_calls_from_a_clock_that_is_ahead(store, clock):
    with open_shop(store) as shop:
        shop.conversation("c1", principal=ANN).add_user_message(MARKER)
        clock.move(5)
        shop.execute("pay", {"amount": 1, "text": MARKER}, principal=BOB)
        clock.move(-5)
        for who in (ANN, BOB):
            shop.audit.erase(who.id, by=Principal("mei", tenant="acme"))
        assert tables_with(store, MARKER) == set()


def test_a_tenant_cannot_have_a_large_file_written_anew(tmp_path, monkeypatch):
    monkeypatch.setattr("toolcrib.store.erasing._MOST_WIPED_BYTES", 1000)
    with open_shop(store := str(tmp_path / "toolcrib.db")) as shop:
        shop.execute("pay", {"amount": 1, "text": MARKER}, principal=ANN)
        with pytest.raises(ToolcribError, match="who has no tenant"):
            shop.audit.erase(ANN, by=Principal("mei", tenant="acme"))
        assert tables_with(store, MARKER) == set() and shop.audit.erase(ANN) == 0


def test_a_slow_rewriting_takes_no_running_call_for_lost(tmp_path, monkeypatch, clock):
    def slowly(*_):
        clock.move(60)
        return operator.audit.get(id).status == "running"

    release, store = threading.Event(), tmp_path / "toolcrib.db"
    monkeypatch.setattr("toolcrib.store.db.sqlite.SQLite.wipe", slowly)
    with open_shop(store) as shop, open_shop(store) as operator:
        shop.register(lambda: release.wait(30), name="slow", background=True)
        id = shop.execute("slow", principal=BOB).id
        eventually(lambda: "started" in [each.kind for each in shop.audit.events(call_id=id)])
        operator.audit.erase(ANN)
        release.set()
        assert shop.wait(id, 15).status == "ok"


def test_later_calls_are_kept_and_the_feed_tells_what_was_erased(registry):
    registry.register(lambda text: text, name="echo")
    first = registry.execute("echo", {"text": MARKER}, principal=ANN).id
    cursor = registry.audit.changes().cursor
    assert (registry.audit.erase(ANN), registry.audit.erase(ANN)) == (1, 0)
    later = registry.execute("echo", {"text": "new"}, principal=ANN).id
    records = [each.record for each in registry.audit.changes(cursor) if each.record]
    assert [(each.id, each.arguments) for each in records] == [(first, {}), (later, {"text": "new"})]


def test_naming_nobody_or_someone_of_another_tenant_is_an_error(configured, tmp_path):
    (registry := configured).execute("anything", principal=ANN)
    command(tmp_path, "keys", "create", "bot", "--tenant", "acme")
    for nobody in ("", None):
        with pytest.raises(ToolcribError, match="id must be text"):
            registry.audit.erase(nobody)
    for id, tenant in (("安", None), ("安", "globex"), ("key:bot", None)):
        with pytest.raises(ToolcribError, match="only in another tenant, 'acme'"):
            registry.audit.erase(id, tenant=tenant)
    outsider = Principal("mei", ["admin"], tenant="globex")
    with pytest.raises(ToolcribError, match="reaches beyond"):
        registry.audit.erase(ANN, by=outsider)
    for id in ("安", "never seen"):
        with pytest.raises(ToolcribError, match="'globex' has no caller"):
            registry.audit.erase(id, by=outsider)
    assert not registry.audit.query()[0].erased


def test_erasure_does_not_make_a_change_by_hand_look_honest(store):
    with open_shop(store) as shop:
        id = shop.execute("pay", {"amount": 1}, principal=ANN).id
        with editor(store) as sql:
            sql("UPDATE toolcrib_calls SET status = 'denied'")
        shop.audit.erase(ANN)
        assert shop.audit.verify() == [f"The record of call {id}: changed."]


def test_a_reader_that_keeps_the_old_pages_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("toolcrib.store.db.sqlite.BUSY_SECONDS", 0.2)
    store = str(tmp_path / "toolcrib.db")
    with open_shop(store) as shop, closing(sqlite3.connect(store, isolation_level=None)) as reader:
        shop.execute("pay", {"amount": 1, "text": MARKER}, principal=ANN)
        reader.executescript("BEGIN; SELECT count(*) FROM toolcrib_calls")
        with pytest.raises(ToolcribError, match="Erase again"):
            shop.audit.erase(ANN)
        reader.execute("ROLLBACK")
        shop.audit.erase(ANN)
        assert in_file(store, MARKER) == 0


def test_a_restore_erases_again_and_keeps_suspensions(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIT_KEY", KEY)
    store, copy = str(tmp_path / "live" / "toolcrib.db"), tmp_path / "copy.db"
    with open_shop(store, limits=Limits(background_workers=0)) as shop:
        live(shop, ANN, MARKER)
        shop.suspend(tenant="globex")
        command(tmp_path, "store", "backup", copy, "--store", store)
        shop.audit.erase(ANN)
        shop.unsuspend(tenant="globex")
        shop.suspend(principal=BOB)
    command(tmp_path, "store", "restore", copy, "--store", store, "--key-env", "AUDIT_KEY")
    with open_shop(store) as shop:
        assert (tables_with(store, MARKER), in_file(store, MARKER)) == (set(), 0)
        assert [shop.execute("send", principal=who).status for who in (BOB, NAMESAKE)] == ["denied", "ok"]
        assert shop.audit.verify() == []
