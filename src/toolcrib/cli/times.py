"""Times as people write them in options."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from toolcrib.base import clock
from toolcrib.base.durations import duration_seconds
from toolcrib.base.errors import ToolcribError

TIME_HELP = "An age such as 30m, 12h or 90d, or a date and time such as 2026-01-31T08:00."


def read_time(text: str) -> datetime | timedelta:
    if re.fullmatch(r"0+[smhd]", text):
        return timedelta(0)
    with suppress(ToolcribError):
        return timedelta(seconds=duration_seconds("An age", text))
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ToolcribError(f"Cannot read the time {text!r}. {TIME_HELP}") from None


def read_deadline(text: str) -> datetime:
    """An age counts from now on."""
    when = read_time(text)
    if isinstance(when, timedelta):
        return clock.moment() + when
    if not 1970 < when.year < 3000:  # Beyond what every system's calendar can hold.
        raise ToolcribError(f"The time {text!r} is too far from today.")
    return when
