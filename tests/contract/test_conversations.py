"""Conversations and tenants, alike on the local registry and through `connect`."""

import asyncio

import pytest

from toolcrib import Agent, Context, Principal, ToolcribError
from toolcrib.testing import ScriptedModel

ANN = Principal("ann", tenant="甲公司")
NAMESAKES = [Principal("ann", tenant="other"), Principal("ann")]


@pytest.fixture(autouse=True)
def tools(registry):
    @registry.tool
    def where(context: Context) -> list:
        """Say where this call belongs."""
        return [context.conversation_id, context.principal.tenant]

    @registry.tool(risk="high")
    def refund(context: Context) -> list:
        """Refund an order."""
        return where(context)


@pytest.mark.parametrize("id", ["ticket-81", "工单 81/退款", "100%25 ?#\r\nx: y ", "长" * 200])
def test_every_way_of_calling_keeps_the_id_and_the_tenant(backend, id):
    chat = backend.conversation(id, principal=ANN)
    results = [chat.execute("where"), asyncio.run(chat.aexecute("where")), chat.tools().execute("where")]
    with chat:
        results.append(backend.execute("where", principal=ANN))
    assert [result.value for result in results] == [[id, "甲公司"]] * 4
    assert backend.execute("where", principal=ANN).value == [None, "甲公司"]
    assert [record.id for record in chat.records()] == [result.id for result in results]


def test_records_hold_refusals_and_are_those_of_the_log(backend, registry):
    chat = backend.conversation(principal=ANN)
    chat.execute("where", {"no": 1})
    chat.tools().execute("made_up")
    chat.execute("refund")
    logged = registry.audit.query(conversation=chat.id)[::-1]
    assert [record.status for record in logged] == ["invalid", "not_found", "pending"]
    for got, record in zip(chat.records(), logged, strict=True):
        for name in ("id", "created_at", "status", "arguments", "reason", "repairs", "tenant", "policy"):
            assert getattr(got, name) == getattr(record, name)


@pytest.mark.parametrize("other", NAMESAKES)
def test_a_namesake_shares_no_conversation_call_or_key(backend, other):
    mine, theirs = (backend.conversation("same", principal=each) for each in (ANN, other))
    done, waiting = mine.execute("where", idempotency_key="k"), mine.execute("refund")
    assert theirs.records() == []
    for follow in (theirs.result, theirs.resume, theirs.cancel):
        assert follow(waiting.id).status == "not_found"
    assert theirs.execute("where", idempotency_key="k").id != done.id
    assert theirs.execute("refund").id != waiting.id


def test_a_waiting_call_stays_in_the_conversation_that_made_it(backend, registry):
    first, second = (backend.conversation(id, principal=ANN) for id in ("一", "二"))
    id = first.execute("refund").id
    assert second.execute("refund").id == id
    approval = registry.approvals.approve(id, by=Principal("boss", ["approver"], tenant="甲公司"))
    assert (approval.conversation, approval.tenant) == ("一", "甲公司")
    assert second.wait(id, 10).value == ["一", "甲公司"]


def test_an_approval_names_the_run(backend, registry):
    run = Agent(ScriptedModel([("refund", {})]), backend).run("退款", principal=ANN)
    assert registry.approvals.get(run.pending[0].id).run_id == run.id


@pytest.mark.parametrize("id", ["", "x" * 201, "a\0", 7])
def test_an_unusable_conversation_id_is_refused(backend, id):
    with pytest.raises(ToolcribError, match="1 to 200 characters"):
        backend.conversation(id)
