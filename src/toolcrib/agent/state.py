"""All that a run needs in order to go on, in this process or another."""

import base64
import json
from dataclasses import asdict, dataclass, field

from toolcrib.agent.run import RunStatus, Usage
from toolcrib.agent.tools import Listing
from toolcrib.base.calls import Media, Principal, Result, Status
from toolcrib.base.errors import StoreError
from toolcrib.base.messages import reason_data, reason_from
from toolcrib.base.questions import question_data, question_from
from toolcrib.base.scope import Scope
from toolcrib.store.principals import StoredPrincipal
from toolcrib.tools.providers.formats.common import Json, WireCall, encoded

_VERSION = 2


@dataclass(slots=True)
class OpenCall:
    """A call whose result the model has not read yet. It has one from the start, so no exit can unpair it."""

    call: WireCall
    result: Result
    awaited: bool = False
    """It was pending, and its outcome has yet to be fetched."""
    is_late: bool = False
    """Its outcome comes after the run's last pause, so a history that went on from there lacks it."""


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
    conversation: str = ""
    owner: tuple[str, str | None] | None = None
    """The id and tenant of the conversation's owner. None in a run that release 0.1 paused."""
    needs_deps: bool = False
    late_calls: list[OpenCall] = field(default_factory=list)
    """Those of `calls` that were late, once the model has read them."""
    pauses: list[str] = field(default_factory=list)
    """A digest of `Run.messages` at each pause, to tell those histories from newer ones."""
    has_moved_on: bool = False
    """`messages` is a newer history, in which `calls` have already been answered as pending."""

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "limit")

    def scope(self, run_id: str) -> Scope:
        owner = Principal(self.owner[0], tenant=self.owner[1]) if self.owner else self.caller.principal()
        return Scope(owner, self.conversation, run_id)

    def move_on(self, messages: list[Json]) -> None:
        """Take a history that went on while the run was paused."""
        self.calls, self.late_calls = [each for each in self.late_calls + self.calls if each.is_late], []
        self.messages, self.has_moved_on = messages, True

    def close_turn(self, messages: list[Json]) -> None:
        """`messages` holds the result of every call."""
        self.late_calls += [each for each in self.calls if each.is_late]
        self.messages, self.calls, self.has_moved_on = messages, [], False

    def note_pause(self) -> None:
        self.late_calls = []
        for each in self.calls:
            each.is_late = each.awaited

    def dumps(self) -> str:
        data = {name: getattr(self, name) for name in self.__slots__} | {
            "version": _VERSION,
            "caller": self.caller.data,
            "listing": asdict(self.listing),
            "calls": [_dumped(each) for each in self.calls],
            "late_calls": [] if self.has_ended else [_dumped(each) for each in self.late_calls],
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
            "late_calls": [_loaded(each) for each in data.get("late_calls", ())],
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
        "question": question_data(result.question),
        "media": [[encoded(media), media.mime_type, media.uri] for media in result.media],
        "awaited": each.awaited,
        "is_late": each.is_late,
    }


def _loaded(data: Json) -> OpenCall:
    media = tuple(Media(base64.b64decode(content), *rest) for content, *rest in data["media"])
    result = Result(Status(data["status"]), media=media, **data["result"])
    result.reason = reason_from(data.get("reason"))
    result.question = question_from(data.get("question"))
    call = WireCall(arguments=None, **data["call"])
    return OpenCall(call, result, data["awaited"], bool(data.get("is_late", data["awaited"])))
