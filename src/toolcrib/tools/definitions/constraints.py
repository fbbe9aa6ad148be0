"""Shows what Pydantic enforces but leaves out of its JSON Schema: as keywords, or else in words."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.shapes import BOUNDS
from toolcrib.tools.definitions.walking import choices_in

# Words wait under this key until the schema is whole, since a field's description replaces its type's.
_WAITING = "x-toolcrib-unsaid"

_MOMENT = re.compile(r"\d{4}-\d\d-|\d\d:")
_PHRASES = {  # Of an amount, and of a moment.
    "gt": ("more than", "after"),
    "ge": ("at least", "not before"),
    "lt": ("less than", "before"),
    "le": ("at most", "not after"),
    "multiple_of": ("a multiple of", ""),
}
_DIGITS = ("max_digits", "decimal_places")
_ZONES = {"aware": "with a time zone", "naive": "without a time zone"}
# One spelling of each integer, or "1" and "01" would become one key, and a value would be lost.
_KEY_PATTERNS = {"integer": "^(0|-?[1-9][0-9]*)$", "number": r"^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$"}


def show_limits(core: Mapping[str, Any], node: Schema) -> None:
    """Add the limits of a date, time, duration or decimal to the schema that was generated for it."""
    if not (words := _words(core)):
        return
    for branch in node.get("anyOf", [node]):  # A decimal is a number or text.
        branch[_WAITING] = words
        if branch.get("type") == "string" and core.get("decimal_places") is not None:
            branch["pattern"] = _decimal_pattern(core.get("max_digits"), core["decimal_places"])


def show_keys(node: Schema, key: Schema, resolve: Callable[[Schema], Schema]) -> list[tuple[str, Any]]:
    """Say what an object's keys are, as text. Returns the text and the value of choices of other types."""
    choices: list[tuple[str, Any]] = []
    words: list[str] = []

    def as_text(given: Schema) -> Schema:
        part = resolve(given)
        bounds = {name: part[keyword] for name, keyword in BOUNDS.items() if keyword in part}
        words.extend(part.get(_WAITING) or _words(part | bounds))
        if "anyOf" in part:
            branches = [as_text(branch) for branch in part["anyOf"] if branch != {"type": "null"}]
            return {} if {} in branches else {"anyOf": branches}
        values = choices_in(part) or ([True, False] if part.get("type") == "boolean" else [])
        if not all(isinstance(value, str) for value in values):
            texts = [v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
            choices.extend(zip(texts, values, strict=True))
            return {"enum": texts}
        if part.get("type") in ("integer", "number"):
            return {"pattern": _KEY_PATTERNS[part["type"]]}
        if part.get("type") != "string":
            return {}
        return {k: v for k, v in given.items() if k not in ("type", _WAITING, *_PHRASES, *_DIGITS)}

    node.pop("propertyNames", None)
    if names := as_text(key):
        node["propertyNames"] = names
    if words:
        node[_WAITING] = [f"keys: {', '.join(dict.fromkeys(words))}"]
    return choices


def gather_words(node: Schema) -> bool:
    """Take over the words that all of a union's branches share. Returns whether any now wait here."""
    # A limit that follows a validator or sits on a union is left under Pydantic's name for it.
    names = [name for name in node if name in _DIGITS or (name in _PHRASES and isinstance(node[name], str))]
    words = _words({name: node.pop(name) for name in names}) if names else []
    branches = [branch for branch in node.get("anyOf", ()) if branch.get("type") != "null"]
    shared = branches[0].get(_WAITING) if branches else None
    if shared and all(branch.get(_WAITING) == shared for branch in branches):
        words += shared
        for branch in branches:
            del branch[_WAITING]
    if words:
        node[_WAITING] = [*node.get(_WAITING, ()), *words]
    return _WAITING in node


def tell_words(node: Schema) -> str:
    """End the description with the words that wait, and return them."""
    if _WAITING not in node:
        return ""
    told = f"({', '.join(node.pop(_WAITING))})"
    node["description"] = f"{node.get('description', '')} {told}".strip()
    return told


def _words(limits: Mapping[str, Any]) -> list[str]:
    words = []
    for name, phrases in _PHRASES.items():
        if limits.get(name) is not None:
            bound = str(to_jsonable_python(limits[name]))
            words.append(f"{phrases[bool(_MOMENT.match(bound))]} {bound}")
    digits, places = map(limits.get, _DIGITS)
    if digits is not None and places is not None:
        words.append(f"at most {max(digits - places, 0)} digits before the point and {places} after")
    elif digits is not None:
        words.append(f"at most {digits} digits")
    elif places is not None:
        words.append(f"at most {places} digits after the point")
    if when := limits.get("now_op"):
        words.append(f"in the {when}")
    if (zone := limits.get("tz_constraint")) is not None:
        words.append(_ZONES.get(zone) or f"with a UTC offset of {zone} seconds")
    return words


def _decimal_pattern(digits: int | None, places: int) -> str:
    """Without lookaround, which strict modes refuse. Zeros at either end do not count, as in Pydantic."""
    whole = "[0-9]+"
    if digits is not None:
        whole = f"0*[0-9]{{1,{digits - places}}}" if digits > places else "0+"
    fraction = f"[0-9]{{1,{places}}}0*" if places else "0+"
    return rf"^[+-]?{whole}(\.{fraction})?$"
