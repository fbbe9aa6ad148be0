"""Text that is nearly JSON, read where it has one meaning."""

import json
import re
from typing import Any

import jiter

from toolcrib.base import reasons
from toolcrib.base.messages import Reason
from toolcrib.base.serialization import same_json
from toolcrib.tools.arguments.refusals import DEEPEST, InvalidArguments, clip, refusal, spell, too_deep

# Repair runs in Python. No model writes this much, and megabytes of brackets would cost seconds.
_MOST_TOKENS = 100_000
_MOST_REPEATS = 100
_TRUNCATED = (
    "The arguments are truncated: the text stops before it is complete, so nothing was run. "
    "Send the whole call again, with shorter values if it ran out of room."
)

_FENCE = re.compile(r"(`{3,}+)[A-Za-z0-9]*+(.*)(?<!`)\1", re.DOTALL)
_OPEN_FENCE = re.compile(r"`{3,}")
_STRING = r""" '''(?:[^'\\]++|\\.|'(?!''))*+''' | "(?:[^"\\]++|\\.)*+" | '(?!'')(?:[^'\\]++|\\.)*+' """
_STRING_OR_SPACING = re.compile(rf"""({_STRING} | ["'].*) | \\[nrt]""", re.VERBOSE | re.DOTALL)
# What JSON takes as an escape, and what a model may have meant as one of Python's or JavaScript's.
_ANY_ESCAPE = re.compile(r"""\\(?:["'\\/bfnrt\r\n0]|u[0-9a-fA-F]{4}|u\{|x[0-9a-fA-F]{2}|U[0-9a-fA-F]{8})""")
_TOKEN = re.compile(
    rf"""
      (?P<string> {_STRING} )
    | (?P<unclosed> ["'] )
    | (?P<word> \b(?:True|False|None)\b )
    | (?P<open> [\[{{(] ) | (?P<close> [\]}})] ) | (?P<comma> [,，] ) | (?P<colon> ： )
    """,
    re.VERBOSE | re.DOTALL,
)
_CLOSER = re.compile(r"\s*+[\]})]")
_ESCAPE = re.compile(
    r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|U0010[0-9a-fA-F]{4}|.)|\"", re.DOTALL
)
_WORDS = {"True": "true", "False": "false", "None": "null"}
_VISIBLE = re.compile(r"\S")
_PAIR = re.compile(r"<arg_key>([^<]++)</arg_key>\s*+<arg_value>((?:[^<]++|<(?!/?arg_))*+)</arg_value>")
_PAIRS = re.compile(rf"(?:\s*+{_PAIR.pattern})++\s*+")


def read(data: bytes, most_depth: int, repairs: list[Reason], *, quote: bool) -> Any:
    """The one value that `data` spells. Adds to `repairs`, or raises `InvalidArguments`."""
    if tagged := _tagged(data, repairs):
        return tagged
    try:
        text = data.decode("utf-8-sig", "surrogatepass").strip()
    except UnicodeError:
        raise InvalidArguments("The arguments are not UTF-8 text. Send one JSON object.") from None
    if fenced := _FENCE.fullmatch(text):
        text = fenced[2].strip()
        repairs.append(reasons.REMOVED_FENCE())
    elif (opening := _OPEN_FENCE.match(text)) and "```" not in text[opening.end() :]:
        raise InvalidArguments(_TRUNCATED)
    respelt = _as_json(_mend_backslashes(text, repairs), most_depth, repairs)
    # Quoting our own respelling would show the model text that it never wrote.
    return _read(respelt, repairs, quote and respelt == text) if text else None


def _tagged(data: bytes, repairs: list[Reason]) -> dict[str, str] | None:
    """GLM's own form of arguments, if all of it is whole. The schema then says which texts are numbers."""
    pairs = _PAIR.findall(text) if _PAIRS.fullmatch(text := data.decode(errors="surrogateescape")) else []
    if not pairs or len(values := {key.strip(): value for key, value in pairs}) < len(pairs):
        return None
    repairs.append(reasons.READ_TAGS())
    return values


def _mend_backslashes(text: str, repairs: list[Reason]) -> str:
    """Between values, an escaped line break or tab is spacing. In strings, stray backslashes are themselves.

    That holds only if no string has an escape. Beside a stray one, an escape may be as much of an accident.
    """
    if "\\" not in text or sum(map(text.count, "\\\"'")) > 2 * _MOST_TOKENS:
        return text
    spaced = _STRING_OR_SPACING.sub(lambda match: match[1] or " ", text)
    if spaced != text and spaced.strip():
        repairs.append(reasons.READ_ESCAPED_SPACING())
        text = spaced.strip()
    if "\\" not in text or _ANY_ESCAPE.search(text):
        return text
    repairs.append(reasons.READ_BACKSLASHES())
    return text.replace("\\", "\\\\")


