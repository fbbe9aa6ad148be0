"""The SDK's two transports, set up so that we learn how a connection fails."""

import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from toolcrib.errors import ToolcribError, log
from toolcrib.sources.http import bounded, new_client
from toolcrib.sources.settings import Settings

_STREAM = "text/event-stream"


class StatusError(httpx2.RequestError):
    """An HTTP failure from outside the protocol. The SDK would report it without its status."""

    def __init__(self, status: int) -> None:
        hint = "; check the source's headers" if status in (401, 403) else ""
        super().__init__(f"it answered HTTP {status}{hint}")
        self.status = status


@asynccontextmanager
async def over_http(settings: Settings) -> AsyncIterator[Any]:
    limit = settings.max_response_bytes

    async def inspect(response: httpx2.Response) -> None:
        status = response.status_code
        kind = response.headers.get("content-type", "")
        is_failure = status in (401, 403, 429, 502, 503, 504) or (status >= 500 and "json" not in kind)
        # Older servers refuse the newer protocol's first request in every way. The handshake follows it.
        if is_failure and response.request.headers.get("mcp-method") != "server/discover":
            raise StatusError(status)
        if not kind.startswith(_STREAM):  # A stream may last for ever; each of its events is bounded.
            if response.headers.get("content-encoding", "identity") != "identity":
                raise httpx2.DecodingError("it compressed its answer, which was not asked for")
            response.stream = _Bounded(response.stream, limit)

    headers = {**settings.own.get("headers", {}), "Accept-Encoding": "identity"}
    async with new_client(headers, settings.connect_timeout_seconds) as client:
        client.event_hooks["response"].append(inspect)
        async with streamable_http_client(
            settings.own["url"], http_client=client, max_sse_event_size=limit, keep_open_on_network_error=True
        ) as streams:
            yield streams


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, limit: int) -> None:
        self._stream = stream
        self._limit = limit

    def __aiter__(self) -> AsyncIterator[bytes]:
        return bounded(self._stream, self._limit)

    async def aclose(self) -> None:
        await self._stream.aclose()


class Stderr:
    """A process's complaints. They go to our log with secrets masked, and the last ones explain its end."""

    def __init__(self, source: str, settings: Settings) -> None:
        self._source = source
        self._mask = settings.secrets.mask
        self._lines: deque[str] = deque(maxlen=3)
        self._reader: threading.Thread | None = None

    def open(self) -> int:
        """The descriptor that a new process writes to."""
        reading, writing = os.pipe()
        self._lines.clear()
        self._reader = threading.Thread(
            target=self._read, args=[reading], name="toolcrib-stderr", daemon=True
        )
        self._reader.start()
        return writing

    def last_words(self) -> str:
        if self._reader:
            self._reader.join(0.1)
        return " | ".join(self._lines.copy())

    def _read(self, descriptor: int) -> None:
        with os.fdopen(descriptor, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(1_000_000):
                if line := self._mask(line.strip())[:2000]:
                    log.info("%s: %s", self._source, line)
                    self._lines.append(line[:300])


@asynccontextmanager
async def over_stdio(
    settings: Settings, folder: Path, stderr: Stderr, on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    """The process gets `env` and the SDK's few harmless variables, such as PATH and HOME."""
    program, *arguments = settings.own["command"]
    cwd = folder / Path(settings.own.get("cwd", "")).expanduser()
    server = StdioServerParameters(command=program, args=arguments, env=settings.own.get("env"), cwd=cwd)
    with os.fdopen(stderr.open(), "w") as errors:
        try:
            async with stdio_client(server, errors) as (reading, writing):
                errors.close()  # The process has its own copy. Without ours, the pipe ends when it does.
                yield _Watched(reading, on_end), writing
        except OSError as error:
            raise ToolcribError(f"cannot start {program}: {error}") from None


class _Watched:
    """A stream of messages that says when it ends. The SDK tells only calls that are waiting."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await anext(self._stream)
        except StopAsyncIteration:
            self._on_end()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()
