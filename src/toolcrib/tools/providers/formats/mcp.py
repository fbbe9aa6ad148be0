"""The Model Context Protocol: a reply is a `tools/call` request, and each answer a `CallToolResult`."""

from collections.abc import Sequence
from copy import deepcopy

from toolcrib.base.calls import Media, Result, RiskLevel, is_truncated
from toolcrib.tools.definitions.definition import READ_ONLY_META
from toolcrib.tools.providers.adapting import Shown
from toolcrib.tools.providers.formats.common import (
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
    """Without an `outputSchema`, which only the MCP server can promise to honour."""
    return list(map(_declared, tools))


def _declared(shown: Shown) -> Json:
    details, options = deepcopy(dict(shown.tool.spec.definition.details or {})), shown.tool.spec.options
    details.pop("outputSchema", None)
    # A client may run a read-only tool unasked, so a default risk gives no hint.
    hints = details.pop("annotations", {})
    if "risk" in options.stated:
        hints["readOnlyHint"] = options.risk is RiskLevel.LOW
        hints["destructiveHint"] = options.risk is RiskLevel.HIGH
    elif options.read_only and options.risk is RiskLevel.LOW:
        hints["readOnlyHint"] = True
    if "idempotent" in options.stated:
        hints["idempotentHint"] = options.idempotent
    meta = details.get("_meta", {})
    is_own_reader = options.read_only and not shown.tool.spec.definition.details  # Others' come whole.
    if is_own_reader or options.read_only != meta.get(READ_ONLY_META, hints.get("readOnlyHint", False)):
        details["_meta"] = meta | {READ_ONLY_META: options.read_only}
    entry = {"name": shown.name, "description": shown.description, "inputSchema": shown.parameters}
    return entry | details | ({"annotations": hints} if hints else {})


def read(reply: object) -> list[WireCall]:
    calls = []
    for request in reply if isinstance(reply, list) else [reply]:
        params = get(request, "params") or request
        if get(params, "name") is None or get(request, "method") not in (None, "tools/call"):
            raise wrong_reply(request, "mcp", "a tools/call request or its params")
        calls.append(new_call(get(request, "id"), get(params, "name"), get(params, "arguments"), None))
    return calls


def answer(answers: Answers) -> list[Json]:
    return [call_tool_result(result) for _, result in answers]


def call_tool_result(result: Result) -> Json:
    """An upstream's parts as they came, unless the result was cut. It shares them: do not change them."""
    parts = result.parts or {}
    if "content" in parts and not is_truncated(result):
        return parts | {"isError": failed(result)}
    content = [{"type": "text", "text": result.text}, *map(_block, result.media)]
    return {"content": content, "isError": failed(result)} | {k: parts[k] for k in parts.keys() & {"_meta"}}


def _block(media: Media) -> Json:
    kind = media.mime_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"type": kind, "data": encoded(media), "mimeType": media.mime_type}
    resource = {"uri": media.uri or "toolcrib:result", "mimeType": media.mime_type, "blob": encoded(media)}
    return {"type": "resource", "resource": resource}
