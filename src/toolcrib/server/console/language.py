"""Text and times in a reader's language and zone."""

import re
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from toolcrib.api.host import Record
from toolcrib.approvals.terminal import NAMING
from toolcrib.base import clock, reasons
from toolcrib.base.calls import Status
from toolcrib.base.messages import LANGUAGES, Phrase, Reason, render
from toolcrib.server.console.labels import LABELS
from toolcrib.server.console.rendering import reveal

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DAY = Phrase("{day} {name}", "{month}月{day}日")
_DAY_AND_YEAR = Phrase("{day} {name} {year}", "{year}年{month}月{day}日")


class Translator:
    """Text and times for one reader."""

    def __init__(self, language: str, zone: str) -> None:
        self.language = language
        self.zone = _zone(zone)

    def translate(self, en: str, zh: str, /, **values: object) -> str:
        """For a phrase that is written where it is shown. In a template it is called `_`."""
        return Phrase(en, zh)(self.language, **values)

    def label(self, kind: str, code: str) -> str:
        """The name of a status, a risk or the like. One that we do not know is shown as its code."""
        phrase = LABELS[kind].get(code)
        return phrase(self.language) if phrase else code

    def meaning(self, record: Record) -> str:
        """What has become of a call, in a sentence."""
        exact = LABELS["exact meaning"].get(record.reason.code) if record.reason else None
        return exact(self.language) if exact else self.label("meaning", record.status)

    def reason(self, reason: Reason | None) -> str:
        """Empty where there is none, or its text is somebody else's."""
        return render(reason, self.language) if reason else ""

    def sentence(self, reason: Reason) -> Markup:
        """One of a call's `why`. What a model or a stranger wrote is set apart from our own words."""

        def show(name: str, value: Any) -> str:
            if name == "at":
                at = datetime.fromisoformat(value)
                day = "" if self.day(at) == self.day(clock.moment()) else f"{self.day(at)} "
                return day + self.clock(at, seconds=False)
            if name not in (*NAMING, "value", "approval"):
                return escape(value)
            return Markup('<bdi><code class="{}">{}</code></bdi>').format(name, reveal(str(value)))

        return Markup(render(reason, self.language, show))

    def cause(self, record: Record) -> str:
        """What the caller got, for operators: of a crash, the model is told only that it happened."""
        if record.told:
            return self.reason(record.told.reason) or record.told.text
        if record.status is Status.OK:
            return record.text
        if reasons.TOOL_FAILED.matches(record.reason) and record.detail:
            frames_and_error = record.detail.rpartition("\n  ")[2]
            return frames_and_error.partition("\n")[2].strip() or record.detail
        return self.reason(record.reason) or record.text

    def day(self, moment: datetime) -> str:
        at = moment.astimezone(self.zone)
        form = _DAY if at.year == clock.moment().astimezone(self.zone).year else _DAY_AND_YEAR
        return form(self.language, year=at.year, month=at.month, name=_MONTHS[at.month - 1], day=at.day)

    def clock(self, moment: datetime, *, seconds: bool = True) -> str:
        return moment.astimezone(self.zone).strftime("%H:%M:%S" if seconds else "%H:%M")

    def duration(self, ms: float | None) -> str:
        if ms is None:
            return "–"
        if ms < 1000:
            return self.translate("{n} ms", "{n} 毫秒", n=_short(ms))
        if ms < 120_000:
            return self.translate("{n} s", "{n} 秒", n=_short(ms / 1000))
        return self.translate("{n} min", "{n} 分钟", n=_short(ms / 60_000))


def preferred_language(accept_language: str) -> str:
    """The first of ours in a browser's list, which browsers send in order of preference."""
    wanted = (part.strip()[:2].lower() for part in accept_language.split(","))
    return next((language for language in wanted if language in LANGUAGES), "en")


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}" if number >= 0.01 else "0"


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if re.fullmatch(r"[\w+/-]{1,64}", name) else UTC
    except (LookupError, ValueError, OSError):
        return UTC
