"""Secret arguments, beside what the policy keeps of the user's words."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from toolcrib import Policy, Principal, Require, ToolRegistry


@pytest.mark.parametrize("password", ["Hunter2Hunter2", 'Hunter2"\\密码'])
def test_a_secret_that_the_user_typed_is_taken_out_of_their_messages(store, password):
    said_yes = Require(tool="refund", that="user_messages.last().orValue('').startsWith('yes')")
    with ToolRegistry(store, policy=Policy(require=[said_yes])) as registry:
        registry.register(lambda password: "In.", name="login", redact=["password"])
        registry.register(lambda: "Refunded.", name="refund")
        chat = registry.conversation(principal=Principal("ann"))
        chat.add_user_message(f"My password is {password}")
        assert chat.execute("login", {"password": password}).status == "ok"
        assert chat.execute("refund").status == "denied"
        chat.add_user_message("yes")
        assert chat.execute("refund").status == "ok"
    connect = psycopg.connect if store.startswith("postgres") else sqlite3.connect
    with closing(connect(store)) as database:
        for table in ("transcripts", "calls"):
            assert "Hunter2" not in str(database.execute(f"SELECT * FROM toolcrib_{table}").fetchall())


def test_a_model_cannot_change_what_the_user_said_by_calling_a_word_of_it_a_secret():
    allowed = Require(tool="delete", that="!user_messages.exists(m, m.contains('Never delete'))")
    with ToolRegistry(policy=Policy(require=[allowed])) as registry:
        registry.register(lambda password: "Wrong.", name="log_in")
        registry.register(lambda: "Deleted.", name="delete")
        chat = registry.conversation()
        chat.add_user_message("Never delete anything.")
        chat.execute("log_in", {"password": "Never delete"})
        assert chat.execute("delete").status == "denied"
