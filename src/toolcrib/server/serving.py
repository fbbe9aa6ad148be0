"""Running the app under uvicorn until a signal, and draining then."""

import asyncio
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from sse_starlette.sse import AppStatus

from toolcrib.errors import ToolcribError
from toolcrib.server.app import App
from toolcrib.server.service import Service


class Server(uvicorn.Server):
    """Listens from the moment that it is made, so that `url` is known. `run` serves until told to stop."""

    def __init__(self, service: Service, on_ready: Callable[[], object] = lambda: None) -> None:
        self._service, self._on_ready = service, on_ready
        settings = service.settings
        self._listener = _listen(settings.host, settings.port)
        host = "localhost" if settings.host in ("0.0.0.0", "::") else settings.host
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._listener.getsockname()[1]}"
        service.url = service.url or self.url
        config = uvicorn.Config(
            App(service),
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,  # Every call is on record already.
            server_header=False,
            timeout_keep_alive=75,  # Longer than balancers keep theirs, or they send into a closing socket.
            timeout_graceful_shutdown=settings.drain_seconds,  # type: ignore[arg-type]
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([self._listener])
        if self.started:
            self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        deadline = time.monotonic() + self._service.settings.drain_seconds
        runtime = self._service.runtime
        runtime.drain(0)  # What waits in the queue is left to other replicas.
        self._service.drain()
        await super().shutdown([self._listener])
        if not self.force_exit:
            await asyncio.to_thread(runtime.drain, deadline - time.monotonic())

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Unlike uvicorn's, it does not raise the signal again, which would lose the last records."""
        stops = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        if stops:  # Or the MCP SDK's event streams, those of running calls too, are cut at the signal.
            AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
        before = {stop: signal.signal(stop, self.handle_exit) for stop in stops}
        try:
            yield
        finally:
            for stop, handler in before.items():
                signal.signal(stop, handler)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ToolcribError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a reply's second write waits 40 ms.
    return listener
