"""What goes upstream of a client's request, besides its arguments.

Nothing of it is stored, so a call that runs from the queue has none.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import mcp_types as types

from toolcrib.base.scope import CURRENT
from toolcrib.engine.call.execution import Execution
from toolcrib.sources.mcp.link import Message
from toolcrib.tools.definitions.tool import ToolVersion

_FOR_US = {
    "progressToken",
    "toolcrib/conversation",
    types.PROTOCOL_VERSION_META_KEY,
    types.CLIENT_INFO_META_KEY,
    types.CLIENT_CAPABILITIES_META_KEY,
}
_RESERVED = re.compile(r"(toolcrib|[^./]+\.(modelcontextprotocol|mcp)(\.[^/]*)?)/", re.I)
"""These ask for what only the client's own connection could give, such as its log messages or a task."""


class Passed(NamedTuple):
    meta: Message
    shows_apps: bool


class Given:
    """What one request brings for the call that it names."""

    def __init__(self, tool: ToolVersion, meta: Mapping[str, Any], *, shows_apps: bool) -> None:
        self.tool, self.shows_apps = tool, shows_apps
        self._meta = {key: value for key, value in meta.items() if key not in _FOR_US}
        self.left_out = list(self._meta)

    def take_meta(self) -> Message:
        self.left_out = list(filter(_RESERVED.match, self._meta))
        return {key: value for key, value in self._meta.items() if not _RESERVED.match(key)}


_given: ContextVar[Given | None] = ContextVar("toolcrib_given", default=None)


@contextmanager
def giving(given: Given) -> Iterator[None]:
    token = _given.set(given)
    try:
        yield
    finally:
        _given.reset(token)


def passed() -> Passed:
    """For the running call. The policy's lookups, and calls that a handler makes, are not the client's."""
    given, running = _given.get(), CURRENT.get()
    if not (given and isinstance(running, Execution)):
        return Passed({}, False)
    call = running.call
    if call.name != given.tool.name or call.lookup or (call.scope and call.scope.within):
        return Passed({}, False)
    # An approval is for what the approver saw.
    return Passed({} if running.needs_approval else given.take_meta(), given.shows_apps)
