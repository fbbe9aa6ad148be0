"""Real uvicorn servers on free loopback ports."""

import asyncio
import threading
import uuid
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx2
import uvicorn

from tests.support import eventually
from toolcrib.server.service import Service
from toolcrib.server.serving import Server
from toolcrib.server.settings import Settings


class Served:
    def __init__(self, url, service, stack):
        self.url, self.service, self._stack = url, service, stack
        self.keys = service.access.keys
        self.by_name = url.replace("127.0.0.1", "localhost")

    def key(self, *roles, name=None, **more):
        """A new API key. Its caller's id is `key:NAME`."""
        return self.keys.create(name or uuid.uuid4().hex[:8], roles, **more)[0]

    def client(self, *roles, name=None, **more):
        """An HTTP client with a new key."""
        return self.client_with(self.key(*roles, name=name, **more))

    def client_with(self, token=None):
        return self._stack.enter_context(http_client(self.url, token))


def http_client(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # Plain HTTP on loopback: loading certificates would only cost time.
    return httpx2.Client(base_url=url, headers=headers, timeout=30, trust_env=False, verify=False)


@contextmanager
def served(registry, **settings):
    """A registry, served as `toolcrib serve` does it."""
    service = Service(registry, Settings(**{"port": 0, "drain_seconds": 2, **settings}))
    server = Server(service)
    with _running(server), ExitStack() as stack:
        yield Served(server.url, service, stack)


@contextmanager
def hosted(app, port=0):
    """The URL of any ASGI app, such as one that mounts `create_app`."""
    server = uvicorn.Server(
        uvicorn.Config(app, port=port, log_config=None, ws="none", timeout_graceful_shutdown=2)
    )
    with _running(server):
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"


@contextmanager
def _running(server):
    thread = threading.Thread(target=server.run, daemon=True)
    thread.server = server
    thread.start()
    try:
        eventually(lambda: server.started or not thread.is_alive())
        assert server.started
        yield
    finally:
        server.should_exit = True
        thread.join(30)


async def _sleep(seconds):
    """uvicorn sleeps twice as it stops, which would take most of a short test's time."""
    server = getattr(threading.current_thread(), "server", None)
    for _ in range(5):
        await asyncio.sleep(seconds / 5)
        if server and server.should_exit:
            break


uvicorn.server.asyncio = SimpleNamespace(**vars(asyncio) | {"sleep": _sleep})
