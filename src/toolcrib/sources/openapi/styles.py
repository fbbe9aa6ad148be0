"""OpenAPI's ways to spell a value in a path, a query, a form or a header."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import quote

from toolcrib.base.errors import ToolError
from toolcrib.sources.openapi.operations import Slot

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def refusal(slot: Slot, reason: str) -> ToolError:
    return ToolError(f"{slot.name}: {reason}.", status="invalid")


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # JSON Schema counts 5.0 as an integer; servers do not.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def escape(value: Any) -> str:
    """Text in which no character has a meaning in a URL."""
    return quote(as_text(value), safe="")


def _escape_unreserved(value: Any) -> str:
    """For `allowReserved`. What would end or change the value, such as `&`, `#` and `+`, is escaped."""
    return re.sub("%25(?=[0-9A-Fa-f]{2})", "%", quote(as_text(value), safe=":/?@!$'()*,="))


def inline(slot: Slot, value: Any, spell: Callable[[Any], str] = escape) -> str:
    """A value as one piece of a path or a header."""
    if slot.style == "json":
        return spell(json.dumps(value, ensure_ascii=False))
    lead = {"label": ".", "matrix": f";{escape(slot.name)}="}.get(slot.style, "")
    if isinstance(value, dict) and slot.explode:
        between = lead[:1] or ","
        return lead[:1] + between.join(f"{spell(key)}={spell(item)}" for key, item in value.items())
    if isinstance(value, list) and slot.explode and lead:
        return "".join(lead + spell(item) for item in value)
    return lead + _joined(slot, value, spell)


def pairs(slot: Slot, value: Any, reserved: Collection[str]) -> Iterator[tuple[str, str]]:
    """A value as the escaped names and values of a query or a form."""
    name, spell = escape(slot.name), _escape_unreserved if slot.allow_reserved else escape
    if slot.style == "json":
        yield name, inline(slot, value)
    elif slot.style == "deepObject":
        yield from _nested(slot, name, value)
    elif isinstance(value, dict) and slot.explode:
        for key, item in value.items():
            if key != slot.name and key.partition("[")[0] in reserved:
                raise refusal(slot, f"the key {key!r} is the name of another parameter")
            yield from ((escape(key), spell(one)) for one in (item if isinstance(item, list) else [item]))
    elif isinstance(value, list) and slot.explode:
        yield from ((name, spell(item)) for item in value)
    else:
        yield name, _joined(slot, value, spell)


def _joined(slot: Slot, value: Any, spell: Callable[[Any], str]) -> str:
    if not isinstance(value, list | dict):
        return spell(value)
    items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
    delimiter = _DELIMITERS.get(slot.style, ",")
    # Servers unescape before they split, so escaping would not keep such an item in one piece.
    if any(delimiter in as_text(item) for item in items):
        raise refusal(slot, f"its items are separated by {delimiter!r}, so none may contain that")
    return ("," if delimiter == "," else spell(delimiter)).join(map(spell, items))


def _nested(slot: Slot, name: str, value: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(value, list | dict):
        yield name, escape(value)
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if {"[", "]"} & set(str(key)):
            raise refusal(slot, "its keys may not contain square brackets")
        yield from _nested(slot, f"{name}%5B{escape(key)}%5D", item)
