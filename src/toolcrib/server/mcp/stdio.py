"""Serving one client over this process's standard input and output."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from typing import IO, NamedTuple

import anyio
from mcp.server.stdio import stdio_server

from toolcrib.api.registry import ToolRegistry
from toolcrib.base.threads import Workers
from toolcrib.server.mcp.client import Client
from toolcrib.server.mcp.server import ToolServer


class Pipes(NamedTuple):
    incoming: IO[str]
    outgoing: IO[str]


def claim_pipes() -> Pipes:
    """Take the standard streams for the protocol. From now on all else reads nothing, and prints to stderr.

    The SDK does so only while it serves, but tools also print when they are imported, and at exit.
    """
    pipes = Pipes(
        # Never closed: a thread may still be reading when the process ends.
        os.fdopen(os.dup(0), encoding="utf-8", errors="replace", closefd=False),
        os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n", closefd=False),
    )
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


async def serve(registry: ToolRegistry, client: Client, pipes: Pipes) -> None:
    """Until the client closes its end or a signal comes. Calls under way are then cancelled, on record."""
    server = ToolServer(registry, lambda _: client)
    with anyio.CancelScope() as serving:
        for stop in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # On Windows.
                asyncio.get_running_loop().add_signal_handler(stop, serving.cancel)
        try:
            async with stdio_server(_Lines(pipes.incoming), anyio.wrap_file(pipes.outgoing)) as (read, write):
                await server.run(read, write, server.create_initialization_options())
        except* BrokenPipeError:
            pass  # The client has gone without a word.


class _Lines(anyio.AsyncFile[str]):
    """Unlike anyio's, a read that waits can be cancelled."""

    def __init__(self, file: IO[str]) -> None:
        super().__init__(file)
        self._reader = Workers("stdin", 1)

    async def readline(self, *_: object) -> str:
        return await asyncio.wrap_future(self._reader.submit(self.wrapped.readline))
