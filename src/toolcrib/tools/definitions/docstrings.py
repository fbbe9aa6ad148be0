"""A docstring, split into the tool's description and those of its parameters.

Google, NumPy and Sphinx styles, in English or Chinese, alone or mixed. Docstring libraries are of no use
for the Chinese forms, and drop the prose that follows a section.
"""

import inspect
import re
import textwrap
from collections.abc import Collection
from typing import NamedTuple

_PARAMETERS = (
    "args|arguments|parameters|params|keyword args|keyword arguments|other parameters|attributes|fields"
    "|参数|参数说明|参数列表|入参|输入参数|请求参数|关键字参数|属性|字段|參數"
)
_OUTCOMES = (
    "returns?|yields?|raises?|throws|exceptions|warns"
    "|返回|返回值|返回结果|返回说明|出参|异常|抛出|抛出异常|引发|回傳|異常"
)
_HEADING = re.compile(rf"(?:({_PARAMETERS})|{_OUTCOMES})\s*(?:([:：])\s*(.*))?", re.IGNORECASE)
_UNDERLINE = re.compile(r"\s*[-=]{3,}\s*")
_FIELD = re.compile(
    r"[:@](?:(param|parameter|arg|argument|key|keyword|ivar|var)|type|vartype|returns?|rtype|raises?|yields?)"
    r"\b([^:：]*)[:：]?\s*(.*)"
)
_NAME = r"[*\\`]*\w+[*`]*"
_ENTRY = re.compile(
    rf"(?:[-*•]\s+)?({_NAME}(?:\s*[,，、]\s*{_NAME})*)\s*(?:[(（].*?[)）]\s*)?(?:(?:[:：]|--?\s|—+)\s*(.*))?"
)


class Docstring(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docstring(text: str | None, names: Collection[str]) -> Docstring:
    """What `text` says of the whole and of each of `names`. What is returned or raised is left out."""
    lines = inspect.cleandoc(text or "").splitlines()
    prose: list[str] = []
    described: dict[str, str] = {}
    at = 0
    while at < len(lines):
        line = lines[at].strip()
        heading = _HEADING.fullmatch(line)
        if field := _FIELD.fullmatch(line):
            end = _end_of_indented(lines, at)
            if field[1] and field[2].split():
                described[field[2].split()[-1].strip("\\*")] = _joined(field[3], lines[at + 1 : end])
        elif heading and _is_underlined(lines, at):
            end = next((i for i in range(at + 2, len(lines)) if _is_underlined(lines, i)), len(lines))
            if heading[1]:
                prose += _read_entries(lines[at + 2 : end], names, described, types_inline=True)
        # On the first line, "Returns: the order" is all the description there is.
        elif heading and heading[2] and (at or heading[1]):
            end = _end_of_section(lines, at)
            if heading[1]:
                inline = [heading[3]] if heading[3] else []
                body = inline + textwrap.dedent("\n".join(lines[at + 1 : end])).splitlines()
                prose += _read_entries(body, names, described, types_inline=False)
        else:
            end = at + 1
            prose.append(lines[at].rstrip())
        at = end
    return Docstring(re.sub(r"\n{3,}", "\n\n", "\n".join(prose)).strip(), described)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_underlined(lines: list[str], at: int) -> bool:
    return at + 1 < len(lines) and bool(lines[at].strip() and _UNDERLINE.fullmatch(lines[at + 1]))


def _end_of_indented(lines: list[str], at: int) -> int:
    end = at + 1
    for index in range(end, len(lines)):
        if lines[index].strip():
            if _indent(lines[index]) <= _indent(lines[at]):
                break
            end = index + 1
    return end


def _end_of_section(lines: list[str], at: int) -> int:
    end = _end_of_indented(lines, at)
    # Entries level with their heading run up to a blank line or the next heading.
    if end == at + 1 and lines[at].rstrip().endswith((":", "：")):
        end = next((index for index in range(end, len(lines)) if lines[index].strip()), end)
        while end < len(lines) and (line := lines[end].strip()) and not _HEADING.fullmatch(line):
            end += 1
    return end


def _read_entries(
    lines: list[str], names: Collection[str], described: dict[str, str], *, types_inline: bool
) -> list[str]:
    """Put the entries into `described`, and return the lines that belong to none."""
    margin = next((_indent(line) for line in lines if line.strip()), 0)
    entries: list[tuple[list[str], str, list[str]]] = []
    loose: list[str] = []
    for line in lines:
        entry = _ENTRY.fullmatch(line.strip())
        named = re.findall(r"\w+", entry[1]) if entry else []
        is_outer = _indent(line) <= margin
        if entry and is_outer and (entry[2] is not None or named[0] in names):
            entries.append((named, entry[2] or "", []))
        elif entries and not (types_inline and is_outer and line.strip()):
            entries[-1][2].append(line)
        else:
            loose.append(line)
    for named, first, rest in entries:
        is_type = types_inline and (any(map(str.strip, rest)) or first.isascii())
        described.update(dict.fromkeys(named, _joined("" if is_type else first, rest)))
    return loose


def _joined(first: str, rest: list[str]) -> str:
    return f"{first}\n{textwrap.dedent(chr(10).join(rest))}".strip() if rest else first
