"""The one clock that the package reads, which tests can move."""

import time
from datetime import UTC, datetime

offset = 0.0


def now() -> float:
    return time.time() + offset


def moment() -> datetime:
    return datetime.fromtimestamp(now(), UTC)
