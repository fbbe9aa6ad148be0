"""Names that every API accepts, and the way back from them.

An alias ends in a hash of the real name, so it is the same in every process and beside any other tools.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping

# What OpenAI, Anthropic and Gemini all accept, so that a name outlives a change of provider.
TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
PARAMETER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
MCP_TOOL_NAME = re.compile(r"[A-Za-z0-9._-]{1,128}")

_STEM_CHARS = 55
_MARKED = re.compile(r"\s*+(?:<tool_call>\s*+)?([^<{(\n]++)(.*)", re.DOTALL)
_STRAY = re.compile(r"\A(?:\s|<\|\w++\|>\w*+|\bjson\b|</?tool_call>|</arg_(?:key|value)>|\(\))*+")
# A JSON or Python string, which may be unfinished, and the colon after it that makes it a key.
_STRING = re.compile(r"""("(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?)(\s*+:)?""", re.DOTALL)


def aliases(names: Iterable[str], legal: re.Pattern[str], fallback: str) -> dict[str, str]:
    """A wire name for each name that is not legal. `fallback` is the stem of one with no Latin letters."""
    taken = set(names)
    found = {}
    for name in sorted(name for name in taken if not legal.fullmatch(name)):
        alias = _alias(name, fallback, "")
        while alias in taken:
            alias = _alias(name, fallback, alias)
        taken.add(alias)
        found[name] = alias
    return found


def _alias(name: str, fallback: str, salt: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", unaccented).strip("_")
    if not stem[:1].isalpha():
        stem = f"{fallback}_{stem}".rstrip("_")
    if len(stem) > _STEM_CHARS:
        # A long name is a prefix and then the part that says what the tool does.
        stem = f"{stem[:18]}_{stem[19 - _STEM_CHARS :]}"
    return f"{stem}_{hashlib.sha256((salt + name).encode(errors='surrogatepass')).hexdigest()[:8]}"


def unmarked(name: str, arguments: object) -> tuple[str, object]:
    """A call without the markup that a server has left in its name, such as `<|channel|>json`.

    Whatever may be arguments goes to them, to be read or refused there. None of it is dropped.
    """
    marked = _MARKED.fullmatch(name)
    if not marked:
        return name, arguments
    if not (rest := _STRAY.sub("", marked[2]).rstrip().removesuffix("</tool_call>")):
        return marked[1].strip(), arguments
    return marked[1].strip(), rest + ("" if arguments in (None, "", "{}", {}) else str(arguments))


def rename_keys(arguments: object, names: Mapping[str, str]) -> object:
    """The arguments with keys renamed at every depth.

    The text is edited, not parsed, so a duplicate key or a cut-off end is still there for the checker.
    """
    if not names:
        return arguments
    try:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return arguments  # Not JSON, which the checker will say.

    def rename(match: re.Match[str]) -> str:
        name = names.get(match[1][1:-1]) if match[2] else None
        return match[0] if name is None else json.dumps(name, ensure_ascii=False) + match[2]

    renamed = _STRING.sub(rename, text)
    return arguments if renamed == text else renamed
