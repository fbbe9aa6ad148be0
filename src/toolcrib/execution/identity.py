"""When two calls are the same call."""

import json
from typing import Any

from toolcrib.execution.state import CallState
from toolcrib.store.durable_calls import Key


def fingerprint(call: CallState) -> str:
    """What an approval is bound to."""
    return _digest(call.principal.id, call.tool.name, call.tool.version, call.sent_arguments())


def key_of(call: CallState, arguments: dict[str, Any]) -> Key:
    """A key belongs to one caller. It leaves out the version, so that a retry survives a deployment."""
    return Key(
        _digest(call.principal.id, call.key), _digest(call.key, call.tool.name, arguments), call.principal
    )


def _digest(*parts: object) -> str:
    from hashlib import sha256

    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
