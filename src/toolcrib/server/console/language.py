"""English and Simplified Chinese. The English text is the key to `zh.toml`."""

import re
import tomllib
from datetime import UTC, datetime, tzinfo
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

from toolcrib.messages import Reason, render
from toolcrib.server.console.labels import LABELS

LANGUAGES = ("en", "zh")

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_LONGEST_RELAYED = 600


class Words:
    """Text and times for one reader."""

    def __init__(self, language: str, zone: str) -> None:
        self.language = language
        self.zone = _zone(zone)
        self._chinese = language == "zh"

    def say(self, text: str, /, **values: object) -> str:
        return (catalog()["pages"].get(text, text) if self._chinese else text).format(**values)

    def label(self, kind: str, code: str) -> str:
        """The name of a status, a risk or the like. One that we do not know stands for itself."""
        text = LABELS[kind].get(code)
        return code if text is None else self.say(text)

    def reason(self, reason: Reason | None) -> str:
        """Empty where there is none, or its text is somebody else's."""
        return render(reason, self.language) if reason else ""

    def relay(self, text: str) -> str:
        """A message that the library wrote, in the reader's language if it is one that we know."""
        if self._chinese and len(text) <= _LONGEST_RELAYED:
            for pattern, translation in _relayed():
                if found := pattern.fullmatch(text):
                    parts = found.groupdict()
                    return translation.format(
                        **{
                            name: self.relay(part) if name == "phrase" else part
                            for name, part in parts.items()
                        }
                    )
        return text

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
            return self.say("{n} ms", n=_short(ms))
        if ms < 120_000:
            return self.say("{n} s", n=_short(ms / 1000))
        return self.say("{n} min", n=_short(ms / 60_000))


def preferred_language(accept_language: str) -> str:
    """The first of ours in a browser's list, which browsers send in order of preference."""
    wanted = (part.strip()[:2].lower() for part in accept_language.split(","))
    return next((language for language in wanted if language in LANGUAGES), "en")


@cache
def catalog() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("zh.toml").read_text(encoding="utf-8"))


@cache
def _relayed() -> list[tuple[re.Pattern[str], str]]:
    return [
        (re.compile(re.sub(r"\\\{(\w+)\\\}", _blank, re.escape(text)), re.DOTALL), translation)
        for text, translation in catalog()["relayed"].items()
    ]


def _blank(name: re.Match[str]) -> str:
    return f"(?P<{name[1]}>{'[A-Za-z]+' if name[1] == 'word' else '.+?'})"


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}" if number >= 0.01 else "0"


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if re.fullmatch(r"[\w+/-]{1,64}", name) else UTC
    except (LookupError, ValueError, OSError):
        return UTC
