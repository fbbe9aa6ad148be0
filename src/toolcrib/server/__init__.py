"""The registry as a service: REST, MCP and the web console in one ASGI app."""

from typing import TYPE_CHECKING

from toolcrib.base.errors import needs_extra

__all__ = ["create_app"]

if TYPE_CHECKING:
    from toolcrib.server.app import create_app
else:

    def __getattr__(name: str) -> object:
        # On first use, so that MCP over stdio can live in this package without the web stack.
        if name != "create_app":
            raise AttributeError(f"module 'toolcrib.server' has no attribute {name!r}")
        with needs_extra("server"):
            from toolcrib.server.app import create_app
        return create_app
