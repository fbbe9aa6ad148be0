"""What a question does to a call's guards, its record and its process."""

import asyncio
import threading
from dataclasses import replace

import pytest
from pydantic import BaseModel, SecretStr

from tests.support import eventually
from toolcrib import Context, Limits, Policy, Principal, Quota, ToolRegistry


class Seat(BaseModel):
    row: int


def booking(registry, **options):
    """The list tells how far each start of the handler came."""
    steps = []

    async def book(context: Context, then: str = "return") -> str:
        """Book a seat."""
        steps.append("started")
        try:
            seat = await context.ask("Which row, ann@example.com?", Seat)
        except asyncio.CancelledError:
            steps.append("cancelled")
            raise
        if then == "fail":
            raise OSError("down")
        await asyncio.sleep(60 if then == "hang" else 0)
        return f"row {seat.row} for ann@example.com"

    registry.register(book, **options)
    return steps


def events(registry, id):
    return [(each.kind, each.detail) for each in registry.audit.events(call_id=id)]


def test_another_process_takes_the_answer_and_the_record_is_one(store):
    with ToolRegistry(store) as here, ToolRegistry(store) as there:
        steps = booking(here, mask=["email"])
        asked = here.execute("book")
        assert there.result(asked.id).question == asked.question
        assert [record.status for record in there.audit.query()] == ["pending"]
        assert there.answer(asked.id, {"row": 7}).text == "row 7 for [email]"
        assert ([record.status for record in there.audit.query()], steps) == (["ok"], ["started"])
        assert events(there, asked.id)[1:] == [
            ("question asked", "Which row, [email]?"),
            ("question answered", '{"row": 7}'),
        ]


def test_an_expired_question_is_unknown_and_keeps_its_quota(store):
    policy = Policy(quotas=[Quota(tool="book", at_most=1)])
    with ToolRegistry(store, policy=policy, limits=Limits(question_seconds=0.3)) as registry:
        steps = booking(registry, idempotent=True, retries=2)
        asked = registry.execute("book")
        assert registry.execute("book").status == "rate_limited"
        eventually(lambda: "cancelled" in steps)
        late = registry.answer(asked.id, {"row": 1})
        assert (late.status, late.reason.values["why"].code) == ("unknown", "question_expired")
        assert (registry.execute("book").status, steps) == ("rate_limited", ["started", "cancelled"])


def test_declining_gives_no_quota_back():
    with ToolRegistry(policy=Policy(quotas=[Quota(tool="book", at_most=1)])) as registry:
        booking(registry)
        assert registry.answer(registry.execute("book").id, None).status == "denied"
        assert registry.execute("book").status == "rate_limited"


def test_a_handler_that_has_asked_is_never_started_again(store):
    with ToolRegistry(store) as first:
        steps = booking(first, idempotent=True, retries=2)
        assert first.answer(first.execute("book", {"then": "fail"}).id, {"row": 1}).status == "error"
        asked = first.execute("book", idempotency_key="k")
        assert first.execute("book", idempotency_key="k").question == asked.question
    assert steps == ["started", "started", "cancelled"]
    with ToolRegistry(store) as second:
        steps = booking(second, idempotent=True)
        assert second.answer(asked.id, {"row": 1}).status == second.resume(asked.id).status == "unknown"
        assert steps == []


def test_the_users_time_is_not_the_tools(registry):
    booking(registry, timeout_seconds=0.3)
    quick, slow = registry.execute("book"), registry.execute("book", {"then": "hang"})
    threading.Event().wait(0.4)
    assert registry.answer(quick.id, {"row": 1}).status == "ok"
    assert registry.answer(slow.id, {"row": 1}).reason.values["why"].code == "timed_out"


def test_middleware_sees_the_outcome(registry):
    booking(registry)
    seen = []

    @registry.use
    async def shout(call, next):
        result = await next(call)
        seen.append(result.status)
        return replace(result, text=result.text.upper())

    assert registry.answer(registry.execute("book").id, {"row": 2}).text.startswith("ROW 2")
    assert seen == ["pending", "ok"]


@pytest.mark.parametrize("options", [{"risk": "high"}, {"background": True}])
def test_a_queued_or_approved_call_can_ask_a_question(registry, options):
    booking(registry, **options)
    id = registry.execute("book").id
    if "risk" in options:
        registry.approvals.approve(id, by=Principal("boss", ["approver"]))
    assert registry.wait(id).question.number == 1
    assert registry.approvals.pending() == []
    registry.answer(id, {"row": 3})
    assert registry.wait(id).text.startswith("row 3")


def test_a_handler_may_stop_waiting_and_questions_come_one_at_a_time(registry):
    @registry.tool
    async def pair(context: Context) -> list[int]:
        """Book two seats."""
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(context.ask("Quick!", Seat), 0.2)
        return [seat.row for seat in await asyncio.gather(context.ask("A?", Seat), context.ask("B?", Seat))]

    id = registry.execute("pair").id
    eventually(lambda: (question := registry.result(id).question) and question.message == "A?")
    assert registry.answer(id, {"row": 1}).question.message == "B?"
    assert registry.answer(id, {"row": 2}).value == [1, 2]


def test_a_blocking_answer_does_not_wait_for_its_own_loop(registry):
    booking(registry)

    async def main():
        asked = await registry.aexecute("book")
        assert registry.answer(asked.id, {"row": 4}).status == "running"
        return await registry.await_(asked.id)

    assert asyncio.run(main()).status == "ok"


def test_a_question_ends_with_its_event_loop(registry):
    steps = booking(registry, idempotent=True)
    asked = asyncio.run(registry.aexecute("book"))
    assert (asked.status, registry.result(asked.id).status) == ("pending", "unknown")
    assert steps == ["started", "cancelled"]


def test_a_cancelled_caller_waits_for_its_handler_to_clean_up(registry):
    steps = []

    @registry.tool
    async def work(context: Context) -> None:
        """Work."""
        try:
            caller.cancel()
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.01)
            steps.append("cleaned up")

    async def main():
        nonlocal caller
        caller = asyncio.current_task()
        with pytest.raises(asyncio.CancelledError):
            await registry.aexecute("work")
        steps.append("went on")

    caller = None
    asyncio.run(main())
    assert (steps, registry.audit.query()[0].status) == (["cleaned up", "went on"], "unknown")


def test_a_secret_answer_stays_off_the_record(registry):
    class Card(BaseModel):
        pin: SecretStr

    @registry.tool
    async def unlock(context: Context) -> int:
        """Unlock."""
        return len((await context.ask("PIN?", Card)).pin.get_secret_value())

    id = registry.execute("unlock").id
    assert registry.answer(id, {"pin": "493817"}).value == 6
    assert "493817" not in repr(events(registry, id))


def test_one_caller_cannot_keep_questions_open_without_end(registry):
    booking(registry)
    results = [registry.execute("book") for _ in range(101)]
    assert [each.status for each in results] == ["pending"] * 100 + ["error"]
    assert results[-1].reason.code == "too_many_questions"
    assert registry.execute("book", principal=Principal("bob")).status == "pending"


def test_a_sync_handler_is_told_that_it_cannot_ask(registry):
    def book(context: Context) -> int:
        """Book."""
        return asyncio.run(context.ask("Row?", Seat)).row

    registry.register(book)
    assert registry.execute("book").status == "error"
    assert "Only an async handler" in registry.audit.query()[0].detail
