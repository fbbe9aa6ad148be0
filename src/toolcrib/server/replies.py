"""Plain ASGI reading and replying, for the parts that run before any framework."""

from collections.abc import Iterable, Mapping

from starlette.types import Message, Receive, Scope, Send

from toolcrib.base import reasons
from toolcrib.base.errors import ToolcribError
from toolcrib.base.messages import Reason, reason_data
from toolcrib.base.serialization import to_text

HEADER_BYTES = 64 << 10
"""Of a request's line and headers together. A token with hundreds of groups takes a quarter of it."""
_JSON = (b"content-type", b"application/json")


class Refusal(ToolcribError):
    """Ends a request before any call is made. Over HTTP it reads `{"detail": message, "reason": ...}`."""

    def __init__(
        self,
        status: int,
        message: str,
        headers: Mapping[str, str] | None = None,
        reason: Reason | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or reasons.HTTP.get(status, reasons.ERROR)()
        self.headers = dict(headers or {})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A refusal is also the ASGI app that sends it."""
        headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]
        await send_json(send, self.status, to_text(self.data()).encode(), headers)

    def data(self) -> dict[str, object]:
        return {"detail": str(self), "reason": reason_data(self.reason)}


async def send_json(
    send: Send, status: int, body: bytes, headers: Iterable[tuple[bytes, bytes]] = ()
) -> None:
    length = (b"content-length", b"%d" % len(body))
    await send({"type": "http.response.start", "status": status, "headers": [_JSON, length, *headers]})
    await send({"type": "http.response.body", "body": body})


async def read_body(receive: Receive, limit: int) -> bytes:
    parts, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal(400, "The connection closed before the request was complete.")
        parts.append(part := message.get("body", b""))
        if (size := size + len(part)) > limit:
            raise too_large(limit)
        if not message.get("more_body"):
            return b"".join(parts)


def replaying(body: bytes, receive: Receive) -> Receive:
    """For the next reader of a request whose body has been read."""
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def unauthorized(message: str) -> Refusal:
    return Refusal(401, message, {"www-authenticate": 'Bearer realm="toolcrib"'})


def unchecked(why: str) -> Refusal:
    return Refusal(503, f"The credential cannot be checked, since {why}. Try again.", {"retry-after": "1"})


def too_large(limit: int) -> Refusal:
    return Refusal(
        413, f"The request body is over the limit of {limit} bytes (request_bytes under [limits])."
    )


def headers_too_large() -> Refusal:
    return Refusal(
        431,
        f"The request's URL and headers are over the limit of {HEADER_BYTES} bytes.",
        reason=reasons.HTTP[413](),
    )


def route_path(scope: Scope) -> str:
    """The path below wherever the app is mounted."""
    path: str = scope["path"]
    root = scope.get("root_path")
    return path[len(root) :] if root and path.startswith(f"{root}/") else path
