"""Asking a model for one turn, through whichever SDK client there is."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from toolcrib.agent.apis.anthropic import Anthropic
from toolcrib.agent.apis.base import Api, check_rejected_call
from toolcrib.agent.apis.gemini import Gemini
from toolcrib.agent.apis.openai_chat import DeepSeek, Ollama, OpenAIChat, Qwen
from toolcrib.agent.apis.openai_responses import OpenAIResponses
from toolcrib.agent.apis.scripted import Scripted, ScriptedModel
from toolcrib.agent.nesting import NestedStream
from toolcrib.agent.run import AgentError
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import ToolcribError
from toolcrib.tools.providers.formats.common import Json, get

_APIS: dict[str, Callable[[str, Mapping[str, Any]], Api]] = {
    "openai": OpenAIChat,
    "openai-responses": OpenAIResponses,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "deepseek": DeepSeek,
    "qwen": Qwen,
    "ollama": Ollama,
}


def api_for(model: str | ScriptedModel, settings: Mapping[str, Any]) -> Api:
    if isinstance(model, ScriptedModel):
        return Scripted(model, settings)
    prefix, _, name = str(model).partition(":")
    if prefix not in _APIS or not name:
        raise ToolcribError(
            f"Name a model as PROVIDER:NAME, such as 'openai:gpt-4o-mini', not {model!r}. "
            f"The providers are {', '.join(_APIS)}."
        )
    return _APIS[prefix](name, settings)


class Connection:
    """One run's way to the model. A client made here lasts only the run: an async one is tied to its loop."""

    def __init__(self, api: Api, client: Any, driver: Driver) -> None:
        self._api, self._client, self._driver = api, client, driver
        self._is_ours = client is None
        closer = getattr(client, "close", None) or getattr(client, "aclose", None)
        either = client is None or hasattr(client, "aio")
        self._is_async = not driver.blocking if either else inspect.iscoroutinefunction(closer)

    async def whole(self, request: Json) -> Json:
        with self.explaining():
            return self._api.plain(await self._send(request, stream=False))

    async def chunks(self, request: Json) -> AsyncGenerator[Json, None]:
        with self.explaining():
            stream = await self._send(request, stream=True)
            close = getattr(stream, "aclose", None) or stream.close
            if self._is_async:
                stream = NestedStream(stream, close)
                close = stream.aclose
            try:
                read = partial(anext if self._is_async else next, stream, None)
                while (chunk := await self._do(read)) is not None:
                    yield self._api.plain(chunk)
            finally:
                with suppress(Exception):
                    await self._do(close)

    async def close(self) -> None:
        if self._is_ours and self._client is not None:
            with suppress(Exception):  # The run's own outcome matters more.
                await self._do(partial(self._api.close, self._client, self._is_async))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn whatever the SDK raises, or a reply of the wrong shape, into one sentence."""
        try:
            yield
        except AgentError:
            raise
        except ToolcribError as error:
            raise AgentError(str(error)) from error
        except Exception as error:
            check_rejected_call(_body(error))
            raise AgentError(self._sentence(error)) from error

    async def _send(self, request: Json, *, stream: bool) -> Any:
        if self._client is None:  # Importing an SDK takes long enough to stall an event loop.
            self._client = await self._driver.offload(self._api.connect, self._is_async)
        method = self._api.method(self._client, stream=stream, is_async=self._is_async)
        return await self._do(partial(method, **request))

    async def _do(self, function: Callable[[], Any]) -> Any:
        async def awaited() -> Any:
            return await function()

        if self._is_async:
            return await self._driver.run(awaited())
        return function() if self._driver.blocking else await asyncio.to_thread(function)

    def _sentence(self, error: Exception) -> str:
        model = f"model {self._api.model}"
        url = get(self._client, "base_url") or _request_url(error)
        host = f" at {urlsplit(str(url)).netloc.rpartition('@')[2]}" if url else ""
        said = _body(error) or error
        detail = " ".join(str(get(said, "message") or said).split())[:500].rstrip(".")
        if isinstance(status := get(error, "status_code", "code"), int):
            hint = f"; {advice}" if (advice := self._api.advice(status, said)) else ""
            return f"The {model}{host} answered with HTTP {status}: {detail}{hint}."
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if kinds & {"APITimeoutError", "TimeoutException", "TimeoutError"}:
            return f"The {model}{host} did not answer in time."
        if kinds & {"APIConnectionError", "TransportError", "ClientConnectionError", "ConnectionError"}:
            why = str(error.__cause__ or "") or detail or type(error).__name__
            return f"Cannot reach the {model}{host} ({why}); check the base URL, and that the server is up."
        return f"The {model}{host} gave no usable reply ({type(error).__name__}: {detail})."


def _body(error: Exception) -> object:
    return get(get(error, "body"), "error") or get(error, "body")


def _request_url(error: Exception) -> object:
    with suppress(RuntimeError):  # What httpx raises for an error that has no request.
        return get(get(error, "request"), "url")
    return None
