"""When two calls are the same call."""

from typing import Any

from toolcrib.base.calls import identity
from toolcrib.engine.call.state import CallState
from toolcrib.store.calls.durable_calls import Key
from toolcrib.store.db.database import digest


def fingerprint(call: CallState) -> str:
    """What an approval is bound to."""
    return digest(identity(call.principal), call.tool.name, call.tool.version, call.sent_arguments())


def key_of(call: CallState, arguments: dict[str, Any]) -> Key:
    """A key belongs to one caller. It leaves out the version, so that a retry survives a deployment."""
    return Key(
        digest(identity(call.principal), call.key),
        digest(call.key, call.tool.name, arguments),
        call.principal,
    )
