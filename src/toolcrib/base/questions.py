"""What a running handler asks its caller's user, and what comes back."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeVar

from toolcrib.base import reasons
from toolcrib.base.errors import ToolcribError, ToolError
from toolcrib.base.messages import Reason

T = TypeVar("T")


class Form(NamedTuple):
    """A question before it is put."""

    name: str
    message: str
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Question:
    """What a `pending` call waits to be told. Show it to the user, and pass their reply to `answer`."""

    name: str
    """That of the handler's model in snake case, or an upstream's own key."""
    message: str
    """What to show the user."""
    schema: dict[str, Any] = field(hash=False)
    """The JSON Schema of the answer, which is an object."""
    number: int
    """Its place among the call's questions, from 1."""
    expires_at: datetime
    """With no answer by then, the handler is cancelled and the call is `unknown`."""


class Answer(NamedTuple):
    action: Literal["accept", "decline", "cancel", "unasked"]
    """As in MCP, where `cancel` is a dismissed dialog. `unasked` means that there was nobody to ask."""
    data: object = None
    number: int | None = None
    """Of the question that it is for. None for whichever is open."""

    @classmethod
    def of(cls, data: object, number: int | None) -> "Answer":
        return cls("decline" if data is None else "accept", data, number)


Asker = Callable[[Form], Awaitable[Answer]]


class UnansweredError(ToolError):
    """Unlike a handler's own `ToolError`, it does not say that nothing was done, so its quota stays spent."""

    def __init__(self, reason: Reason, *, status: Literal["error", "denied"] = "error") -> None:
        super().__init__(str(reason), status=status)
        self.reason = reason


HAS_USER = ContextVar("toolcrib_has_user", default=True)


@contextmanager
def nobody_to_ask() -> Iterator[None]:
    """For a front end that cannot show a question. Its calls' handlers are told so at once."""
    token = HAS_USER.set(False)
    try:
        yield
    finally:
        HAS_USER.reset(token)


async def put(asker: Asker | None, form: Form) -> Answer:
    """What the user did. Raises `UnansweredError` if they could not be asked."""
    if asker is None or (answer := await asker(form)).action == "unasked":
        raise UnansweredError(reasons.NOBODY_TO_ASK())
    return answer


async def ask_for(asker: Asker | None, message: str, model: type[T]) -> T:
    """An answer that fits the schema but not the model's own validators is asked for again."""
    from pydantic import TypeAdapter, ValidationError

    adapter = TypeAdapter(model)
    schema = adapter.json_schema()
    if not isinstance(message, str) or "properties" not in schema:
        raise ToolcribError("ask takes the question as text, and a Pydantic model of the answer.")
    name, problems = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", model.__name__).lower(), ""
    while True:
        answer = await put(asker, Form(name, message + problems, schema))
        if answer.action != "accept":
            raise UnansweredError(reasons.QUESTION_DECLINED(), status="denied")
        try:
            return adapter.validate_json(json.dumps(answer.data))
        except ValidationError as error:
            lines = (": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
            problems = "\n\n" + "\n".join(lines)


def question_data(question: Question | None) -> dict[str, Any] | None:
    """A question as JSON data."""
    return asdict(question) | {"expires_at": question.expires_at.isoformat()} if question else None


def question_from(data: dict[str, Any] | None) -> Question | None:
    """The reverse of `question_data`."""
    if not data:
        return None
    expires_at = datetime.fromisoformat(data["expires_at"])
    return Question(data["name"], data["message"], data["schema"], data["number"], expires_at)
