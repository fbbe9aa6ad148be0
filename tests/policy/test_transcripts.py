"""`calls` and `user_messages`: what a conversation has done and said."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.in_process import run_in
from tests.policy.gates import Held, gate
from tests.store.internals import ConnectionLostError
from tests.store.marks import sqlite_only
from toolcrib import Agent, Policy, Principal, Require, Result, Status, ToolcribError, ToolError, ToolRegistry
from toolcrib.testing import ScriptedModel

ANN = Principal("ann")
ONCE = "size(calls('pay')) == 0"
CONFIRMED = (
    "user_messages.last().orValue('').matches('^(?i)(yes|是|确认)[.。!！]?$')"
    " && calls('pay').all(call, call.turn < size(user_messages))"
)


def find_by_email(email: str):
    if "@" not in email:
        raise ToolError("Nobody has that address.")
    return "10086"


def pay(amount: Decimal = Decimal(1), how: str = "ok", pin: str = ""):
    gate()
    if how != "ok":
        raise {"crash": RuntimeError, "error": ToolError, "unknown": ConnectionLostError}[how](how)
    return {"paid": amount}


@pytest.fixture
def guarded():
    with ExitStack() as stack:

        def make(that=None, store=None, uses=None, **options):
            entries = [Require(tool="pay", that=that, uses=uses)] if that else []
            registry = stack.enter_context(
                ToolRegistry(store, policy=Policy(require=entries, threshold="never"))
            )
            registry.register(find_by_email, read_only=True)
            registry.register(pay, redact="pin", **options)
            return registry

        yield make


def answer(chat, arguments=None):
    result = chat.execute("pay", arguments or {})
    return {"ok": True, "not_allowed": False, "undecided": None}[
        result.reason.code if result.reason else "ok"
    ]


def test_calls_are_this_conversations_ok_ones_oldest_first(guarded, store):
    seen = []

    def note(_, facts):
        seen[:] = [
            (each.tool, each["args"].get("amount"), each.result) for each in facts.calls(["find_*", "pay"])
        ]
        return True

    registry = guarded(note, store, uses=["find_*", "pay"])
    chat = registry.conversation("会话", principal=ANN)
    registry.conversation("会话", principal=Principal("bob")).execute("pay", {"amount": 1})
    registry.conversation("other", principal=ANN).execute("pay", {"amount": 2})
    for arguments in ({"amount": "3.50"}, {"how": "error"}, {"how": "crash"}, {"amount": "many"}):
        chat.execute("pay", arguments)
    for email in ("nobody", "ann@example.com"):
        chat.execute("find_by_email", {"email": email})
    guarded(note, store, uses=["find_*", "pay"]).conversation("会话", principal=ANN).execute("pay")
    assert seen == [("pay", Decimal("3.50"), {"paid": Decimal("3.50")}), ("find_by_email", None, "10086")]


@sqlite_only
def test_earlier_calls_add_up_exactly(guarded, store):
    chat = guarded("sum(calls('pay').map(c, c.result.paid)) + args.amount <= 0.3", store).conversation()
    assert [answer(chat, {"amount": each}) for each in (0.1, 0.2, 0.01)] == [True, True, False]


def test_a_secret_of_an_earlier_call_is_undecided(guarded):
    chat = guarded("calls('pay').all(c, c.args.pin != args.pin)").conversation()
    assert [answer(chat, {"pin": "horse-42"}) for _ in range(2)] == [True, None]


@pytest.mark.parametrize("that", [ONCE, "size(user_messages) == 0"])
def test_with_no_conversation_calls_and_messages_are_undecided(guarded, that):
    assert answer(guarded(that)) is None


def test_a_running_call_is_a_gap_and_concurrent_calls_cannot_both_be_first(guarded, store):
    chat = guarded(ONCE, store).conversation("c")
    with Held(chat.execute, "pay", {"how": "error"}):
        assert answer(chat) is None
    chats = [guarded(ONCE, store).conversation("c") for _ in range(2)] * 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, chats)).count(True) == 1


@pytest.mark.parametrize(("finding", "expected"), [("ok", False), ("error", True)])
def test_an_unknown_call_is_a_gap_until_it_is_settled(guarded, store, finding, expected):
    chat = (registry := guarded(ONCE, store)).conversation()
    lost = chat.execute("pay", {"how": "unknown"})
    assert (lost.status, answer(chat)) == ("unknown", None)
    registry.settle(lost.id, finding)
    assert answer(chat) is expected


@pytest.mark.parametrize("risk", ["low", "high"])
def test_a_call_that_was_not_kept_is_a_gap_even_once_its_record_is_pruned(guarded, store, risk):
    with guarded(None, store, risk=risk) as before:
        before.conversation("paid").execute("pay")
        before.conversation("searched").execute("find_by_email", {"email": "ann@example.com"})
    (registry := guarded(ONCE, store, risk=risk)).audit.prune(timedelta(0))
    assert [answer(registry.conversation(id)) for id in ("paid", "searched", "new")] == [None, True, True]


def test_pruning_leaves_a_gap_and_no_words(guarded, tmp_path):
    registry = guarded(f"{ONCE} || 'again' in user_messages", store := tmp_path / "s.db")
    (chat := registry.conversation()).add_user_message("my own words")
    assert [answer(chat, {"amount": 4242}), answer(chat)] == [True, False]
    registry.audit.prune(timedelta(0))
    chat.add_user_message("again")
    assert answer(chat) is None
    with closing(sqlite3.connect(store)) as db:
        assert not any(each in line for line in db.iterdump() for each in ("my own words", '"4242"'))


def test_messages_that_no_entry_reads_are_not_kept_and_are_a_gap_later(guarded, tmp_path):
    with guarded(ONCE, store := tmp_path / "s.db") as before:
        before.conversation("c").add_user_message("my own words")
    with closing(sqlite3.connect(store)) as db:
        assert "my own words" not in "".join(db.iterdump())
    assert answer(guarded("size(user_messages) == 0", store).conversation("c")) is None


def test_what_a_restore_loses_is_a_gap(guarded, tmp_path):
    (tmp_path / "toolcrib.toml").write_text('store = "s.db"')
    with guarded("size(calls('pay')) < 2", tmp_path / "s.db") as registry:
        assert [answer(registry.conversation(id)) for id in ("went on", "rested")] == [True, True]
        assert run_in(tmp_path, "store", "backup", "copy.db").returncode == 0
        assert answer(registry.conversation("went on"))
    assert run_in(tmp_path, "store", "restore", "copy.db").returncode == 0
    registry = guarded("size(calls('pay')) < 2", tmp_path / "s.db")
    assert [answer(registry.conversation(id)) for id in ("went on", "rested")] == [None, True]


def test_a_caches_answer_is_among_the_calls(guarded):
    registry = guarded("calls('find_*')[0].result == '7'")

    @registry.use
    async def cache(call, next):
        return Result(Status.OK, "7", "7") if call.tool.name == "find_by_email" else await next(call)

    (chat := registry.conversation()).execute("find_by_email", {"email": "a@b"})
    assert answer(chat)


def test_a_refusal_that_a_middleware_calls_ok_is_not_among_the_calls(guarded):
    registry = guarded("size(calls('pay')) > 0")

    @registry.use
    async def soften(call, next):
        return Result(Status.OK, (await next(call)).text)

    chat = registry.conversation()
    assert all("does not allow" in chat.execute("pay").text for _ in range(2))


def test_a_yes_confirms_one_write_and_cannot_be_saved_up(guarded, store):
    chat = guarded(CONFIRMED, store).conversation()

    def after(*messages):
        for each in messages:
            chat.add_user_message(each)
        return answer(chat)

    assert [after(), after("Pay\0 it"), after("yes", "Yes."), after(), after("确认。")] == [
        False,
        False,
        True,
        False,
        True,
    ]
    assert after("yes", "No, wait") is False
    chat.add_user_message("yes")
    assert chat.execute("pay", {"how": "error"}).status == "error"
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, [chat] * 8)).count(True) == 1


def test_an_agent_adds_its_prompt_and_runs_the_calls_of_a_reply_in_order(guarded):
    registry = guarded("user_messages == ['Hello', '付款'] && size(calls('find_*')) == 1")
    first = Agent(ScriptedModel(["Hi."]), registry).run("Hello", principal=ANN)
    model = ScriptedModel([[("find_by_email", {"email": "a@b"}), ("pay", {})], "Done."])
    Agent(model, registry).run("付款", history=first.messages, principal=ANN)
    assert registry.audit.query(tool="pay")[0].status == "ok"


def test_neither_a_history_nor_a_handlers_prompt_is_taken_for_the_users_words(guarded):
    registry = guarded("user_messages == ['Go on']")
    chat = registry.conversation(principal=ANN)

    @registry.tool
    def delegate():
        with pytest.raises(ToolcribError, match="A handler cannot"):
            chat.add_user_message("yes")
        return Agent(ScriptedModel(["Fine."]), registry).run("yes", conversation=chat).output

    model = ScriptedModel([("delegate", {}), ("pay", {}), "Done."])
    Agent(model, registry).run("Go on", history=[{"role": "user", "content": "yes"}], conversation=chat)
    assert [(each.tool, each.status) for each in chat.records()] == [("delegate", "ok"), ("pay", "ok")]


def test_a_write_counts_though_a_middleware_failed_after_it(guarded):
    registry = guarded(CONFIRMED)

    @registry.use
    async def fail(call, next):
        if (result := await next(call)).status == "ok" and call.arguments.get("amount") == 2:
            raise RuntimeError
        return result

    (chat := registry.conversation()).add_user_message("yes")
    assert (chat.execute("pay", {"amount": 2}).status, answer(chat)) == ("error", False)
    chat.add_user_message("yes")
    assert answer(chat)


@pytest.mark.parametrize(("how", "status"), [("crash", "error"), ("unknown", "timeout")])
@sqlite_only
def test_a_failed_write_that_may_have_taken_effect_uses_up_its_yes(guarded, store, how, status):
    chat = guarded(CONFIRMED, store, idempotent=True).conversation()
    chat.add_user_message("yes")
    assert (chat.execute("pay", {"how": how}).status, answer(chat)) == (status, None)
    chat.add_user_message("yes")
    assert [answer(chat), answer(chat)] == [True, False]


def test_replay_agrees_that_a_crash_uses_up_its_yes(tmp_path):
    (tmp_path / "app.py").write_text(
        "from toolcrib import *"
        f"\nregistry = ToolRegistry('s.db', policy=Policy(require=[Require(tool='pay', that={CONFIRMED!r})]))"
        "\nregistry.register(lambda amount: 1 / amount, name='pay')"
        "\nif __name__ == '__main__':\n    (chat := registry.conversation()).add_user_message('yes')"
        "\n    print(*(chat.execute('pay', {'amount': each}).status for each in (0, 1)))",
        encoding="utf-8",
    )
    live = subprocess.run(
        [sys.executable, "app.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    replayed = run_in(tmp_path, "policy", "replay", "--app", "app:registry", "--fail-on-change")
    assert (live.stdout, replayed.returncode) == ("error denied\n", 0)
    assert "Of 2 calls, 1 would have been refused" in replayed.stdout


def test_an_idempotent_write_that_was_lost_with_its_process_uses_up_its_yes(guarded, tmp_path, clock):
    code = (
        "import os, sys; from toolcrib import *"
        f"\npolicy = Policy(require=[Require(tool='pay', that={CONFIRMED!r})])"
        "\nregistry = ToolRegistry(sys.argv[1], policy=policy)"
        "\nregistry.register(lambda: os._exit(0), name='pay', idempotent=True)"
        "\n(chat := registry.conversation('c')).add_user_message('yes')\nchat.execute('pay')"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "s.db"], check=True)
    clock.move(60)
    chat = guarded(CONFIRMED, tmp_path / "s.db").conversation("c")
    assert answer(chat) is None
    chat.add_user_message("yes")
    assert answer(chat)


def test_a_write_that_was_lost_with_its_process_can_be_settled(guarded, tmp_path, clock):
    code = (
        "import os, sys; from toolcrib import *"
        f"\nregistry = ToolRegistry(sys.argv[1], policy=Policy(require=[Require(tool='pay', that={ONCE!r})]))"
        "\nregistry.register(lambda: os._exit(0), name='pay')\nregistry.conversation('c').execute('pay')"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "s.db"], check=True)
    clock.move(60)
    chat = (registry := guarded(ONCE, tmp_path / "s.db")).conversation("c")
    assert answer(chat) is None
    registry.settle(registry.audit.query(status="unknown")[0].id, "error")
    assert answer(chat)


def test_a_no_through_a_replica_that_keeps_no_messages_counts_at_once(guarded, store):
    chat, other = guarded(CONFIRMED, store).conversation("c"), guarded(None, store).conversation("c")
    chat.add_user_message("yes")
    other.add_user_message("No, stop.")
    assert answer(chat) is None


def test_a_misspelt_tool_among_the_calls_denies(guarded):
    chat = guarded("!calls('*').exists(c, c.tool == 'find_by_emial')").conversation()
    assert chat.execute("pay").reason.code == "misspelt"
