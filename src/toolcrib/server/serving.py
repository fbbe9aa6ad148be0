"""Running the app under uvicorn until a signal, and draining then."""

import asyncio
import errno
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from sse_starlette.sse import AppStatus

from toolcrib.base.errors import ToolcribError, log
from toolcrib.server.app import App
from toolcrib.server.protocol import Protocol
from toolcrib.server.service import Service

_LOOPBACK = {"127.0.0.1": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::1": "::1", "::": "::1"}
"""Which of localhost's two addresses a listener answers at."""


class Server(uvicorn.Server):
    """Listens from the moment that it is made, so that `url` is known. `run` serves until told to stop."""

    def __init__(self, service: Service, on_ready: Callable[[], object] = lambda: None) -> None:
        self._service, self._on_ready = service, on_ready
        settings = service.settings
        try:
            self._listeners = [_listen(settings.host, settings.port)]
        except OSError as error:
            raise ToolcribError(
                f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. "
                "Choose another --host or --port."
            ) from error
        address, port = self._listeners[0].getsockname()[:2]
        self.url = _url("localhost" if settings.host in ("0.0.0.0", "::") else settings.host, port)
        if not settings.public_url:
            service.url = service.console_url = self.url
            if ours := _LOOPBACK.get(address):
                is_all_ours = self._take_localhost("::1" if ours == "127.0.0.1" else "127.0.0.1", port)
                service.console_url = _url("localhost" if is_all_ours else ours, port)
        config = uvicorn.Config(
            App(service),
            lifespan="on",
            http=Protocol,
            ws="none",
            log_config=None,
            access_log=False,  # Every call is on record already.
            server_header=False,
            timeout_keep_alive=75,  # Longer than balancers keep theirs, or they send into a closing socket.
            timeout_graceful_shutdown=settings.drain_seconds,  # type: ignore[arg-type]
        )
        super().__init__(config)

    def _take_localhost(self, other_address: str, port: int) -> bool:
        """Whether that name now leads only here. A stranger at its other address would be sent our links."""
        try:
            self._listeners.append(_listen(other_address, port))
        except OSError as error:
            if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):  # Or there is no such address.
                log.warning("%s is taken, so passkeys will not work at our links.", _url(other_address, port))
                return False
        return True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(self._listeners)
        if self.started:
            self._on_ready()

    async def on_tick(self, counter: int) -> bool:
        if counter % 5 == 0:  # uvicorn ticks ten times a second. While we are too busy to, no client is late.
            for connection in list(self.server_state.connections):
                if isinstance(connection, Protocol):
                    connection.tick(0.5, self._service.settings.read_timeout_seconds)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        deadline = time.monotonic() + self._service.settings.drain_seconds
        runtime = self._service.runtime
        runtime.drain(0)  # What waits in the queue is left to other replicas.
        self._service.drain()
        await super().shutdown(self._listeners)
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


def _url(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a reply's second write waits 40 ms.
    return listener
