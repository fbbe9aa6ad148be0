"""uvicorn's HTTP protocol, made to drop clients that stall or whose headers never end."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from toolcrib.base.serialization import to_text
from toolcrib.server.replies import HEADER_BYTES, headers_too_large

_SLOWEST_BYTES_PER_SECOND = 1024
"""A client that sends less falls behind, so that a byte now and then does not keep its connection."""


class Protocol(HttpToolsProtocol):
    """The server calls `tick` on every connection now and then, which spares each request a timer."""

    _is_receiving = False
    _seconds_behind = 0.0
    _seconds_unread = 0.0
    _unsent_bytes = 0
    _header_bytes = 0
    """What has come since the last part that was whole. The parser keeps it all, at a growing cost."""

    def data_received(self, data: bytes) -> None:
        if self._header_bytes > HEADER_BYTES:
            return  # Read and dropped, since closing now could take the refusal with it.
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > HEADER_BYTES and not self.transport.is_closing():
            self._refuse_headers()

    def _refuse_headers(self) -> None:
        if self.cycle and not self.cycle.response_complete:
            return self.transport.abort()
        body = to_text(headers_too_large().data()).encode()
        self.transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(body), body)
        )
        return self.transport.write_eof()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_message_begin(self) -> None:
        self._is_receiving = True
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        self._seconds_behind = max(self._seconds_behind - len(body) / _SLOWEST_BYTES_PER_SECOND, 0)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_receiving, self._seconds_behind = False, 0
        super().on_message_complete()

    def tick(self, seconds: float, timeout_seconds: float) -> None:
        """Count `seconds` against a client that we wait for, to send its request or to read our reply."""
        if self._awaits_request():
            self._seconds_behind += seconds
        unsent = self.transport.get_write_buffer_size()
        self._seconds_unread = self._seconds_unread + seconds if 0 < self._unsent_bytes <= unsent else 0
        self._unsent_bytes = unsent
        if max(self._seconds_behind, self._seconds_unread) > timeout_seconds:
            self.transport.abort()

    def _awaits_request(self) -> bool:
        if self._is_receiving:
            return not self.flow.read_paused
        is_idle = self.cycle is None or self.cycle.response_complete
        # Any byte ends uvicorn's own timer, even one that begins no request.
        return is_idle and self.timeout_keep_alive_task is None and not self._unsent_bytes
