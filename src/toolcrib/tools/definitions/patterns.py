"""Regular expressions that Java, or JavaScript without the `u` flag, accepts, respelt for the validator."""

import re
from functools import lru_cache

import jsonschema_rs

# Java's names. They stand for ASCII characters only.
_CLASSES = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "XDigit": "0-9a-fA-F",
    "Punct": r"!-/:-@\[-`{-~",
    "Graph": "!-~",
    "Print": " -~",
    "Blank": r" \t",
    "Space": r" \t-\r",
    "Cntrl": r"\x00-\x1f\x7f",
    "ASCII": r"\x00-\x7f",
    "InBasicLatin": r"\x00-\x7f",
    "InCJKUnifiedIdeographs": r"\u4e00-\u9fff",
    "InCJK_Unified_Ideographs": r"\u4e00-\u9fff",
}
_ESCAPES = {r"\e": r"\x1b", r"\0": r"\x00", r"\h": r"[\t\p{Zs}]"}
_OUTSIDE = {r"\Z": "$", r"\z": "$", r"\A": "^", "{": r"\{", "}": r"\}", "]": r"\]", "[^]": r"[\s\S]"}
_PAIR = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ESCAPE = rf"\\Q.*?(?:\\E|\Z)|\\[pP]\{{[^}}]*\}}|{_PAIR}|\\0\d|\\."
_TOKEN = rf"(?s){_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\{{\d+(?:,\d*)?\}}|."
_MEMBER = rf"(?s){_ESCAPE}|."
_SET = re.compile(r"\\([dDwWsSh]|[pP]\{.*)")


@lru_cache(maxsize=1024)
def respell(pattern: str) -> str:
    """The pattern as it is if the validator takes it, or if no other spelling helps."""
    if compiles(pattern):
        return pattern
    respelt = "".join(map(_token, tokens(pattern)))
    return respelt if compiles(respelt) else pattern


def tokens(pattern: str) -> list[str]:
    """An escape, a class or a count is one."""
    return re.findall(_TOKEN, pattern)


def escaped(text: str) -> str:
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


def compiles(pattern: str) -> bool:
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except ValueError:
        return False
    return True


def _token(token: str) -> str:
    if token in _OUTSIDE:
        return _OUTSIDE[token]
    if not token.startswith("[") or token == "[":
        return _escape(token)
    members = re.findall(_MEMBER, token[1:-1])
    spelt = []
    for at, member in enumerate(members):
        if member == "-" and any(map(_SET.fullmatch, members[max(at - 1, 0) : at + 2])):
            spelt.append(r"\-")  # A set cannot be the end of a range, so the hyphen is itself.
        elif member == r"\b":
            spelt.append(r"\x08")
        elif (text := _escape(member)).startswith("[^"):
            return token  # JavaScript has no way to put a negated class inside another.
        else:
            spelt.append(r"\[" if text == "[" else text[1:-1] if text.startswith("[") else text)
    return f"[{''.join(spelt)}]"


def _escape(token: str) -> str:
    if not token.startswith("\\") or token == "\\":
        return token
    if token[1] == "Q":
        return escaped(token[2:].removesuffix(r"\E"))
    if token[1] in "pP" and token[3:-1] in _CLASSES:
        return f"[{'^' * (token[1] == 'P')}{_CLASSES[token[3:-1]]}]"
    if token[1] == "u" and len(token) > 2:  # The two halves of one character.
        with_halves = token.encode().decode("unicode_escape")
        return with_halves.encode("utf-16", "surrogatepass").decode("utf-16")
    if token[1] in "<>" or not token.isascii():
        return token[1:]
    return _ESCAPES.get(token, token)
