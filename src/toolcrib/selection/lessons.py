"""What is kept of a task: its terms, without those that look like an id, an address or a number."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from toolcrib.selection.task import shortened
from toolcrib.selection.terms import terms
from toolcrib.store.lessons import Lesson

_MOST_TERMS = 64
_MOST_COMPANIONS = 8

_NUMERALS = "零〇一二两三四五六七八九十百千万亿幺壹贰叁肆伍陆柒捌玖拾佰仟"
_STREETS = "street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln|(?-i:Drive|Dr|Way|Court|Place|Square|Terrace)"
_CITY = r"\w{2,3}(?<![超股上都个])市"  # Not 超市 or 股市.
_DISTRICT = r"\w{1,3}(?<![社小地时园景])[区县镇]"
_STREET = "(?:路|街|大道|巷|弄|胡同|村)"
# Chinese has no spaces to show where a name begins, so a character or two before it may go too.
_ADDRESS = re.compile(
    rf"\d\w{{0,5}},? (?:[a-z.]{{1,20}} ){{1,3}}(?:{_STREETS})\b(?-i:,? [A-Z][a-z]+){{0,3}}"
    rf"|(?:\w{{2,3}}省{_CITY}(?:{_DISTRICT})?|{_CITY}{_DISTRICT})(?:\w{{1,6}}?{_STREET})?"
    rf"|(?:\w{{2,3}}[省市区县镇])?\w{{1,4}}{_STREET} ?[\d{_NUMERALS}]{{1,6}} ?号"
    r"|https?://\S+?(?=[\s,;。、]|$)"
    r"|\w{1,4}@[\w-]{1,63}\.[a-z]",
    re.IGNORECASE,
)
# One ends at a space or at Chinese text, so "退款给A1" keeps its verb.
_TOKEN = re.compile(r"[^\s\u2e80-\U0003ffff]+")
_VALUE = re.compile(
    r"[\d@/\\=_#]|\w[.:]\w|\w{21}|\w-\w+-\w+-\w|[a-fA-F]{8}|[A-Z]{2}-[A-Z]|(?:[a-z][A-Z]+){2}"
    r"|\b[A-Z]{6}\b|\w-\w{14}"
)
_CHINESE_NUMBER = re.compile(f"[{_NUMERALS}]+")


def terms_to_learn(task: str) -> list[str]:
    """Sorted, so that their order does not give the text away."""
    # What is left of an address counts as a number, which takes the rest of its token with it.
    text = _ADDRESS.sub("0", unicodedata.normalize("NFKC", shortened(task)))
    text = _TOKEN.sub(lambda token: " " if _VALUE.search(token[0]) else token[0], text)
    return sorted(list(dict.fromkeys(terms(_CHINESE_NUMBER.sub(" ", text))))[:_MOST_TERMS])


def lessons_by_tool(tasks: Iterable[tuple[str, str, Sequence[str]]]) -> dict[str, list[Lesson]]:
    """From the caller, the text and the tools of each task."""
    lessons: dict[str, list[Lesson]] = {}
    for caller, text, tools in tasks:
        kept = terms_to_learn(text)
        for tool in tools:
            companions = [other for other in tools if other != tool][:_MOST_COMPANIONS]
            if kept or companions:
                lessons.setdefault(tool, []).append(Lesson(caller, kept, companions))
    return lessons
