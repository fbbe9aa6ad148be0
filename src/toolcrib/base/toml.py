"""Reading TOML that a person wrote."""

import re
import tomllib
from typing import Any

_DEEPEST = 64
_TOO_DEEP = f"it nests more than {_DEEPEST} levels deep"
# The parser takes time and memory by the square of a key's parts.
_LONG_KEY = re.compile(
    rf"""[\n\[{{,](?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){{{_DEEPEST}}}"""
)


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError`."""
    if _LONG_KEY.search(f"\n{text}"):
        raise ValueError(_TOO_DEEP)
    try:
        level: list[Any] = [document := tomllib.loads(text)]
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    for _ in range(_DEEPEST):
        members = (each for holder in level for each in (holder.values() if type(holder) is dict else holder))
        if not (level := [each for each in members if isinstance(each, dict | list)]):
            return document
    raise ValueError(_TOO_DEEP)
