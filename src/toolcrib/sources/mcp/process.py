"""An MCP server as a child process, spoken to over its standard streams."""

import asyncio
import os
import shutil
import signal
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from toolcrib.base.errors import ToolcribError, log
from toolcrib.sources.mcp.link import decode
from toolcrib.sources.settings import Settings

_GRACE_SECONDS = 2


class ProcessLink:
    _input: asyncio.StreamWriter

    def __init__(self, source: str, settings: Settings, on_end: Callable[[], None]) -> None:
        self._source = source
        self._settings = settings
        self._folder = settings.folder
        self._on_end = on_end
        self._last_words: deque[str] = deque(maxlen=3)
        self.ending: str | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        process = await self._start()
        assert process.stdin and process.stdout and process.stderr
        self._input = process.stdin
        to_sdk, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, from_sdk = anyio.create_memory_object_stream[SessionMessage]()
        complaints = asyncio.create_task(self._read_errors(process.stderr))
        try:
            async with to_sdk, incoming, outgoing, from_sdk, anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, process.stdout, to_sdk, complaints)
                tasks.start_soon(self._write, from_sdk)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await _stop(process)
            complaints.cancel()

    async def _start(self) -> asyncio.subprocess.Process:
        own = self._settings.own
        program, *arguments = own["command"]
        try:
            return await asyncio.create_subprocess_exec(
                (sys.platform == "win32" and shutil.which(program)) or program,  # There, npx is npx.cmd.
                *arguments,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env=get_default_environment() | own.get("env", {}),
                cwd=self._folder / Path(own.get("cwd", "")).expanduser(),
                limit=self._settings.max_response_bytes,
                start_new_session=True,  # So that what a launcher such as npx starts can be ended with it.
            )
        except OSError as error:
            raise ToolcribError(f"cannot start {program}: {error}") from None

    async def _read(
        self,
        output: asyncio.StreamReader,
        to_sdk: ObjectSendStream[SessionMessage],
        complaints: asyncio.Task[None],
    ) -> None:
        with suppress(anyio.BrokenResourceError):  # The client has left.
            try:
                while line := await output.readline():
                    if message := self._parse(line.decode(errors="replace")):
                        await to_sdk.send(message)
            except ValueError:
                limit = self._settings.max_response_bytes
                self.ending = f"it sent a message larger than max_response_bytes ({limit:,})"
            else:
                await asyncio.wait([complaints], timeout=0.2)
                self.ending = ": ".join(filter(None, ["its process ended", " | ".join(self._last_words)]))
            self._on_end()
            await to_sdk.aclose()

    def _parse(self, line: str) -> SessionMessage | None:
        if message := decode(line):
            with suppress(ValueError):
                return SessionMessage(jsonrpc_message_adapter.validate_python(message, by_name=False))
        self._note(line)  # Many servers print a greeting, which the protocol forbids.
        return None

    async def _write(self, from_sdk: ObjectReceiveStream[SessionMessage]) -> None:
        async for each in from_sdk:
            if not self._input.is_closing():
                self._input.write(
                    each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                )

    async def _read_errors(self, errors: asyncio.StreamReader) -> None:
        while not errors.at_eof():
            with suppress(ValueError):  # A line beyond the limit is dropped.
                self._note((await errors.readline()).decode(errors="replace"))

    def _note(self, line: str) -> None:
        if line := self._settings.secrets.mask(line.strip())[:2000]:
            log.info("%s: %s", self._source, line)
            self._last_words.append(line[:300])


async def _stop(process: asyncio.subprocess.Process) -> None:
    """As the protocol says: close its input, then ask it to end, then end it."""
    assert process.stdin
    process.stdin.close()
    for next_signal in (signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM), None):
        with anyio.move_on_after(_GRACE_SECONDS):
            await process.wait()
            return
        with suppress(ProcessLookupError, PermissionError):
            if next_signal and sys.platform == "win32":
                process.kill()
            elif next_signal:
                os.killpg(process.pid, next_signal)
