"""`connect`: a registry whose backend is a server."""

from os import PathLike
from pathlib import Path

from toolcrib.api.registry import ToolRegistry, registry_on
from toolcrib.base.calls import ANONYMOUS
from toolcrib.base.checks import expect
from toolcrib.base.errors import ToolcribError
from toolcrib.client.backend import RemoteBackend
from toolcrib.client.catalog import RemoteCatalog
from toolcrib.client.connection import Connection


def connect(
    url: str,
    *,
    api_key: str | None = None,
    cache: str | PathLike[str] | None = None,
    timeout_seconds: float = 60,
) -> ToolRegistry:
    """The registry that `toolcrib serve` offers at `url`. It lists and calls like any other.

    - `api_key` is an API key or a JWT, and is the caller. `principal=` on a call needs the role `delegate`.
    - `cache` is a file, or an existing folder, that keeps the tool list for a start while the server is down.
    - `timeout_seconds` is how long one request may take.

    Raises `ToolcribError` if the server refuses the key, but not if it is down. Then `.stale` is true.
    """
    is_span = type(timeout_seconds) in (int, float) and 0 < timeout_seconds < 1e6
    expect(is_span, "timeout_seconds", "a number above 0", timeout_seconds)
    expect(isinstance(cache, str | PathLike | None), "cache", "a path", cache)
    connection = Connection(url, api_key, timeout_seconds)
    catalog = RemoteCatalog(connection, api_key, Path(cache).expanduser().absolute() if cache else None)
    try:
        catalog.listing(ANONYMOUS)
    except ToolcribError:
        if not catalog.problem:
            connection.close()
            raise
    return registry_on(RemoteBackend(connection, catalog))
