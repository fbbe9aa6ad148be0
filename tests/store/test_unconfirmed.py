"""Commits to a real PostgreSQL whose answer never comes."""

import os
import socket
import time

import psycopg
import pytest

from tests.store.chaos import ANN, BOSS
from tests.support import eventually
from toolcrib import Policy, ToolRegistry


@pytest.fixture
def lose_an_answer(monkeypatch):
    """The next commit lands, `meanwhile` happens, and the connection is found dead."""
    execute = psycopg.Connection.execute

    def arm(meanwhile=lambda connection: None):
        def lossy(connection, sql, *parameters):
            cursor = execute(connection, sql, *parameters)
            if sql == "COMMIT":
                monkeypatch.undo()
                meanwhile(connection)
                connection.close()
                raise psycopg.OperationalError("server closed the connection unexpectedly")
            return cursor

        monkeypatch.setattr(psycopg.Connection, "execute", lossy)

    return arm


@pytest.fixture
def strand_a_commit(monkeypatch):
    """The next commit is not sent, and only the client finds the connection dead. Gives the server's line."""
    execute, lines = psycopg.Connection.execute, []

    def cut(connection, sql, *parameters):
        if sql != "COMMIT":
            return execute(connection, sql, *parameters)
        monkeypatch.undo()
        lines.append(socket.socket(fileno=os.dup(connection.fileno())))
        with socket.socket() as nowhere:
            os.dup2(nowhere.fileno(), connection.fileno())
        connection.close()
        raise psycopg.OperationalError("connection timed out")

    yield lambda: monkeypatch.setattr(psycopg.Connection, "execute", cut) or lines
    for line in lines:
        line.close()


@pytest.fixture
def effects():
    return []


@pytest.fixture
def shop(postgres_url, effects):
    with ToolRegistry(postgres_url) as registry:
        registry.register(lambda: effects.append("pay"), name="pay", risk="high")
        registry.register(lambda: effects.append("post"), name="post")
        registry.register(lambda: effects.append("send"), name="send", background=True)
        yield registry


def approved(shop):
    id = shop.execute("pay", principal=ANN).id
    shop.approvals.approve(id, by=BOSS)
    return id


def test_a_queued_call_is_unknown_and_names_its_id(shop, lose_an_answer):
    lose_an_answer()
    result = shop.execute("send")
    assert result.status == "unknown"
    assert eventually(lambda: shop.audit.query(status="ok"))[0].id in result.text


def test_an_approved_call_keeps_its_approval(shop, effects, lose_an_answer, execute):
    id = approved(shop)
    lose_an_answer()
    refused = shop.resume(id)
    assert (refused.status, effects) == ("unavailable", [])
    assert "Do not repeat" in refused.text  # A server may yet run it.
    eventually(lambda: shop.result(id).status == "pending")
    repeated = execute(shop, "pay", {}, principal=ANN)
    assert (repeated.id, repeated.status, effects) == (id, "ok", ["pay"])


def test_a_keyed_call_runs_when_it_is_tried_again(shop, effects, lose_an_answer):
    lose_an_answer()
    assert (shop.execute("post", idempotency_key="k").status, effects) == ("unavailable", [])
    eventually(lambda: shop.execute("post", idempotency_key="k").status == "ok")
    assert effects == ["post"]


def test_a_call_whose_lease_lapsed_meanwhile_is_known_not_to_have_run(shop, effects, lose_an_answer):
    id = approved(shop)
    lose_an_answer(lambda connection: connection.execute("UPDATE toolcrib_tickets SET deadline = 1"))
    assert shop.resume(id).status == "unavailable"
    eventually(lambda: shop.result(id).status == "timeout")
    assert ("did not run" in shop.resume(id).text, effects) == (True, [])


def test_a_call_with_neither_approval_nor_key_cannot_be_run_after_its_refusal(
    postgres_url, effects, lose_an_answer
):
    with ToolRegistry(postgres_url, policy=Policy(threshold="never")) as shop:
        shop.register(lambda: effects.append("pay"), name="pay", risk="high")
        lose_an_answer()
        assert [shop.execute("pay").status, shop.execute("pay").status] == ["unavailable", "ok"]
        eventually(lambda: not shop.audit.query(status="running"))
        first = shop.audit.query()[-1]
        assert (shop.resume(first.id).status, effects) == ("timeout", ["pay"])


def test_a_claim_whose_commit_lands_late_is_given_back(shop, effects, strand_a_commit):
    lines = strand_a_commit()
    assert shop.execute("post", idempotency_key="k").status == "unavailable"
    time.sleep(0.6)  # The registry looks for the claim meanwhile.
    lines[0].sendall(b"Q\0\0\0\x0bCOMMIT\0")
    eventually(lambda: shop.audit.query(status="pending"))
    assert (shop.execute("post", idempotency_key="k").status, effects) == ("ok", ["post"])


def test_a_transaction_that_its_client_has_lost_does_not_keep_the_call_locked(shop, effects, strand_a_commit):
    id = approved(shop)
    strand_a_commit()
    assert shop.resume(id).status == "unavailable"
    assert (shop.resume(id).status, effects) == ("ok", ["pay"])
