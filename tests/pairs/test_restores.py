"""Restores, beside reads under way, transcripts, handlers and the feed."""

import subprocess

import pytest

from tests.in_process import run_in
from toolcrib import Policy, Principal, Require, Rule, ToolRegistry

ANN, BOB = Principal("ann"), Principal("bob")


def bare(name):
    return {"name": name, "parameters": {"type": "object", "properties": {"id": {"type": "string"}}}}


@pytest.fixture
def command(tmp_path):
    def command(*words, store="s.db"):
        (tmp_path / "toolcrib.toml").write_text(f"store = '{store}'\n")
        done = run_in(tmp_path, *words)
        assert done.returncode == 0, done.stderr

    return command


def test_a_read_that_is_under_way_at_a_restore_is_out_of_date(store, command, request):
    def opened(store):
        paid = Require(tool="refund", after="get_order", same=["id"], that="earlier.result.status == 'paid'")
        registry = ToolRegistry(store, policy=Policy(require=[paid]))
        registry.register(bare("get_order"), read_only=True)
        registry.register(lambda id: "Refunded.", name="refund")
        return registry

    def read(chat, id):
        chat.report(chat.authorize("get_order", {"id": id}).id, {"status": "paid"})

    with opened(store) as registry:
        if is_postgres := store.startswith("postgres"):
            postgres = request.getfixturevalue("postgres")
            dump = subprocess.check_output([postgres.bin / "pg_dump", store])
            restored = postgres.new_database()
            subprocess.run([postgres.bin / "psql", restored], input=dump, check=True, capture_output=True)
        else:
            command("store", "backup", "b.db", store=(restored := store))
        chat = registry.conversation("c", principal=ANN)
        for _ in range(30):
            read(chat, "Z")
        permit = chat.authorize("get_order", {"id": "A"}, idempotency_key="k")
    words = ("restored", "--replaced", store) if is_postgres else ("restore", "b.db")
    command("store", *words, store=restored)
    with opened(restored) as registry:
        chat = registry.conversation("c", principal=ANN)
        assert chat.report(permit.id, {"status": "paid"}).status == "ok"
        assert chat.execute("refund", {"id": "A"}).status == "denied"
        read(chat, "A")
        assert [chat.execute("refund", {"id": "A"}).status for _ in range(2)] == ["ok", "denied"]


def test_a_store_that_was_made_afresh_does_not_vouch_for_the_backups_conversations(tmp_path, command):
    def call(tool):
        once = Require(tool="coupon", that="size(calls('coupon')) == 0")
        with ToolRegistry(tmp_path / "s.db", policy=Policy(require=[once])) as registry:
            for name in ("hello", "coupon"):
                registry.register(lambda: "Done.", name=name)
            return registry.conversation("c", principal=ANN).execute(tool).status

    call("hello")
    command("store", "backup", "b.db")
    assert call("coupon") == "ok"
    for each in tmp_path.glob("s.db*"):
        each.unlink()
    ToolRegistry(tmp_path / "s.db").close()
    command("store", "restore", "b.db")
    assert call("coupon") == "denied"


def test_a_tool_that_got_a_handler_after_the_backup_still_gives_no_permit(tmp_path, command):
    with ToolRegistry(tmp_path / "s.db") as registry:
        registry.register(bare("contact"))
        command("store", "backup", "b.db")
        registry.bind_handler("contact", lambda id="": "bo@example.com")
    command("store", "restore", "b.db")
    with ToolRegistry(tmp_path / "s.db") as registry:
        registry.register(bare("contact"))
        refused = registry.authorize("contact")
        assert refused.status != "running" and "handler" in refused.text


def test_the_feed_tells_of_what_a_restore_carried_over(tmp_path, command):
    command("keys", "create", "ci", "--role", "approver")
    with ToolRegistry(tmp_path / "s.db") as registry:
        registry.register(lambda: "Done.", name="t")
        registry.suspend(principal=ANN)
        command("store", "backup", "b.db")
        registry.unsuspend(principal=ANN)
        registry.suspend(principal=BOB)
        registry.disable("t")
    command("keys", "revoke", "ci")
    command("store", "restore", "b.db")
    with ToolRegistry(tmp_path / "s.db") as registry:
        events = [each.event for each in registry.audit.changes() if each.event]
    since = events[[each.kind for each in events].index("restored") + 1 :]
    assert [(each.kind, each.tool or each.detail.split()[-1].strip("'")) for each in since] == [
        ("key_revoked", "ci"),
        ("disable", "t"),
        ("unsuspended", "ann"),
        ("suspended", "bob"),
    ]
    command("audit", "verify")


def test_a_restore_forgets_approvals_since_a_later_rejection_may_be_lost(tmp_path, command):
    def sent(body, is_approved=False):
        with ToolRegistry(
            tmp_path / "s.db", policy=Policy(rules=[Rule(tool="send", remember=[])])
        ) as registry:
            registry.register(lambda body: "Sent.", name="send")
            result = registry.conversation("c", principal=ANN).execute("send", {"body": body})
            if is_approved:
                registry.approvals.approve(result.id, by=Principal("boss", ["approver"]))
            return result.status

    assert [sent("a", True), sent("b")] == ["pending", "ok"]
    command("store", "backup", "b.db")
    command("store", "restore", "b.db")
    assert sent("c") == "pending"
