"""Replies and exports of each format, reduced to what the tests care about."""

import json

from tests.in_process import json_from

FORMATS = ["openai", "openai-responses", "anthropic", "gemini", "mcp"]
MODEL_FORMATS = FORMATS[:4]


def declared(format, exported):
    """`(name, schema, strict)` for each exported tool."""
    if format == "gemini":
        exported = exported[0]["functionDeclarations"]
    key = {"anthropic": "input_schema", "gemini": "parametersJsonSchema", "mcp": "inputSchema"}.get(format)
    tools = [tool.get("function", tool) for tool in exported]
    return [(tool["name"], tool[key or "parameters"], tool.get("strict", False)) for tool in tools]


def reply_with(format, *calls, cut_off=False):
    def text(arguments):
        return arguments if isinstance(arguments, str) else json.dumps(arguments)

    calls = [(f"call_{number}", *call) for number, call in enumerate(calls)]
    if format == "openai":
        made = [
            {"id": i, "type": "function", "function": {"name": n, "arguments": text(a)}} for i, n, a in calls
        ]
        message = {"role": "assistant", "tool_calls": made}
        return {"choices": [{"message": message, "finish_reason": "length" if cut_off else "tool_calls"}]}
    if format == "openai-responses":
        made = [{"type": "function_call", "call_id": i, "name": n, "arguments": text(a)} for i, n, a in calls]
        return {"output": made, "status": "incomplete" if cut_off else "completed"}
    if format == "anthropic":
        made = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        return {"role": "assistant", "content": made, "stop_reason": "max_tokens" if cut_off else "tool_use"}
    if format == "gemini":
        content = {"role": "model", "parts": [{"functionCall": {"name": n, "args": a}} for _, n, a in calls]}
        return {"candidates": [{"content": content, "finishReason": "MAX_TOKENS" if cut_off else "STOP"}]}
    return [{"id": i, "method": "tools/call", "params": {"name": n, "arguments": a}} for i, n, a in calls]


def lint(folder, definitions, provider):
    """What `toolcrib lint` says that the provider would refuse or change."""
    (folder / "tools.json").write_text(json.dumps(definitions))
    findings = json_from(folder, "lint", "tools.json", "--provider", provider)
    return [each for each in findings if each["rule"] == "provider"]
