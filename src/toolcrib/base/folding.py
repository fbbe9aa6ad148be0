"""When two values name the same thing: `A7`, `a7 ` and `Ａ７` are one order to most programs."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from toolcrib.base.decimals import EXACT

_NUMBER = re.compile(r"[-+]?(?:\d{1,100}\.?\d{0,100}|\.\d{1,100})(?:e[-+]?\d{1,3})?")


def folded(value: Any) -> Any:
    """The same whatever its Unicode form, case, outer spaces and invisible characters, and for 7 and "7"."""
    if isinstance(value, Mapping):
        return {key: folded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(folded, value))
    text = str(value)
    if not text.isascii():
        visible = "".join(each for each in text if unicodedata.category(each) != "Cf")
        # Upper case first, or the dotless i would stay apart from the I that it becomes.
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).upper().casefold())
    text = text.lower().strip()
    return str(EXACT.normalize(Decimal(text)) or 0) if _NUMBER.fullmatch(text) else text
