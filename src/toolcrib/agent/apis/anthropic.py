"""Anthropic Messages."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from toolcrib.agent.apis.base import Api, Choice, Turn, as_object, missing_key
from toolcrib.agent.run import AgentError, Usage
from toolcrib.base.errors import log, needs_extra
from toolcrib.tools.providers.formats.anthropic_images import within_limits, without_latest
from toolcrib.tools.providers.formats.common import Json, get

_MAX_TOKENS = 8192  # The API has no default.
_TOKENS_A_SECOND = 35  # What the SDK reckons with.
# The SDK no longer has these arguments, but the models that took them still do.
_SAMPLING = ("temperature", "top_p", "top_k")
_NEVER_FORCED = ("opus-5-5", "sonnet-5-5", "fable-5-1", "fable-5-2", "mythos-5-1", "mythos-5-2")
_THINKING = ("thinking", "redacted_thinking")
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class _Assembler:
    """Leaves a call's input as text. The SDK's helper parses it, and closes up one that was cut off."""

    def __init__(self) -> None:
        self._reply: Json = {"usage": {}}
        self._blocks: dict[int, Json] = {}
        self._inputs: defaultdict[int, list[str]] = defaultdict(list)

    def add(self, chunk: Json) -> str:
        match chunk.get("type"):
            case "message_start":
                self._reply |= chunk["message"]
            case "message_delta":
                self._reply |= chunk["delta"] | {"usage": self._reply["usage"] | chunk.get("usage", {})}
            case "content_block_start":
                self._blocks[chunk["index"]] = chunk["content_block"]
                return str(chunk["content_block"].get("text", ""))
            case "content_block_delta":
                block, delta = self._blocks[chunk["index"]], chunk["delta"]
                for key in delta.keys() & {"text", "thinking", "signature"}:
                    block[key] = block.get(key, "") + delta[key]
                if "citation" in delta:
                    block.setdefault("citations", []).append(delta["citation"])
                if delta.get("partial_json"):
                    self._inputs[chunk["index"]].append(delta["partial_json"])
                return str(delta.get("text", ""))
        return ""

    def reply(self) -> Json:
        for index, pieces in self._inputs.items():
            self._blocks[index]["input"] = "".join(pieces)
        return {"stop_reason": "incomplete"} | self._reply | {"content": list(self._blocks.values())}


class Anthropic(Api):
    format = provider = "anthropic"
    assembler = _Assembler

    def __init__(self, model: str, settings: Mapping[str, Any]) -> None:
        super().__init__(model, settings)
        if sampling := {name: self.settings.pop(name) for name in _SAMPLING if name in self.settings}:
            self.settings["extra_body"] = sampling | dict(self.settings.get("extra_body") or {})
        # Thinking counts towards max_tokens, so the answer's room comes on top of its budget.
        budget = get(self.settings.get("thinking"), "budget_tokens") or 0
        self.settings.setdefault("max_tokens", _MAX_TOKENS + budget)

    def connect(self, is_async: bool) -> Any:
        with needs_extra("anthropic"):
            import anthropic
        client = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)()
        if not (client.api_key or client.auth_token or client.credentials):
            raise missing_key("ANTHROPIC_API_KEY")
        return client

    def request(self, system: str | None, messages: list[Json], tools: list[Json], choice: Choice) -> Json:
        request: Json = {"model": self.model, "messages": within_limits(messages)}
        if system:
            request["system"] = system
        if tools:
            request["tools"] = tools
        if tools and choice.mode != "auto":
            mode = "any" if choice.mode == "required" else choice.mode
            request["tool_choice"] = {"type": "tool", "name": choice.name} if choice.name else {"type": mode}
        return self.settings | request

    def method(self, client: Any, *, stream: bool, is_async: bool) -> Callable[..., Any]:
        from anthropic import DEFAULT_TIMEOUT

        options: Json = {"stream": True} if stream else {}
        tokens = self.settings["max_tokens"]
        if not stream and tokens > _MAX_TOKENS and client.timeout == DEFAULT_TIMEOUT:
            # Left with its default timeout, the SDK refuses to wait for an answer that may be this long.
            options["timeout"] = max(600, tokens / _TOKENS_A_SECOND)
        return partial(client.messages.create, **options)

    def said(self, reply: Json) -> list[Json]:
        return [{"role": "assistant", "content": reply["content"]}]

    def calls_in(self, messages: list[Json]) -> list[Json]:
        blocks = (
            b for message in messages if isinstance(message["content"], list) for b in message["content"]
        )
        return [block for block in blocks if block.get("type") == "tool_use"]

    def turn(self, reply: Json) -> Turn:
        blocks = [
            block | {"input": as_object(block["input"]) or {}} if "input" in block else block
            for block in reply["content"]
            if not (block["type"] == "text" and not block.get("text", "").strip())
        ]
        # A turn that stopped while thinking may have no signature, and may not end with thinking at all.
        while blocks and blocks[-1]["type"] in _THINKING:
            blocks.pop()
        usage = reply.get("usage", {})
        return Turn(
            [{"role": "assistant", "content": blocks}] if blocks else [],
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            Usage(sum(usage.get(count, 0) for count in _INPUT_COUNTS), usage.get("output_tokens", 0), 1),
            reply.get("stop_reason"),
            reply.get("id"),
        )

    def mend(self, messages: list[Json], error: AgentError) -> list[Json] | None:
        # Wording: the error has no code. It may be a broken file, or one that is not of its stated type.
        if re.search(r"HTTP 400: .*(\.image\.source|Could not process image)", str(error)):
            log.warning("%s Asking again without the latest images.", error)
            return without_latest(messages)
        # Newer models bind thinking to the tools and system prompt. After a deployment has changed either,
        # every request would be refused for as long as the old thinking stayed in the history.
        if not all(word in str(error) for word in ("HTTP 400", "signature", "thinking")):
            return None
        mended = [
            message | {"content": [block for block in message["content"] if block["type"] not in _THINKING]}
            if isinstance(message["content"], list)
            else message
            for message in messages
        ]
        if mended == messages:
            return None
        log.warning("%s Asking again without the earlier thinking.", error)
        return [message for message in mended if message["content"]]

    def cannot_force(self) -> str | None:
        if any(family in self.model for family in _NEVER_FORCED):
            return "this model refuses it; ask for the tool in the prompt"
        if self.settings.get("thinking", {}).get("type") == "enabled":
            return "Anthropic refuses it with extended thinking; turn that off, or ask in the prompt"
        return None
