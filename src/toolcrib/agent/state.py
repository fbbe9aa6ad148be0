"""All that a run needs in order to go on, in this process or another."""

import base64
import json
from dataclasses import asdict, dataclass, field

from toolcrib import compat
from toolcrib.agent.run import RunStatus, Usage
from toolcrib.agent.tools import Listing
from toolcrib.calls import Media, Result, Status
from toolcrib.errors import StoreError
from toolcrib.messages import reason_data, reason_from
from toolcrib.providers.formats.common import Json, WireCall, encoded
from toolcrib.store.principals import StoredPrincipal

_VERSION = 2


@dataclass(slots=True)
class OpenCall:
    """A call whose result the model has not read yet. It has one from the start, so no exit can unpair it."""

    call: WireCall
    result: Result
    awaited: bool = False
    """It was pending, and its outcome has yet to be fetched."""


@dataclass(slots=True, kw_only=True)
class State:
    format: str
    caller: StoredPrincipal
    system: str | None
    listing: Listing
    messages: list[Json]
    calls: list[OpenCall] = field(default_factory=list)
    tools_allowed: bool = True
    status: RunStatus = "running"
    output: str = ""
    reason: str = ""
    usage: Usage = field(default_factory=Usage)

    def dumps(self) -> str:
        data = {name: getattr(self, name) for name in self.__slots__} | {
            "version": _VERSION,
            "caller": self.caller.data,
            "listing": asdict(self.listing),
            "calls": [_dumped(each) for each in self.calls],
            "usage": asdict(self.usage),
        }
        return json.dumps(data, default=str, skipkeys=True)

    @classmethod
    def loads(cls, text: str) -> "State":
        data = json.loads(text)
        if data.pop("version") > _VERSION:
            raise StoreError("This run was paused by a newer toolcrib. Upgrade toolcrib to resume it.")
        data |= {
            "caller": StoredPrincipal(data["caller"]),
            "listing": Listing(**data["listing"]),
            "calls": [_loaded(each) for each in data["calls"]],
            "usage": Usage(**data["usage"]),
        }
        return cls(**data)


def _dumped(each: OpenCall) -> Json:
    call, result = each.call, each.result
    return {
        "call": {"id": call.id, "name": call.name, "sent_name": call.sent_name},
        "status": result.status,
        "result": {"text": result.text, "id": result.id},
        "reason": reason_data(result.reason),
        "media": [[encoded(media), media.mime_type, media.uri] for media in result.media],
        "awaited": each.awaited,
    }


def _loaded(data: Json) -> OpenCall:
    media = tuple(Media(base64.b64decode(content), *rest) for content, *rest in data["media"])
    result = Result(Status(data["status"]), media=media, **data["result"])
    result.reason = reason_from(data["reason"]) if "reason" in data else compat.reason_of(result, by_id=False)
    return OpenCall(WireCall(arguments=None, **data["call"]), result, data["awaited"])
