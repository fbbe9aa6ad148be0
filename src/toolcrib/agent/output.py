"""`output_type`: the final answer as a validated value.

It is asked for in the system prompt. An API's own JSON mode would be tighter, but on many servers it stops
the model from calling tools.
"""

from contextlib import suppress
from typing import Any

from toolcrib.agent.reply_text import without_thinking
from toolcrib.base import reasons
from toolcrib.base.errors import ToolcribError
from toolcrib.tools.arguments.parsing import encode, parse
from toolcrib.tools.arguments.refusals import InvalidArguments, clip, spell
from toolcrib.tools.providers.problems import compact

_DEEPEST = 100
_MOST_PROBLEMS = 20


class WrongAnswerError(ToolcribError):
    """The message is for the model."""


class OutputType:
    def __init__(self, annotation: Any) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        refusal = f"output_type must be a type that JSON can express, not {annotation!r}."
        if isinstance(annotation, dict | list | str):
            raise ToolcribError(refusal)
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self._schema = compact(self._adapter.json_schema())
        except PydanticUserError as error:
            raise ToolcribError(f"{refusal} {error.message}") from error

    def prompt(self, system: str | None) -> str:
        return "\n\n".join(filter(None, [system, str(reasons.ANSWER_FORMAT(schema=self._schema))]))

    def read(self, text: str) -> Any:
        """The value that an answer spells. Raises `WrongAnswerError`."""
        from pydantic import ValidationError

        problems = "- It is not one JSON value."
        if text := without_thinking(text):
            try:
                return self._adapter.validate_json(compact(parse(encode(text), _DEEPEST)[0]))
            except InvalidArguments:
                pass
            except ValidationError as error:
                problems = "\n".join(
                    clip(f"- {spell(each['loc']) if each['loc'] else 'The answer'}: {each['msg']}", 300)
                    for each in error.errors()[:_MOST_PROBLEMS]
                )
            with suppress(ValidationError):  # Asked for a string, models leave out the quotes.
                return self._adapter.validate_json(compact(text))
        raise WrongAnswerError(reasons.WRONG_ANSWER(problems=problems))
