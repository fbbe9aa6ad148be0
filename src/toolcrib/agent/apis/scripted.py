"""A script in place of a model. It speaks Chat Completions, with no SDK and no network."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from toolcrib.agent.apis.openai_chat import OpenAIChat
from toolcrib.agent.run import AgentError
from toolcrib.base.checks import expect
from toolcrib.tools.arguments.parsing import encode
from toolcrib.tools.providers.formats.common import Json

Call = tuple[str, Mapping[str, Any] | str]
_PIECE_CHARS = 8


class ScriptedModel:
    """Stands for `model` in an `Agent`, and answers each request with its next turn.

    A turn is text, a call as `(name, arguments)`, or a list of calls. Arguments given as text are sent as
    they are, so they may be malformed. A request after the last turn raises `AgentError`.
    """

    def __init__(self, turns: Iterable[str | Call | Sequence[Call]]) -> None:
        is_list = isinstance(turns, Iterable) and not isinstance(turns, str | Mapping)
        expect(is_list, "turns", "a list of turns", turns)
        self.requests: list[dict[str, Any]] = []
        """What it was sent, as Chat Completions requests with `messages` and `tools`."""
        numbers = itertools.count(1)
        self._turns = deque(_message(turn, numbers) for turn in turns)


def _reply(script: ScriptedModel, request: Json) -> Json:
    """Record a request, and give the next turn as an assistant message."""
    script.requests.append(deepcopy(request))
    try:
        return script._turns.popleft()  # noqa: SLF001
    except IndexError:
        raise AgentError(f"The ScriptedModel has no turn left for request {len(script.requests)}.") from None


def _message(turn: object, numbers: Iterator[int]) -> Json:
    if isinstance(turn, str):
        return {"role": "assistant", "content": turn}
    calls: Any = [turn] if _is_call(turn) else turn
    is_calls = isinstance(calls, Sequence) and len(calls) > 0 and all(map(_is_call, calls))
    expect(is_calls, "A turn", "text, (name, arguments) or a list of those pairs", turn)
    return {
        "role": "assistant",
        "tool_calls": [
            {"id": f"call_{next(numbers)}", "type": "function", "function": _function(*call)}
            for call in calls
        ],
    }


def _is_call(value: object) -> bool:
    match value:
        case [str(), Mapping() | str()]:
            return True
    return False


def _function(name: str, arguments: object) -> Json:
    return {"name": name, "arguments": encode(arguments).decode(errors="surrogatepass")}


class Scripted(OpenAIChat):
    provider = "scripted"

    def __init__(self, script: ScriptedModel, settings: Mapping[str, Any]) -> None:
        super().__init__("scripted", settings)
        self._script = script

    def connect(self, is_async: bool) -> ScriptedModel:
        return self._script

    def method(self, client: Any, *, stream: bool, is_async: bool) -> Callable[..., Any]:
        def send(**request: Any) -> Any:
            message = _reply(self._script, request)
            return (
                _chunks(message) if stream else {"choices": [{"message": message, "finish_reason": "stop"}]}
            )

        async def asend(**request: Any) -> Any:
            return _awaitable(send(**request)) if stream else send(**request)

        return asend if is_async else send

    def close(self, client: Any, is_async: bool) -> Any:
        return asyncio.sleep(0) if is_async else None

    def plain(self, value: Any) -> Json:
        return value if isinstance(value, dict) else super().plain(value)


def _chunks(message: Json) -> Iterator[Json]:
    text = message.get("content", "")
    for start in range(0, len(text), _PIECE_CHARS):
        yield {"choices": [{"delta": {"content": text[start : start + _PIECE_CHARS]}}]}
    calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls", ()))]
    yield {"choices": [{"delta": {"tool_calls": calls}, "finish_reason": "stop"}]}


async def _awaitable(chunks: Iterator[Json]) -> AsyncIterator[Json]:
    for chunk in chunks:
        yield chunk
