"""Lengths of time, as people write them in a config or a command."""

import re

from toolcrib.base.errors import ToolcribError

_UNITS = {
    name: seconds
    for names, seconds in (
        ("s sec second seconds 秒", 1),
        ("m min minute minutes 分 分钟", 60),
        ("h hour hours 小时", 3600),
        ("d day days 天 日", 86400),
        ("w week weeks 周", 7 * 86400),
    )
    for name in names.split()
}


def duration_seconds(name: str, text: object) -> float:
    """Reads "1 day", "90d" or "12 小时". `name` is the setting's, for the error."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)? *(\w+)", text.strip()) if isinstance(text, str) else None
    # Not a capital M, which may be meant as a month.
    unit = _UNITS.get(match[2].lower()) if match and match[2] != "M" else None
    if not match or not unit or not 0 < (seconds := float(match[1] or 1) * unit) < 1e10:
        raise ToolcribError(
            f"{name} must be a number of seconds, minutes, hours, days or weeks, "
            f"such as '30 days', not {text!r}."
        )
    return seconds
