"""A handler's questions, on the local backend and through `connect()`."""

import asyncio

import pytest
from pydantic import BaseModel, field_validator

from toolcrib import Agent, Context, Principal, ToolError
from toolcrib.testing import ScriptedModel

ANN = Principal("ann", tenant="acme")


class DeliveryAddress(BaseModel):
    city: str
    floor: int = 1

    @field_validator("city")
    @classmethod
    def served(cls, city):
        if city == "Atlantis":
            raise ValueError("we do not deliver there")
        return city


@pytest.fixture
def starts(registry):
    started = []

    @registry.tool
    async def ship(context: Context, parcels: int = 1) -> list[str]:
        """Ship parcels."""
        started.append(context.call_id)
        places = [await context.ask(f"第 {n + 1} 件寄到哪里？", DeliveryAddress) for n in range(parcels)]
        return [f"{place.city} {place.floor}" for place in places]

    return started


def test_a_call_waits_for_each_answer_and_starts_once(starts, backend):
    first = backend.execute("ship", {"parcels": 2}, principal=ANN)
    question = first.question
    assert (first.status, first.reason.code) == ("pending", "asking")
    assert (question.name, question.message, question.number) == ("delivery_address", "第 1 件寄到哪里？", 1)
    assert question.schema == DeliveryAddress.model_json_schema()
    for look in (backend.result, backend.resume, backend.wait):
        assert look(first.id, principal=ANN).question == question

    second = backend.answer(first.id, {"city": "杭州", "floor": "3"}, principal=ANN)
    assert (second.id, second.status, second.question.number) == (first.id, "pending", 2)
    assert backend.answer(first.id, {"city": "杭州"}, number=1, principal=ANN).question == second.question
    done = backend.answer(first.id, DeliveryAddress(city="Oslo").model_dump(), number=2, principal=ANN)
    assert (done.status, done.value, done.question) == ("ok", ["杭州 3", "Oslo 1"], None)
    assert backend.answer(first.id, {"city": "Bergen"}, principal=ANN).value == done.value
    assert starts == [first.id]


def test_a_wrong_answer_leaves_the_question_open(starts, backend):
    asked = backend.execute("ship")
    for wrong in ({"floor": 2}, [1], {"city": object()}):
        refused = backend.answer(asked.id, wrong)
        assert (refused.status, refused.reason.code) == ("invalid", "bad_answer")
    again = backend.answer(asked.id, {"city": "Atlantis"})
    assert "we do not deliver there" in again.question.message
    assert backend.answer(asked.id, {"city": "Oslo"}).status == "ok"


def test_only_a_calls_own_caller_answers_its_question(starts, backend):
    asked = backend.execute("ship", principal=ANN)
    for other in (Principal("bob", tenant="acme"), Principal("ann", tenant="rival"), Principal("ann")):
        assert backend.answer(asked.id, {"city": "Oslo"}, principal=other).status == "not_found"
        assert backend.conversation(principal=other).answer(asked.id, None).status == "not_found"
    assert backend.conversation(principal=ANN).answer(asked.id, {"city": "杭州"}).value == ["杭州 1"]


def test_a_handler_hears_that_the_user_declined(starts, registry, backend):
    @registry.tool
    async def pack(context: Context) -> str:
        """Pack."""
        try:
            return (await context.ask("Where?", DeliveryAddress)).city
        except ToolError as error:
            return error.reason.code

    declined = backend.answer(backend.execute("ship").id, None)
    assert (declined.status, declined.reason.code) == ("denied", "question_declined")
    assert backend.answer(backend.execute("pack").id, None).value == "question_declined"


def test_a_cancelled_question_is_unknown(starts, backend):
    asked = backend.execute("ship")
    assert backend.cancel(asked.id).status == "unknown"
    assert backend.answer(asked.id, {"city": "Oslo"}).status == "unknown"


def test_a_call_that_waits_for_approval_takes_no_answer(registry, backend):
    registry.register(lambda: "paid", name="pay", description="Pay.", risk="high")
    refused = backend.answer(backend.execute("pay").id, {})
    assert (refused.status, refused.reason.code) == ("invalid", "no_question")


def test_an_async_caller_answers_a_question(starts, backend):
    async def main():
        asked = await backend.aexecute("ship")
        return await backend.aanswer(asked.id, {"city": "杭州"})

    assert asyncio.run(main()).value == ["杭州 1"]


def test_an_agent_pauses_at_each_question(starts, backend):
    model = ScriptedModel([("ship", {"parcels": 2}), "已寄出。"])
    agent = Agent(model, backend)
    run = agent.run("寄两件")
    assert agent.resume(run.id).pending[0].question == agent.paused()[0].pending[0].question
    for number, city in enumerate(("杭州", "北京"), 1):
        [call] = run.pending
        assert (run.status, call.question.number) == ("paused", number)
        backend.answer(call.id, {"city": city})
        run = agent.resume(run.id)
    assert (run.status, len(starts)) == ("done", 1)
    assert model.requests[-1]["messages"][-1]["content"] == '["杭州 1","北京 1"]'
