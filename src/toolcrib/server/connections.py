"""Dropping clients that stall. uvicorn itself times only the pause between two requests."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_SLOWEST_BYTES_PER_SECOND = 1024
"""A client that sends less falls behind, so that a byte now and then does not keep its connection."""


class Connection(HttpToolsProtocol):
    """The server calls `tick` on every connection now and then, which spares each request a timer."""

    _is_receiving = False
    _seconds_behind = 0.0
    _seconds_unread = 0.0
    _unsent_bytes = 0

    def on_message_begin(self) -> None:
        self._is_receiving = True
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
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