def _as_json(text: str, most_depth: int, repairs: list[Reason]) -> str:
    """Respell Python literals and stray punctuation, token by token, so that strings keep their content."""
    pieces: list[str] = []
    opened: list[str] = []  # "(" becomes "," at its first comma: `(1)` is no tuple.
    end = 0
    for count, token in enumerate(_TOKEN.finditer(text)):
        if count > _MOST_TOKENS:
            repairs.clear()
            return text
        kind, old = token.lastgroup, token[0]
        new, between = old, text[end : token.start()]
        if kind == "unclosed":
            pieces.append(between + '"')
            return "".join(pieces)
        if kind == "string":
            new = _string(old)
        elif kind == "word":
            new = _WORDS[old]
        elif kind == "open":
            opened.append(old)
            new = old.replace("(", "[")
            if len(opened) > min(most_depth, DEEPEST):
                raise too_deep(most_depth)
        elif kind == "close" and opened:
            opener = opened.pop()
            if opener == "," or (opener == "(" and pieces[-1] == "[" and not between.strip()):
                new = "]" if old == ")" else ")"
            elif opener == "(":
                new = ")"
        elif kind in ("comma", "colon"):
            new = "," if kind == "comma" else ":"
            if new != old:
                repairs.append(reasons.READ_FULL_WIDTH())
            if kind == "comma" and opened:
                opened[-1] = opened[-1].replace("(", ",")
                follows_value = between.strip() or pieces[-1] not in ("[", "{")
                if follows_value and _CLOSER.match(text, token.end()):
                    new = " "
                    repairs.append(reasons.REMOVED_COMMA())
        if new != old and kind not in ("comma", "colon"):
            repairs.append(reasons.READ_PYTHON())
        pieces += between, new
        end = token.end()
    return "".join(pieces) + text[end:]


def _string(token: str) -> str:
    """A Python or JSON string as a JSON string. An unknown escape stays, for the parser to refuse."""

    def respell(match: re.Match[str]) -> str:
        escape = match[1] or '"'
        if escape == "'":
            return escape
        if len(escape) > 1 and escape[0] != "u":
            return json.dumps(chr(int(escape[1:], 16)))[1:-1]
        return "\\" + escape

    if token[0] == '"':
        # "C:\x64" is more likely a path than an escape, so only the apostrophe is forgiven here.
        return re.sub(r"(\\\\)|\\(')", r"\1\2", token) if "\\'" in token else token
    quotes = 3 if token.startswith("'''") else 1
    return f'"{_ESCAPE.sub(respell, token[quotes:-quotes])}"'


def _read(text: str, repairs: list[Reason], quote: bool) -> Any:
    def gather(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if name in found:
                if not same_json(found[name], value):
                    raise refusal([f"{spell([name])}: given twice, with different values. Give it once."])
                repairs.append(reasons.DROPPED_REPEATED_FIELD())
            found[name] = value
        return found

    decoder = json.JSONDecoder(object_pairs_hook=gather, strict=False)
    position = repeats = 0
    try:
        first, position = decoder.raw_decode(text)
        while more := _VISIBLE.search(text, position):
            position = more.start()
            if not isinstance(first, dict) or text[position] != "{":
                raise json.JSONDecodeError("Unexpected text after the value", text, position)
            another, position = decoder.raw_decode(text, position)
            repeats += 1
            if repeats > _MOST_REPEATS or not same_json(first, another):
                raise InvalidArguments(
                    "The arguments hold multiple JSON objects. Send exactly one; make a call for each."
                )
            repairs.append(reasons.DROPPED_REPEATED_ARGUMENTS())
    except json.JSONDecodeError as error:
        raise _unreadable(text, position, error, quote) from None
    except ValueError:
        raise InvalidArguments("The arguments hold an integer with too many digits.") from None
    if not repairs:
        repairs.append(reasons.READ_CONTROL_CHARACTERS())
    return first


def _unreadable(text: str, start: int, error: json.JSONDecodeError, quote: bool) -> InvalidArguments:
    try:
        jiter.from_json(re.sub("[\0-\x1f\ud800-\udfff]", " ", text[start:]).encode())
    except ValueError as ending:
        if str(ending).startswith("EOF") and text[start] in '{["':
            return InvalidArguments(_TRUNCATED)
    near = f", near: {clip(text[max(error.pos - 20, 0) : error.pos + 40], 60)}" if quote else ""
    at_backslash = "\\" in text[max(error.pos - 1, 0) : error.pos + 1]
    return InvalidArguments(
        f"The arguments are not valid JSON ({error.msg.removesuffix(' at')} at line {error.lineno}{near}). "
        "Send one JSON object with literal values: no expressions, comments or other text."
        + (" In a string, write each backslash twice." if at_backslash else "")
    )
