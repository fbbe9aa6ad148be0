"""What the formats share."""

import base64
import secrets
from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from toolcrib.base.calls import Media, Result
from toolcrib.base.errors import ToolcribError
from toolcrib.tools.providers.adapting import Shown

Json = dict[str, Any]
IMAGES = frozenset({"image/png", "image/jpeg", "image/webp", "image/gif"})
PDF = "application/pdf"
_REFUSALS = {
    *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
    # Gemini's
    *("safety", "prohibited_content", "blocklist", "spii", "recitation", "model_armor", "escalation"),
    *("image_safety", "image_prohibited_content", "image_recitation", "pup_limited_disabled"),
}


@dataclass(frozen=True, slots=True)
class WireCall:
    id: str
    name: str
    arguments: Any
    problem: str | None = None
    """Why the call must not run, in words for the model."""
    sent_name: str = ""
    """The name as the model wrote it, by which Gemini pairs a result with its call."""


Answers = Sequence[tuple[WireCall, Result]]


class Format(Protocol):
    def declare(self, tools: Sequence[Shown]) -> list[Json]: ...

    def read(self, reply: object) -> list[WireCall]: ...

    def answer(self, answers: Answers) -> list[Json]: ...


def get(source: object, *names: str) -> Any:
    """A field of a dict or of an SDK object, under the first of its spellings that is set."""
    for name in names:
        value = source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
        if value is not None:
            return value
    return None


def new_call(id: object, name: object, arguments: object, problem: str | None) -> WireCall:
    name = str(name or "")
    return WireCall(
        "" if id is None else str(id), name, {} if arguments is None else arguments, problem, name
    )


def own_id(call: Any, seen: set[str], key: str = "id") -> str:
    """The call's id, or a new one where a server sent none or one in `seen`.

    A new id is written into the call, since the caller replays that object beside our result.
    """
    id = get(call, key)
    if not isinstance(id, str) or not id or id in seen:
        id = f"call_{secrets.token_hex(12)}"
        if isinstance(call, MutableMapping):
            call[key] = id
        else:
            setattr(call, key, id)
    seen.add(id)
    return id


def is_refusal(reason: object) -> bool:
    """Whether the model or a content filter declined. Gateways pass on any API's word for that."""
    return str(reason).partition(":")[0].lower() in _REFUSALS


def unfinished(reason: object) -> str:
    """Why the calls of a reply that ended so do not run."""
    if is_refusal(reason):
        return f"Not run: the reply that held this call ended in a refusal ({reason})."
    return (
        f"Not run: the reply was cut off ({reason}), so its calls may be incomplete. "
        "Send the call again, with shorter arguments or fewer calls at once."
    )


def wrong_reply(reply: object, format: str, expected: str) -> ToolcribError:
    return ToolcribError(
        f"This {type(reply).__name__} is not a reply in the {format!r} format, which is {expected}. "
        "Name the format of the API that sent it; a stream must be assembled first."
    )


def failed(result: Result) -> bool:
    """A call that is still waiting has not failed, and a model that is told so would try it again."""
    return result.status not in ("ok", "pending", "running")


def split_media(
    result: Result, accepted: Collection[str], excess_of: Callable[[bytes], str | None] | None = None
) -> tuple[str, list[Media]]:
    """The result's text, which owns up to what the API cannot take, and the media that it can."""
    lines, taken = [result.text], []
    for media in result.media:
        if media.mime_type not in accepted:
            lines.append(f"[The {media.mime_type} cannot be shown here.]")
        elif excess_of and media.mime_type in IMAGES and (excess := excess_of(media.data)):
            lines.append(f"[The {media.mime_type} cannot be shown here: {excess}.]")
        else:
            taken.append(media)
    return "\n".join(lines), taken


def encoded(media: Media) -> str:
    return base64.b64encode(media.data).decode()
