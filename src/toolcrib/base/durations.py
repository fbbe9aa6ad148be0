"""Lengths of time, as people write them in a config or a command."""

import re

from toolcrib.base.errors import ToolcribError

_UNITS = {
    name: seconds
    for names, seconds in (
        ("s sec secs second seconds 秒", 1),
        ("m min mins minute minutes 分 分钟", 60),
        ("h hour hours 小时", 3600),
        ("d day days 天 日", 86400),
        ("w week weeks 周", 7 * 86400),
    )
    for name in names.split()
}


def seconds_in(text: str) -> float | None:
    """Reads "1 day", "90d", "week" or "12 小时". None for what is no length of time."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)? *(\w+)", text.strip())
    if not match or match[2] == "M":  # It may be meant as a month.
        return None
    seconds = float(match[1] or 1) * _UNITS.get(match[2].lower(), 0)
    return seconds if 0 < seconds < 1e10 else None


def duration_seconds(name: str, text: object) -> float:
    """`name` is the setting's, for the error."""
    if not (seconds := isinstance(text, str) and seconds_in(text)):
        raise ToolcribError(
            f"{name} must be a number of seconds, minutes, hours, days or weeks, "
            f"such as '30 days', not {text!r}."
        )
    return seconds
