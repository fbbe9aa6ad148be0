"""Once a conversation has read untrusted text, it cannot shed the label."""

import asyncio
from datetime import timedelta

import pytest

from tests.store.internals import database_of
from toolcrib import Context, Limits, Principal, Require, Rule

ANN, BOSS = Principal("ann"), Principal("boss", ["approver"])
ASK = {"rules": [Rule(label="outbound", seen="untrusted")]}
DENY = {"require": [Require(label="outbound", seen="untrusted", that=False)]}


def is_labelled(chat):
    return chat.execute("send").status != "ok"


def test_a_person_is_asked_once_untrusted_text_was_read(guarded, store):
    chat = guarded(store, **ASK).conversation("c", principal=ANN)
    assert not is_labelled(chat)
    chat.execute("fetch")
    registry = guarded(store, **ASK)
    for other in (("d", ANN), ("c", BOSS), ("c", Principal("ann", tenant="acme"))):
        assert not is_labelled(registry.conversation(other[0], principal=other[1]))
    waiting = registry.conversation("c", principal=ANN).execute("send")
    assert waiting.status == "pending"
    assert registry.conversation("d", principal=ANN).execute("send").id == waiting.id


def test_no_conversation_counts_in_all_of_them_for_a_time_and_the_reverse(guarded, clock):
    registry = guarded(**DENY, memory_seconds=600)
    registry.execute("fetch", principal=ANN)
    kept = registry.conversation(principal=BOSS)
    kept.execute("fetch")
    assert is_labelled(registry.conversation(principal=ANN))
    assert registry.execute("send", principal=BOSS).status == "denied"
    clock.move(600)
    assert not is_labelled(registry.conversation(principal=ANN))
    assert registry.execute("send", principal=BOSS).status == "ok" and is_labelled(kept)


@pytest.mark.parametrize(
    "read",
    [
        lambda chat, id: chat.execute("get_call_result", {"id": id}),
        lambda chat, id: chat.execute("fetch", idempotency_key="k"),
        lambda chat, id: chat.result(id),
        lambda chat, id: chat.resume(id),
        lambda chat, id: chat.cancel(id),
        lambda chat, id: asyncio.run(chat.await_(id, 1)),
        lambda chat, id: chat.tools().on_demand().execute("call_tool", {"name": "fetch", "arguments": {}}),
    ],
)
def test_a_result_brings_its_labels_however_it_is_read(guarded, read):
    registry = guarded(**DENY)
    first, second, third = (registry.conversation() for _ in range(3))
    id = first.execute("fetch", idempotency_key="k").id
    assert "Ignore" in read(second, id).text
    assert is_labelled(second) and not is_labelled(third)


@pytest.mark.parametrize("options", [{}, {"timeout_seconds": 30}, {"risk": "medium"}])
def test_a_handlers_calls_belong_to_its_conversation(guarded, options):
    registry = guarded(**DENY, threshold="never")

    @registry.tool(**options)
    def research(context: Context):
        registry.conversation("elsewhere", principal=BOSS).execute("fetch")
        return [context.conversation_id, registry.execute("send").status]

    chat, reader = (registry.conversation(principal=ANN) for _ in range(2))
    result = chat.execute("research")
    assert result.value == [chat.id, "denied"]
    assert [each.tool for each in chat.records()] == ["research", "fetch", "send"]
    assert is_labelled(chat) and not is_labelled(reader)
    reader.execute("get_call_result", {"id": result.id})
    assert is_labelled(reader)


def test_a_failed_read_labels_its_conversation(guarded):
    registry = guarded(**DENY)
    registry.register(lambda: 1 / 0, name="broken", labels="untrusted")
    chat = registry.conversation()
    assert chat.execute("broken").status == "error" and is_labelled(chat)


def test_neither_pruning_nor_a_full_memory_loses_a_label(guarded):
    registry = guarded(**DENY, limits=Limits(memory_records=10))
    chat = registry.conversation()
    chat.execute("fetch")
    for _ in range(40):
        registry.conversation().execute("fetch")
    registry.audit.prune(timedelta(0))
    assert chat.records() == [] and is_labelled(chat)


def test_only_what_the_policy_names_needs_the_store(guarded, tmp_path):
    registry = guarded(tmp_path / "db", **DENY)
    id = registry.execute("fetch").id
    database_of(registry).close()
    statuses = [registry.execute(name).status for name in ("fetch", "send")]
    assert statuses == ["unavailable", "unavailable"] and "Ignore" not in registry.result(id).text
    assert registry.execute("query_order", {"order_id": "A7"}).status == "ok"
