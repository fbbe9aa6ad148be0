"""When two values name the same thing: `A7`, `a7 ` and `Ａ７` are one order to most programs."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from toolcrib.base.decimals import by_value

_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Marks and fillers that show as nothing."""
_NUMBER = re.compile(r"[-+]?(?:\d{1,100}\.?\d{0,100}|\.\d{1,100})(?:e[-+]?\d{1,3})?")


def folded(value: Any) -> Any:
    """The same whatever its Unicode form, case, outer spaces and invisible characters, and for 7 and "7"."""
    if isinstance(value, Mapping):
        return {key: folded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(folded, value))
    text = str(value)
    if not (text.isascii() and text.isprintable()):
        visible = "".join(c for c in _BLANK.sub("", text) if unicodedata.category(c) not in ("Cc", "Cf"))
        # Upper case first, or the dotless i would stay apart from the I that it becomes.
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).upper().casefold())
    text = text.lower().strip()
    return by_value(text) if _NUMBER.fullmatch(text) else text
