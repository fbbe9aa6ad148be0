"""Rate limits for each caller and tool: in this process, or shared through Redis."""

import threading
import time
from collections import deque

from toolcrib.definitions.options import Rate
from toolcrib.errors import ToolcribError, log, needs_extra
from toolcrib.threads import ForkAware


class _Window:
    """A sliding window. Calls close in time share an entry, so a high limit takes no more memory."""

    __slots__ = ("count", "entries", "shared_until")

    def __init__(self) -> None:
        self.count = 0
        self.entries: deque[list[float]] = deque()  # When the calls leave the window, and how many.
        self.shared_until = 0.0


class LocalRates(ForkAware):
    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._windows: dict[tuple[str, str], _Window] = {}
        self._sweep_at = 1024

    def take(self, tool: str, caller: str, rate: Rate) -> float:
        """Count a call and return 0, or return the seconds until one is allowed."""
        with self._lock:
            now = time.monotonic()
            window = self._windows.get((tool, caller)) or self._open(tool, caller, now)
            entries, (calls, seconds) = window.entries, rate
            while entries and entries[0][0] <= now:
                window.count -= int(entries.popleft()[1])
            if window.count >= calls:
                return entries[0][0] - now
            window.count += 1
            if now < window.shared_until:
                last = entries[-1]
                last[0] = now + seconds
                last[1] += 1
            else:
                entries.append([now + seconds, 1])
                window.shared_until = now + seconds / 100
            return 0

    def _open(self, tool: str, caller: str, now: float) -> _Window:
        if len(self._windows) >= self._sweep_at:
            self._windows = {
                key: w for key, w in self._windows.items() if w.entries and w.entries[-1][0] > now
            }
            self._sweep_at = max(1024, 2 * len(self._windows))
        window = self._windows[tool, caller] = _Window()
        return window


class RedisRates:
    """One limit for all replicas. While Redis is down, each limits by itself and says so."""

    def __init__(self, url: str) -> None:
        if not url.startswith(("redis://", "rediss://", "redis+unix://")):
            raise ToolcribError("redis must be a URL like redis://host:6379/0.")
        with needs_extra("redis"):
            import limits
            import redis  # noqa: F401 - limits would only miss it later

        self._item = limits.RateLimitItemPerSecond
        self._storage = limits.storage.storage_from_string(url, socket_timeout=1, socket_connect_timeout=1)
        self._limiter = limits.strategies.MovingWindowRateLimiter(self._storage)
        self._retry_at = 0.0

    def is_up(self) -> bool:
        return bool(self._storage.check())

    def take(self, tool: str, caller: str, rate: Rate) -> float | None:
        """Like `LocalRates.take`, or None if Redis does not answer."""
        if time.monotonic() < self._retry_at:
            return None
        item, who = self._item(rate.calls, rate.seconds, "toolcrib"), repr((tool, caller))
        try:
            allowed = self._limiter.hit(item, who)
            wait = (
                0
                if allowed
                else max(0.001, self._limiter.get_window_stats(item, who).reset_time - time.time())
            )
        except Exception as error:  # noqa: BLE001 - the client's errors have no common root
            if not self._retry_at:
                log.warning("Redis cannot be reached (%s): rate limits hold for each process alone.", error)
            self._retry_at = time.monotonic() + 1
            return None
        self._retry_at = 0
        return wait
