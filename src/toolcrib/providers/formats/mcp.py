"""The Model Context Protocol: a reply is a `tools/call` request, and each answer a `CallToolResult`."""

from collections.abc import Sequence

from toolcrib.calls import Media, RiskLevel
from toolcrib.providers.adapting import Shown
from toolcrib.providers.formats.common import (
    Answers,
    Json,
    WireCall,
    encoded,
    failed,
    get,
    new_call,
    wrong_reply,
)


def declare(tools: Sequence[Shown]) -> list[Json]:
    return [
        {
            "name": shown.name,
            "description": shown.description,
            "inputSchema": shown.parameters,
            "annotations": {
                "readOnlyHint": shown.tool.risk is RiskLevel.LOW,
                "destructiveHint": shown.tool.risk is RiskLevel.HIGH,
                "idempotentHint": shown.tool.spec.options.idempotent,
            },
        }
        for shown in tools
    ]


def read(reply: object) -> list[WireCall]:
    calls = []
    for request in reply if isinstance(reply, list) else [reply]:
        params = get(request, "params") or request
        if get(params, "name") is None or get(request, "method") not in (None, "tools/call"):
            raise wrong_reply(request, "mcp", "a tools/call request or its params")
        calls.append(new_call(get(request, "id"), get(params, "name"), get(params, "arguments"), None))
    return calls


def answer(answers: Answers) -> list[Json]:
    return [
        {"content": [{"type": "text", "text": r.text}, *map(_block, r.media)], "isError": failed(r)}
        for _, r in answers
    ]


def _block(media: Media) -> Json:
    kind = media.mime_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"type": kind, "data": encoded(media), "mimeType": media.mime_type}
    resource = {"uri": media.uri or "toolcrib:result", "mimeType": media.mime_type, "blob": encoded(media)}
    return {"type": "resource", "resource": resource}
