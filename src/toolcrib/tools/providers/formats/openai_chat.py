"""OpenAI Chat Completions, and the many servers that speak it."""

from collections.abc import Sequence

from toolcrib.tools.providers.adapting import Shown
from toolcrib.tools.providers.formats.common import (
    Answers,
    Json,
    WireCall,
    get,
    is_refusal,
    new_call,
    own_id,
    split_media,
    unfinished,
    wrong_reply,
)

# Compatible servers have many words for a good end, such as "eos", so it is the bad ones that are listed.
# "incomplete" is what the Agent calls a stream that ended without giving any reason.
CUT_OFF = (
    *("length", "max_tokens", "model_length", "model_context_window_exceeded"),
    *("insufficient_system_resource", "abort", "error", "network_error", "incomplete"),
)


def declare(tools: Sequence[Shown]) -> list[Json]:
    return [{"type": "function", "function": function(tool)} for tool in tools]


def function(tool: Shown) -> Json:
    # Always said: left out, `strict` means "try" on the Responses API, and optional arguments get invented.
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": tool.strict,
    }


def read(reply: object) -> list[WireCall]:
    choice = (get(reply, "choices") or [reply])[0]
    message = get(choice, "message") or choice
    content = get(message, "content")
    foreign = isinstance(content, list) and any(get(part, "type") == "tool_use" for part in content)
    if foreign or get(message, "parts") or get(message, "role", "tool_calls", "content") is None:
        raise wrong_reply(reply, "openai", "a chat completion or its assistant message")
    reason = get(choice, "finish_reason")
    calls: list[WireCall] = []
    seen: set[str] = set()
    for call in get(message, "tool_calls") or ():
        asked = get(call, "function", "custom")
        problem = unfinished(reason) if reason in CUT_OFF or is_refusal(reason) else None
        calls.append(
            new_call(own_id(call, seen), get(asked, "name"), get(asked, "arguments", "input"), problem)
        )
    return calls


def answer(answers: Answers) -> list[Json]:
    return [
        {"role": "tool", "tool_call_id": call.id, "content": split_media(result, ())[0]}
        for call, result in answers
    ]
