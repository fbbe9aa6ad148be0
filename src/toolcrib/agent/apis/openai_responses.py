"""OpenAI Responses. The history is kept here, not by `previous_response_id`, so that it can be stored."""

from collections.abc import Callable
from functools import partial
from typing import Any

from toolcrib.agent.apis.base import Api, Choice, Turn, replayed
from toolcrib.agent.apis.openai_chat import openai_client
from toolcrib.agent.run import Usage
from toolcrib.tools.providers.formats.common import Json


class _Assembler:
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._reply: Json = {"status": "incomplete"}

    def add(self, chunk: Json) -> str:
        match chunk.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return str(chunk["delta"])
            case "response.output_item.done":  # Reasoning is not yet encrypted in `.added`.
                self._items.append(chunk["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._reply = chunk["response"]
            case "error":
                self._reply = {"error": chunk}
        return ""

    def reply(self) -> Json:
        final = self._reply.get("output", [])
        return self._reply | {"output": final if len(final) > len(self._items) else self._items}


class OpenAIResponses(Api):
    format = "openai-responses"
    provider = "openai"
    id_key = "call_id"
    assembler = _Assembler

    def connect(self, is_async: bool) -> Any:
        return openai_client(is_async)

    def request(self, system: str | None, messages: list[Json], tools: list[Json], choice: Choice) -> Json:
        request: Json = {"model": self.model, "input": messages}
        if system:
            request["instructions"] = system
        if tools:
            request["tools"] = tools
        if tools and choice.mode != "auto":
            request["tool_choice"] = {"type": "function", "name": choice.name} if choice.name else choice.mode
        return self.settings | request

    def method(self, client: Any, *, stream: bool, is_async: bool) -> Callable[..., Any]:
        return partial(client.responses.create, **({"stream": True} if stream else {}))

    def said(self, reply: Json) -> list[Json]:
        return list(reply["output"])

    def calls_in(self, messages: list[Json]) -> list[Json]:
        return [item for item in messages if item.get("type") == "function_call"]

    def turn(self, reply: Json) -> Turn:
        items = [dict(item) for item in self.said(reply)]
        for call in self.calls_in(items):
            call |= replayed(call)
        # Reasoning that led to nothing, as in a reply that was cut off, is refused in a later request.
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        parts = [part for item in items if item.get("type") == "message" for part in item.get("content", ())]
        usage = reply.get("usage", {})
        status = "refusal" if any(part.get("refusal") for part in parts) else reply.get("status")
        return Turn(
            items,
            "".join(part.get("text") or part.get("refusal", "") for part in parts),
            Usage(usage.get("input_tokens", 0), usage.get("output_tokens", 0), 1),
            reply.get("incomplete_details", {}).get("reason") or status,
            reply.get("id"),
        )
