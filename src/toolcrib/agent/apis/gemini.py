"""Gemini's generateContent."""

import re
from collections.abc import Callable
from typing import Any

from toolcrib.agent.apis.base import Api, Choice, Turn, missing_key
from toolcrib.agent.run import Usage
from toolcrib.base.errors import needs_extra
from toolcrib.tools.providers.formats.common import Json

# The SDK's default is to wait for ever and never retry. These match the other SDKs.
_TIMEOUT_MILLISECONDS = 600_000
_RETRIES = {"attempts": 3, "initial_delay": 0.5, "jitter": 0.25}
_TEXT_RESPONSES_ONLY = re.compile(r"gemini-[12]\.|gemma")


def _candidate(reply: Json) -> Json:
    return (reply.get("candidates") or [{}])[0] or {}


def _parts(reply: Json) -> list[Json]:
    return list(_candidate(reply).get("content", {}).get("parts", ()))


def _text(reply: Json) -> str:
    return "".join(part.get("text", "") for part in _parts(reply) if not part.get("thought"))


def _with_media_apart(content: Json) -> list[Json]:
    """Models before Gemini 3 refuse media in a function response, but take it in the next content."""
    parts, media = [], []
    for part in content.get("parts", ()):
        response = dict(part.get("functionResponse", {}))
        if inner := response.pop("parts", None):
            media += [{"text": f"The tool {response['name']} returned this:"}, *inner]
        parts.append({"functionResponse": response} if inner else part)
    return [content | {"parts": parts}, {"role": "user", "parts": media}] if media else [content]


class _Assembler:
    def __init__(self) -> None:
        self._reply: Json = {}
        self._parts: list[Json] = []
        self._finish_reason = "incomplete"

    def add(self, chunk: Json) -> str:
        self._reply |= chunk
        self._finish_reason = _candidate(chunk).get("finishReason", self._finish_reason)
        for part in _parts(chunk):
            # A signature belongs to the very part that it came on, so only bare text is joined.
            if self._parts and part.keys() == self._parts[-1].keys() == {"text"}:
                self._parts[-1] = {"text": self._parts[-1]["text"] + part["text"]}
            else:
                self._parts.append(part)
        return _text(chunk)

    def reply(self) -> Json:
        content = {"role": "model", "parts": self._parts}
        return self._reply | {"candidates": [{"content": content, "finishReason": self._finish_reason}]}


class Gemini(Api):
    format = "gemini"
    provider = "gcp.gemini"
    operation = "generate_content"
    assembler = _Assembler

    def connect(self, is_async: bool) -> Any:
        with needs_extra("gemini"):
            from google.genai import Client, types
        options = types.HttpOptions.model_validate(
            {"timeout": _TIMEOUT_MILLISECONDS, "retry_options": _RETRIES}
        )
        try:
            return Client(http_options=options)
        except ValueError as error:
            # Wording: the SDK has no other sign of a missing key.
            if "API key" not in str(error):
                raise
            raise missing_key("GEMINI_API_KEY") from error

    def request(self, system: str | None, messages: list[Json], tools: list[Json], choice: Choice) -> Json:
        config = self.settings | {"automatic_function_calling": {"disable": True}}
        if system:
            config["system_instruction"] = system
        if tools:
            config["tools"] = tools
        if tools and choice.mode != "auto":
            calling: Json = {"mode": "ANY" if choice.mode == "required" else "NONE"}
            calling |= {"allowed_function_names": [choice.name]} if choice.name else {}
            config["tool_config"] = {"function_calling_config": calling}
        if _TEXT_RESPONSES_ONLY.search(self.model):
            messages = [content for message in messages for content in _with_media_apart(message)]
        return {"model": self.model, "contents": messages, "config": config}

    def method(self, client: Any, *, stream: bool, is_async: bool) -> Callable[..., Any]:
        models = (getattr(client, "aio", client) if is_async else client).models
        method: Callable[..., Any] = models.generate_content_stream if stream else models.generate_content
        return method

    def close(self, client: Any, is_async: bool) -> Any:
        client.close()
        return client.aio.aclose() if is_async else None

    def user(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def said(self, reply: Json) -> list[Json]:
        parts = [part for part in _parts(reply) if part not in ({}, {"text": ""})]
        return [{"role": "model", "parts": parts}] if parts else []

    def calls_in(self, messages: list[Json]) -> list[Json]:
        return []  # Results pair with calls by their order, so no id needs to be unique.

    def turn(self, reply: Json) -> Turn:
        usage = reply.get("usageMetadata", {})
        written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        blocked = reply.get("promptFeedback", {}).get("blockReason")
        return Turn(
            self.said(reply),
            _text(reply),
            Usage(usage.get("promptTokenCount", 0), written, 1),
            f"content_filter: {blocked}" if blocked else _candidate(reply).get("finishReason"),
            reply.get("responseId"),
        )
