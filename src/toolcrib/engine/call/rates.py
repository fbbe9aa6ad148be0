"""Rate limits for each caller and tool: in this process, or shared through Redis."""

import threading
import time
from collections import defaultdict
from collections.abc import Hashable

from toolcrib.base.errors import ToolcribError, log, needs_extra
from toolcrib.base.threads import ForkAware
from toolcrib.tools.definitions.options import Rate

# There is a sliding window for each caller and tool, so it is one flat list: the calls in it, until when new
# calls share its last entry, and then its entries, each the moment that it leaves and its number of calls.
# Most hold one call, and are then only the moment that it leaves.
_TOTAL, _SHARED_UNTIL, _OLDEST, _NEWEST = 0, 1, 2, -2


class LocalRates(ForkAware):
    """Calls close in time share an entry, so a high limit takes no more memory."""

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._windows: defaultdict[str, dict[Hashable, float | list[float]]] = defaultdict(dict)
        self._room = 1024  # New windows until the next sweep.

    def take(self, tool: str, caller: Hashable, rate: Rate) -> float:
        """Count a call and return 0, or return the seconds until one is allowed."""
        with self._lock:
            now, (calls, seconds) = time.monotonic(), rate
            windows = self._windows[tool]
            window = windows.get(caller)
            if window is None or (window if isinstance(window, float) else window[_NEWEST]) <= now:
                windows[caller] = now + seconds
                self._room -= window is None
                if not self._room:
                    self._sweep(now)
                return 0
            if isinstance(window, float):
                window = windows[caller] = [1, window - seconds * 0.99, window, 1]
            while window[_OLDEST] <= now:
                window[_TOTAL] -= window[_OLDEST + 1]
                del window[_OLDEST : _OLDEST + 2]
            if (total := window[_TOTAL]) >= calls:
                return window[_OLDEST] - now
            window[_TOTAL] = total + 1
            if now < window[_SHARED_UNTIL]:
                window[_NEWEST] = now + seconds
                window[-1] += 1
            else:
                window.extend((now + seconds, 1))
                window[_SHARED_UNTIL] = now + seconds / 100
            return 0

    def _sweep(self, now: float) -> None:
        for tool, windows in self._windows.items():
            self._windows[tool] = {
                caller: each
                for caller, each in windows.items()
                if (each if isinstance(each, float) else each[_NEWEST]) > now
            }
        self._room = max(1024, sum(map(len, self._windows.values())))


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

    def take(self, tool: str, caller: Hashable, rate: Rate) -> float | None:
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
