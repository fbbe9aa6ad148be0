"""Assembles a Chat Completions stream, also from servers that leave out or reuse indexes and ids."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import jiter

from toolcrib.agent.apis.base import as_object
from toolcrib.tools.providers.formats.common import Json
from toolcrib.tools.providers.problems import compact

# For each type of block that comes in fragments, the field that grows. Encrypted reasoning comes whole.
_GROWING = {"text": "text", "thinking": "thinking", "reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass(slots=True)
class _Call:
    index: int | None
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    named_again: bool = False
    """Its name came again after its last piece, which may announce a second call of the same tool."""

    @property
    def arguments(self) -> str:
        """The pieces joined. Some gateways open with `{}`, and some send all so far in each piece."""
        pieces = self.pieces
        with suppress(ValueError):
            jiter.from_json((joined := "".join(pieces)).encode())
            return joined
        if len(pieces) > 1 and pieces[0].strip() == "{}":
            pieces = pieces[1:]
        is_cumulative = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
        return "".join(pieces[-1:] if is_cumulative else pieces)

    @property
    def only_opened(self) -> bool:
        return len(self.pieces) == 1 and self.pieces[0].strip() == "{}"

    @property
    def whole(self) -> bool:
        return as_object(self.arguments) is not None


class ChatAssembler:
    def __init__(self) -> None:
        self._reply: Json = {}
        self._message: Json = {}
        self._calls: list[_Call] = []
        self._finish: Json = {"finish_reason": "incomplete"}

    def add(self, chunk: Json) -> str:
        self._reply |= {key: chunk[key] for key in ("id", "usage") if chunk.get(key)}
        choice: Json = next((c for c in chunk.get("choices", ()) if not c.get("index")), {})
        self._finish |= {k: choice[k] for k in ("finish_reason", "native_finish_reason") if choice.get(k)}
        delta = choice.get("delta", {})
        for key, value in delta.items():
            if key == "tool_calls":
                for call in value:
                    self._add_to_call(call)
            elif key == "content" and list in (type(value), type(self._message.get(key))):
                self._message[key] = _with_fragments(_chunks(self._message.get(key)), _chunks(value))
            elif key == "reasoning_details" and isinstance(value, list):
                self._message[key] = _with_fragments(self._message.get(key, []), value)
            elif isinstance(value, str | list) and type(self._message.get(key)) is type(value):
                self._message[key] += value
            else:
                self._message[key] = value
        return text_of(delta.get("content") or delta.get("refusal"))

    def _add_to_call(self, delta: Json) -> None:
        function = delta.get("function", {})
        index, id, name = delta.get("index"), delta.get("id") or "", function.get("name") or ""
        piece = function.get("arguments") or ""
        piece = piece if isinstance(piece, str) else compact(piece)
        peers = [call for call in self._calls if index is None or call.index == index]
        call = next((call for call in reversed(peers) if id and call.id == id), peers[-1] if peers else None)
        if call is None or _starts_another(call, id, name, piece):
            call = _Call(index, id, name or (call.name if call and call.named_again else ""))
            self._calls.append(call)
        elif name == call.name:
            call.named_again = True
        else:
            call.name += name
        call.id = call.id or id
        if piece:
            call.pieces.append(piece)
            call.named_again = False
        call.extra |= {k: v for k, v in delta.items() if k not in ("index", "id", "type", "function")}

    def reply(self) -> Json:
        calls: list[Json] = []
        for position, call in enumerate(self._calls):
            # Some servers end by sending a call once more, whole. Run twice, it would have two effects.
            same = (call.index, call.id, call.name, call.arguments)
            if call.id and any((c.index, c.id, c.name, c.arguments) == same for c in self._calls[:position]):
                continue
            if call.name or call.pieces:
                function = {"name": call.name, "arguments": call.arguments}
                calls.append({"id": call.id, "type": "function", "function": function} | call.extra)
        message = self._message | {"role": "assistant", "tool_calls": calls}
        return self._reply | {"choices": [{"message": message} | self._finish]}


def _starts_another(call: _Call, id: str, name: str, piece: str) -> bool:
    if id and call.id and id != call.id:
        # A few servers make up a new id for every piece, but then they do not name the tool again.
        return bool(name) or (call.whole and not call.only_opened and bool(piece.strip()))
    if name and call.name and name != call.name:
        return bool(call.pieces or id)  # Or else the name itself is coming in pieces.
    if call.id and call.only_opened:
        return False
    return (bool(name) or call.named_again) and piece.lstrip().startswith("{") and call.whole


def text_of(content: object) -> str:
    """A message's words. Mistral sends them as a list of chunks, with its thinking."""
    return "".join(chunk.get("text", "") for chunk in _chunks(content) if chunk.get("type") == "text")


def _chunks(content: object) -> list[Any]:
    if isinstance(content, str) and content:
        return [{"type": "text", "text": content}]
    return content if isinstance(content, list) else []


def _with_fragments(blocks: list[Json], fragments: list[Json]) -> list[Json]:
    """Join each fragment to the block that it continues. APIs take back only whole blocks."""
    for fragment in fragments:
        key = _GROWING.get(fragment.get("type", ""))
        if not (key and blocks and _continues(blocks[-1], fragment, key)):
            blocks.append(dict(fragment))
            continue
        last, old, new = blocks[-1], blocks[-1].get(key), fragment.get(key)
        last |= {name: value for name, value in fragment.items() if value is not None and value != ""}
        if old and new:
            last[key] = _with_fragments(old, new) if isinstance(old, list) else old + new
        elif old:
            last[key] = old
    return blocks


def _continues(block: Json, fragment: Json, key: str) -> bool:
    if block.get("signature") and fragment.get(key):  # A signature ends a block, whatever the index says.
        return False
    return all(
        block[name] == fragment[name]
        for name in ("type", "index", "id")
        if block.get(name) is not None and fragment.get(name) is not None
    )
