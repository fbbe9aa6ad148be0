"""Assembles a Chat Completions stream, also from servers that leave out or reuse indexes and ids."""

from dataclasses import dataclass, field

from toolcrib.agent.apis.base import as_object
from toolcrib.providers.formats.common import Json
from toolcrib.providers.problems import compact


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
        return "".join(self.pieces)

    @property
    def whole(self) -> bool:
        return as_object(self.arguments) is not None


class ChatAssembler:
    def __init__(self) -> None:
        self._reply: Json = {}
        self._message: Json = {}
        self._calls: list[_Call] = []
        self._finish_reason = "incomplete"

    def add(self, chunk: Json) -> str:
        self._reply |= {key: chunk[key] for key in ("id", "usage") if chunk.get(key)}
        choice: Json = next((c for c in chunk.get("choices", ()) if not c.get("index")), {})
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta", {})
        for key, value in delta.items():
            if key == "tool_calls":
                for call in value:
                    self._add_to_call(call)
            elif isinstance(value, str | list) and type(self._message.get(key)) is type(value):
                self._message[key] += value
            else:
                self._message[key] = value
        text = delta.get("content") or delta.get("refusal")
        return text if isinstance(text, str) else ""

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
        return self._reply | {"choices": [{"message": message, "finish_reason": self._finish_reason}]}


def _starts_another(call: _Call, id: str, name: str, piece: str) -> bool:
    if id and call.id and id != call.id:
        # A few servers make up a new id for every piece, but then they do not name the tool again.
        return bool(name) or (call.whole and bool(piece.strip()))
    if name and call.name and name != call.name:
        return bool(call.pieces or id)  # Or else the name itself is coming in pieces.
    return (bool(name) or call.named_again) and piece.lstrip().startswith("{") and call.whole
