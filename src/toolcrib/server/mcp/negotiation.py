"""Answering a client that accepts JSON or an event stream, but not both as the protocol demands."""

from functools import lru_cache
from typing import NamedTuple

from pydantic_core import from_json
from starlette.types import Message, Send

from toolcrib.server.mcp.fast_path import STREAM_HEADERS, as_event
from toolcrib.server.replies import send_json

BOTH = b"application/json, text/event-stream"


class Accepted(NamedTuple):
    json: bool
    stream: bool


@lru_cache(256)
def accepted(header: bytes) -> Accepted:
    """No header means that anything will do."""
    kinds = {each.partition(b";")[0].strip() for each in (header or b"*/*").lower().split(b",")}
    return Accepted(
        json=not kinds.isdisjoint((b"*/*", b"application/*", b"application/json")),
        stream=not kinds.isdisjoint((b"*/*", b"text/*", b"text/event-stream")),
    )


def converting(send: Send, wanted: Accepted) -> Send:
    """Turns a successful answer into the wanted type. Of a stream, only its reply is kept."""
    headers: list[tuple[bytes, bytes]] | None = None
    chunks: list[bytes] = []

    async def convert(message: Message) -> None:
        nonlocal headers
        if message["type"] == "http.response.start" and message["status"] == 200:
            is_stream = dict(message["headers"]).get(b"content-type", b"").startswith(b"text/event-stream")
            if is_stream != wanted.stream:
                headers = [(name, value) for name, value in message["headers"] if name.startswith(b"mcp-")]
                return
        if headers is None:
            await send(message)
            return
        chunks.append(message.get("body", b""))
        if message.get("more_body"):
            return
        body = b"".join(chunks)
        if wanted.stream:
            await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS + headers})
            await send({"type": "http.response.body", "body": as_event(body)})
        else:
            data = (line[5:].strip() for line in reversed(body.splitlines()) if line.startswith(b"data:"))
            reply = next((each for each in data if each and "method" not in from_json(each)), b"")
            await send_json(send, 200 if reply else 202, reply, headers)

    return convert
