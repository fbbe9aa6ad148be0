"""English and Simplified Chinese. The English text is the key to `zh.toml`."""

import re
import tomllib
from datetime import UTC, datetime, tzinfo
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

from toolcrib.api.host import Record
from toolcrib.base import reasons
from toolcrib.base.messages import Reason, render
from toolcrib.server.console.labels import LABELS

LANGUAGES = ("en", "zh")

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class Translator:
    """Text and times for one reader."""

    def __init__(self, language: str, zone: str) -> None:
        self.language = language
        self.zone = _zone(zone)
        self._chinese = language == "zh"

    def translate(self, text: str, /, **values: object) -> str:
        return (catalog().get(text, text) if self._chinese else text).format(**values)

    def label(self, kind: str, code: str) -> str:
        """The name of a status, a risk or the like. One that we do not know is shown as its code."""
        text = LABELS[kind].get(code)
        return code if text is None else self.translate(text)

    def reason(self, reason: Reason | None) -> str:
        """Empty where there is none, or its text is somebody else's."""
        return render(reason, self.language) if reason else ""

    def cause(self, record: Record) -> str:
        """Why a call did not succeed, for operators: of a crash, the model is told only that it happened."""
        if reasons.TOOL_FAILED.matches(record.reason) and record.detail:
            frames_and_error = record.detail.rpartition("\n  ")[2]
            return frames_and_error.partition("\n")[2].strip() or record.detail
        return self.reason(record.reason) or record.text

    def day(self, moment: datetime) -> str:
        at = moment.astimezone(self.zone)
        is_this_year = at.year == datetime.now(self.zone).year
        if self._chinese:
            return f"{'' if is_this_year else f'{at.year}年'}{at.month}月{at.day}日"
        return f"{at.day} {_MONTHS[at.month - 1]}{'' if is_this_year else f' {at.year}'}"

    def clock(self, moment: datetime, *, seconds: bool = True) -> str:
        return moment.astimezone(self.zone).strftime("%H:%M:%S" if seconds else "%H:%M")

    def duration(self, ms: float | None) -> str:
        if ms is None:
            return "–"
        if ms < 1000:
            return self.translate("{n} ms", n=_short(ms))
        if ms < 120_000:
            return self.translate("{n} s", n=_short(ms / 1000))
        return self.translate("{n} min", n=_short(ms / 60_000))


def preferred_language(accept_language: str) -> str:
    """The first of ours in a browser's list, which browsers send in order of preference."""
    wanted = (part.strip()[:2].lower() for part in accept_language.split(","))
    return next((language for language in wanted if language in LANGUAGES), "en")


@cache
def catalog() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("zh.toml").read_text(encoding="utf-8"))


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}" if number >= 0.01 else "0"


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if re.fullmatch(r"[\w+/-]{1,64}", name) else UTC
    except (LookupError, ValueError, OSError):
        return UTC
