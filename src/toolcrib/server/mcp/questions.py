"""Putting a handler's questions to the client's user, through elicitation.

The question is in the store, so any replica can take its answer.
"""

import asyncio
from collections.abc import Mapping
from typing import Any

from toolcrib.api.host import Runtime
from toolcrib.base.calls import Result, Status
from toolcrib.base.questions import Answer, Question
from toolcrib.server.mcp.client import Exchange
from toolcrib.server.mcp.confirmations import Outcome
from toolcrib.server.mcp.elicitation import Dialogs, form_of, input_required

_MOST_TRIES = 3
"""A client of the older protocol that answers by itself, and wrongly, is not asked for ever."""


def read_state(state: str) -> tuple[str, int | None]:
    """A `requestState` is a call's id, and then the number of a question unless it is for a confirmation."""
    id, _, number = state.partition(".")
    return (id, int(number)) if number.isdecimal() and len(number) < 10 else (state, None)


class Questions:
    def __init__(self, runtime: Runtime, dialogs: Dialogs) -> None:
        self._calls, self._driver, self._dialogs = runtime.calls, runtime.threads.awaiting, dialogs

    async def follow(self, exchange: Exchange, result: Result, answered: int | None) -> Outcome:
        """Take a call past its questions. The request may bring the answer to the one numbered `answered`."""
        id, caller, tries = result.id, exchange.client.caller, 0
        try:
            while question := result.question:
                is_again = result.status is Status.INVALID
                message = f"{question.message}\n\n{result.text}" if is_again else question.message
                form = form_of(message, question.schema) if exchange.takes_forms else None
                tries = tries + 1 if is_again else 0
                if form is None or tries >= _MOST_TRIES:
                    answer = Answer("unasked", None, question.number)
                elif request := exchange.session_request:
                    reply = await self._dialogs.show(request, id, form, question.expires_at.timestamp())
                    answer = _answer(question, reply.model_dump() if reply else {"action": "unasked"})
                elif question.number == answered and (given := _given(exchange, question)) and not is_again:
                    answer = _answer(question, given)
                else:
                    return input_required(question.name, form, f"{id}.{question.number}")
                result = await self._calls.answer(id, caller, answer, self._driver)
        except asyncio.CancelledError:  # The caller has left, or has cancelled its request.
            await self._driver.call(self._calls.cancel, id, caller)
            raise
        return result


def _given(exchange: Exchange, question: Question) -> Mapping[str, Any] | None:
    given = (exchange.params.get("inputResponses") or {}).get(question.name, {})
    return given if given.get("action") in ("accept", "decline", "cancel") else None


def _answer(question: Question, reply: Mapping[str, Any]) -> Answer:
    data = (reply.get("content") or {}) if reply["action"] == "accept" else None
    return Answer(reply["action"], data, question.number)
