"""OpenAI Chat Completions, and short forms for three servers that speak it."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from toolcrib.agent.apis.base import Api, Choice, Ending, Turn, missing_key, replayed
from toolcrib.agent.apis.chat_stream import ChatAssembler, text_of
from toolcrib.agent.run import Usage
from toolcrib.base.errors import needs_extra
from toolcrib.tools.providers.formats.common import Json, get, is_refusal
from toolcrib.tools.providers.formats.openai_chat import CUT_OFF
from toolcrib.tools.providers.problems import compact

# The rest goes back as it came: every server has its own name for reasoning and its signatures.
_ONLY_IN_REPLIES = ("annotations", "audio", "function_call", "tool_calls")
_OLLAMA_CONTEXT_TOKENS = 4096


def openai_client(is_async: bool, **options: Any) -> Any:
    with needs_extra("openai"):
        import openai
    if not options and not os.environ.get("OPENAI_API_KEY"):
        raise missing_key("OPENAI_API_KEY", " (to anything, for a local server at OPENAI_BASE_URL)")
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(**options)


class OpenAIChat(Api):
    format = "openai"
    provider = "openai"
    assembler = ChatAssembler

    def connect(self, is_async: bool) -> Any:
        return openai_client(is_async)

    def request(self, system: str | None, messages: list[Json], tools: list[Json], choice: Choice) -> Json:
        prompt = {"role": "system", "content": system}
        first = [prompt] if system and prompt not in messages[:1] else []
        request: Json = {"model": self.model, "messages": first + messages}
        if tools:
            request["tools"] = tools
        if tools and choice.mode != "auto":
            named = {"type": "function", "function": {"name": choice.name}}
            request["tool_choice"] = named if choice.name else choice.mode
        return self.settings | request

    def method(self, client: Any, *, stream: bool, is_async: bool) -> Callable[..., Any]:
        streamed = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        return partial(client.chat.completions.create, **streamed)

    def said(self, reply: Json) -> list[Json]:
        return [reply["choices"][0]["message"]]

    def calls_in(self, messages: list[Json]) -> list[Json]:
        return [call for message in messages for call in message.get("tool_calls") or ()]

    def ending(self, finish_reason: str | None) -> Ending:
        if "MALFORMED_FUNCTION_CALL" in str(finish_reason).upper():  # Gemini's, in each gateway's spelling.
            return Ending.BAD_CALL
        if is_refusal(finish_reason):
            return Ending.REFUSED
        return Ending.CUT_OFF if finish_reason in CUT_OFF else Ending.WHOLE

    def advice(self, status: int, error: object) -> str | None:
        # Wording: the error has no code, and names the other endpoint.
        if status in (400, 404) and "v1/responses" in str(get(error, "message")):
            return f"name the model as 'openai-responses:{self.model}'"
        return super().advice(status, error)

    def turn(self, reply: Json) -> Turn:
        [said] = self.said(reply)
        message = {k: v for k, v in said.items() if k not in _ONLY_IN_REPLIES} | {"role": "assistant"}
        if calls := [_replayed(call) for call in said.get("tool_calls", ())]:
            message["tool_calls"] = calls
        content = message.setdefault("content", None if calls else "")
        usage, choice = reply.get("usage", {}), reply["choices"][0]
        reason = "refusal" if said.get("refusal") else choice.get("finish_reason")
        # OpenRouter's own reason has more to say.
        if self.ending(choice.get("native_finish_reason")) is not Ending.WHOLE:
            reason = choice["native_finish_reason"]
        return Turn(
            [message],
            text_of(content) or said.get("refusal", ""),
            Usage(usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0), 1),
            reason,
            reply.get("id"),
        )


def _replayed(call: Json) -> Json:
    kept = {k: v for k, v in call.items() if k != "index"}
    return kept | {"type": "function", "function": replayed(call.get("function", {}))}


class _ShortForm(OpenAIChat):
    variables: ClassVar[str]
    """The prefix of `_API_KEY` and `_BASE_URL`."""
    base_url: ClassVar[str]
    default_key: ClassVar[str | None] = None

    def connect(self, is_async: bool) -> Any:
        if not (key := os.environ.get(f"{self.variables}_API_KEY") or self.default_key):
            raise missing_key(f"{self.variables}_API_KEY")
        url = os.environ.get(f"{self.variables}_BASE_URL") or self.base_url
        client = openai_client(is_async, api_key=key, base_url=url)
        # These were read from OpenAI's variables, and are nobody else's business.
        client.organization = client.project = None
        return client


class DeepSeek(_ShortForm):
    provider = "deepseek"
    variables = "DEEPSEEK"
    base_url = "https://api.deepseek.com"

    def advice(self, status: int, error: object) -> str | None:
        if status in (400, 404) and self.model in ("deepseek-chat", "deepseek-reasoner"):
            return "DeepSeek has retired this name: use deepseek-flash or deepseek-v4-pro"
        return super().advice(status, error)

    def cannot_force(self) -> str | None:
        usual = "disabled" if self.model == "deepseek-chat" else "enabled"
        if self.settings.get("extra_body", {}).get("thinking", {}).get("type", usual) == "disabled":
            return None
        off = {"extra_body": {"thinking": {"type": "disabled"}}}
        return f"DeepSeek refuses it while thinking; pass settings={off}"


class Qwen(_ShortForm):
    provider = "dashscope"
    variables = "DASHSCOPE"
    base_url = "https://dashscope.aliyuncs.com/compatible-mode/v1"

    def cannot_force(self) -> str | None:
        usual = "thinking" in self.model or self.model.startswith("qwq")
        if not self.settings.get("extra_body", {}).get("enable_thinking", usual):
            return None
        return 'Qwen refuses it while thinking; pass settings={"extra_body": {"enable_thinking": False}}'


class Ollama(_ShortForm):
    provider = server = "ollama"
    variables = "OLLAMA"
    base_url = "http://localhost:11434/v1"
    default_key = "ollama"

    def request(self, system: str | None, messages: list[Json], tools: list[Json], choice: Choice) -> Json:
        request = super().request(system, messages, [] if choice.mode == "none" else tools, choice)
        given = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
        context = (int(given) if given.isdecimal() else 0) or _OLLAMA_CONTEXT_TOKENS
        if _tokens_in(compact(request)) > context:
            warnings.warn(
                f"The tools and messages seem to exceed {context:,} tokens, and Ollama silently cuts what "
                "its context cannot hold. Offer fewer tools, or raise OLLAMA_CONTEXT_LENGTH for the server "
                "and for this process.",
                stacklevel=1,
            )
        return request

    def cannot_force(self) -> str:
        return "Ollama ignores it; ask for the tool in the prompt"


def _tokens_in(text: str) -> int:
    """A rough count: a token for four ASCII characters, and one for each of the others, such as Chinese."""
    ascii_chars = len(text.encode("ascii", "ignore"))
    return ascii_chars // 4 + len(text) - ascii_chars
