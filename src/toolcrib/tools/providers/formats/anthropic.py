"""Anthropic Messages."""

from collections.abc import Sequence

from toolcrib.base.calls import Media, Result
from toolcrib.tools.providers.adapting import Shown
from toolcrib.tools.providers.formats.anthropic_images import excess_of, within_limits
from toolcrib.tools.providers.formats.common import (
    IMAGES,
    PDF,
    Answers,
    Json,
    WireCall,
    encoded,
    failed,
    get,
    new_call,
    own_id,
    split_media,
    unfinished,
    wrong_reply,
)

# The SDK's stream helper closes up half-written arguments, so only the stop reason shows a cut.
_FINISHED = (None, "tool_use", "end_turn", "pause_turn", "stop_sequence")


def declare(tools: Sequence[Shown]) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        | ({"strict": True} if tool.strict else {})
        for tool in tools
    ]


def read(reply: object) -> list[WireCall]:
    blocks = reply if isinstance(reply, list) else get(reply, "content")
    if not isinstance(blocks, list | str) or get(reply, "tool_calls"):
        raise wrong_reply(reply, "anthropic", "a message with content blocks")
    reason = get(reply, "stop_reason")
    problem = None if reason in _FINISHED else unfinished(reason)
    seen: set[str] = set()
    return [
        new_call(own_id(block, seen), get(block, "name"), get(block, "input"), problem)
        for block in blocks
        if get(block, "type") == "tool_use"
    ]


def answer(answers: Answers) -> list[Json]:
    blocks = [
        {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": _content(result),
            "is_error": failed(result),
        }
        for call, result in answers
    ]
    return within_limits([{"role": "user", "content": blocks}])


def _content(result: Result) -> str | list[Json]:
    # The API refuses anything but text in an error, and a text block that is empty.
    text, media = split_media(result, () if failed(result) else IMAGES | {PDF}, excess_of)
    if not media:
        return text or ("The call failed." if failed(result) else "")
    return [*([{"type": "text", "text": text}] if text.strip() else []), *map(_block, media)]


def _block(media: Media) -> Json:
    source = {"type": "base64", "media_type": media.mime_type, "data": encoded(media)}
    return {"type": "document" if media.mime_type == PDF else "image", "source": source}
