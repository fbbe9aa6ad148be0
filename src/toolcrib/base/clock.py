"""The one clock that the package reads, which tests can move."""

import time

offset = 0.0


def now() -> float:
    return time.time() + offset
