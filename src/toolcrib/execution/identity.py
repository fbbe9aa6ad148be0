"""When two calls are the same call."""

from typing import Any

from toolcrib.calls import identity
from toolcrib.execution.state import CallState
from toolcrib.store.database import digest
from toolcrib.store.durable_calls import Key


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
