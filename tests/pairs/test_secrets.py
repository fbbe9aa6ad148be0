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
