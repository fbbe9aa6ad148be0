"""Scripted turns that stand in for a model."""

import json

import httpx2
import openai

from toolcrib import Agent


def calling(*calls):
    listed = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for n, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "tool_calls": listed}


def scripted(registry, *turns):
    """An agent whose model is a script."""
    script = iter(turns)

    def reply(request):
        message = next(script)
        if not json.loads(request.content).get("stream"):
            return httpx2.Response(200, json={"choices": [{"message": message}]})
        for index, call in enumerate(message.get("tool_calls", ())):
            call["index"] = index
        chunk = {"choices": [{"index": 0, "delta": message, "finish_reason": "stop"}]}
        body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return httpx2.Response(200, content=body, headers={"content-type": "text/event-stream"})

    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=httpx2.MockTransport(reply)))
    return Agent("openai:script", registry, client=client)
