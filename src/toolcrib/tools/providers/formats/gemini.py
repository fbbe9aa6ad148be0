"""Gemini's generateContent. What is written has the REST spelling, which the SDK reads as well."""

from collections.abc import Sequence

from toolcrib.base.calls import Result
from toolcrib.tools.providers.adapting import Shown
from toolcrib.tools.providers.formats.common import (
    PDF,
    Answers,
    Json,
    WireCall,
    encoded,
    failed,
    get,
    new_call,
    split_media,
    unfinished,
    wrong_reply,
)

_FINISHED = (None, "STOP", "FINISH_REASON_UNSPECIFIED")
_MEDIA = ("image/png", "image/jpeg", "image/webp", PDF)


def declare(tools: Sequence[Shown]) -> list[Json]:
    # The older `parameters` field takes neither references nor additionalProperties.
    declarations = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
        for tool in tools
    ]
    return [{"functionDeclarations": declarations}] if declarations else []


def read(reply: object) -> list[WireCall]:
    candidate = (get(reply, "candidates") or [reply])[0]
    content = get(candidate, "content") or candidate
    blocked = get(reply, "candidates", "prompt_feedback", "promptFeedback") is not None
    reason = get(candidate, "finish_reason", "finishReason")
    if get(content, "parts") is None and get(content, "role") != "model" and not (blocked or reason):
        raise wrong_reply(reply, "gemini", "a response with candidates, or the model's content")
    reason = getattr(reason, "value", reason)
    problem = None if reason in _FINISHED else unfinished(reason)
    asked = (get(part, "function_call", "functionCall") for part in get(content, "parts") or ())
    return [
        new_call(get(call, "id"), get(call, "name"), get(call, "args"), problem) for call in asked if call
    ]


def answer(answers: Answers) -> list[Json]:
    return [{"role": "user", "parts": [{"functionResponse": _response(*answer)} for answer in answers]}]


def _response(call: WireCall, result: Result) -> Json:
    text, media = split_media(result, _MEDIA)
    response: Json = {"name": call.sent_name, "response": {"error" if failed(result) else "output": text}}
    if call.id:
        response["id"] = call.id
    if media:
        response["parts"] = [{"inlineData": {"mimeType": m.mime_type, "data": encoded(m)}} for m in media]
    return response
