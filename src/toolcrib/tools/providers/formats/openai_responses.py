"""OpenAI Responses."""

from collections.abc import Sequence

from toolcrib.base.calls import Media, Result
from toolcrib.tools.providers.adapting import Shown
from toolcrib.tools.providers.formats.common import (
    IMAGES,
    PDF,
    Answers,
    Json,
    WireCall,
    encoded,
    get,
    new_call,
    own_id,
    split_media,
    unfinished,
    wrong_reply,
)
from toolcrib.tools.providers.formats.openai_chat import function

_FINISHED = (None, "completed")


def declare(tools: Sequence[Shown]) -> list[Json]:
    return [{"type": "function", **function(tool)} for tool in tools]


def read(reply: object) -> list[WireCall]:
    items = [reply] if get(reply, "type") == "function_call" else reply
    if not isinstance(items, list) and not isinstance(items := get(reply, "output"), list):
        raise wrong_reply(reply, "openai-responses", "a response or its list of output items")
    calls = [item for item in items if get(item, "type") == "function_call"]
    statuses = [get(get(reply, "incomplete_details"), "reason"), *(get(x, "status") for x in [reply, *calls])]
    problem = next((unfinished(status) for status in statuses if status not in _FINISHED), None)
    seen: set[str] = set()
    return [new_call(own_id(c, seen, "call_id"), get(c, "name"), get(c, "arguments"), problem) for c in calls]


def answer(answers: Answers) -> list[Json]:
    return [
        {"type": "function_call_output", "call_id": call.id, "output": _output(result)}
        for call, result in answers
    ]


def _output(result: Result) -> str | list[Json]:
    text, media = split_media(result, IMAGES | {PDF})
    return [{"type": "input_text", "text": text}, *map(_part, media)] if media else text


def _part(media: Media) -> Json:
    url = f"data:{media.mime_type};base64,{encoded(media)}"
    if media.mime_type == PDF:
        return {"type": "input_file", "filename": "result.pdf", "file_data": url}
    return {"type": "input_image", "image_url": url, "detail": "auto"}
