"""The calls in a list of messages, as OpenAI's two APIs and Anthropic's have them."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from toolcrib.base.calls import Status

Json = dict[str, Any]


def is_message(row: object) -> bool:
    return (
        isinstance(row, dict)
        and not row.keys() & {"calls", "messages"}
        and bool(row.keys() & {"role", "type"})
    )


def steps_in(messages: list[Json]) -> list[Json]:
    """As a conversation file has them. A call that got no result counts as not made."""
    steps: list[Json] = []
    unanswered: dict[object, deque[Json]] = defaultdict(deque)
    for message in messages:
        if not is_message(message):
            raise TypeError
        results = list(_results(message))
        for id, content, is_error in results:
            if unanswered[id]:
                (call := unanswered[id].popleft()).update(result=_text(content), status=Status.ERROR)
                if not is_error:
                    del call["status"]
        # Text beside a tool's result is the application's.
        if message.get("role") == "user" and not results and (text := _text(message.get("content"))):
            steps.append({"user": text})
        if calls := list(_calls(message)):
            if "role" in message:
                unanswered.clear()  # Some servers give the same id in every turn.
            for id, name, arguments in calls:
                steps.append({"tool": name, "arguments": arguments or "{}", "status": Status.CANCELLED})
                unanswered[id].append(steps[-1])
    return steps


def _blocks(message: Json, kind: str) -> list[Json]:
    content = message.get("content")
    return [each for each in content if each.get("type") == kind] if isinstance(content, list) else []


def _calls(message: Json) -> Iterator[tuple[object, str, object]]:
    for call in message.get("tool_calls") or ():
        yield call.get("id"), call["function"]["name"], call["function"].get("arguments")
    for block in _blocks(message, "tool_use"):
        yield block["id"], block["name"], block.get("input")
    if message.get("type") == "function_call":
        yield message["call_id"], message["name"], message.get("arguments")


def _results(message: Json) -> Iterator[tuple[object, object, bool]]:
    if message.get("role") == "tool":
        yield message.get("tool_call_id"), message.get("content"), False
    for block in _blocks(message, "tool_result"):
        yield block["tool_use_id"], block.get("content"), bool(block.get("is_error"))
    if message.get("type") == "function_call_output":
        yield message["call_id"], message.get("output"), False


def _text(content: Any) -> Any:
    return (
        "\n".join(each["text"] for each in content if "text" in each)
        if isinstance(content, list)
        else content
    )
