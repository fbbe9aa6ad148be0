"""Takes what a tool's `mask` names out of what its handler gives, before anything else reads that."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolcrib.base.calls import Media, Parts, Result
from toolcrib.base.decimals import decimal_paths, with_decimals
from toolcrib.base.messages import Reason
from toolcrib.base.parts import Relayed, rewritten
from toolcrib.base.serialization import members_of, to_text
from toolcrib.tools.definitions.look_alikes import Hit, without_look_alikes
from toolcrib.tools.definitions.personal_data import FULL_WIDTH, KINDS, Mask, phone_length

_JSON_START = re.compile(r'\s*[\[{"]')
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|}')
"""In valid JSON: a string, with its colon if it is a key, a number, or the end of an object."""
_QUOTED_DECIMAL = re.compile(r'"(\d+\.\d{11,})"')
_DIGITS = re.compile(r"\d(?:\D{0,3}\d){6}")
"""Every personal number has these. Most JSON values do not, and are spared the search."""


class Masker:
    def __init__(self, masks: Sequence[Mask]) -> None:
        self._numbers = [mask for mask in masks if mask.is_number]
        self._others = [mask for mask in masks if not mask.is_number]
        self._hides_phones = KINDS["phone"] in masks
        self._own = [mask for mask in masks if mask not in KINDS.values()]

    def text(self, text: str) -> str:
        """Text that is JSON stays JSON, and is searched as its reader would see it, without the escapes."""
        return self._json(text) if _JSON_START.match(text) and _is_json(text) else self._plain(text)

    def value(self, value: Any) -> Any:
        """Text, media, or else JSON data with its decimals: an object could hold more than it shows."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Relayed):
            return Relayed(self._parts(value.parts))
        if isinstance(value, Media):
            return self._media(value)
        if isinstance(value, list | tuple) and Media in map(type, value):
            return list(map(self.value, value))
        text = self._json(to_text(value))
        try:
            return with_decimals(json.loads(text), decimal_paths(value, members_of))
        except (ValueError, RecursionError):  # A number too long for Python to read back, say.
            return text

    def failure(self, result: Result) -> Result:
        text, reason = self.text(result.text), result.reason
        # Wording: only whether it changed.
        if reason and text != result.text:
            reason = Reason(reason.code)  # Its values are in the text.
        media, parts = tuple(map(self._media, result.media)), result.parts and self._parts(result.parts)
        return replace(result, text=text, reason=reason, media=media, parts=parts)

    def _parts(self, parts: Parts) -> Parts:
        data = {key: self.value(parts[key]) for key in ("structuredContent", "_meta") if key in parts}
        return rewritten({key: each for key, each in parts.items() if key not in data}, self.text) | data

    def _media(self, media: Media) -> Media:
        data = media.data
        with suppress(UnicodeError):  # Only text can be searched.
            data = self.text(data.decode()).encode()
        return replace(media, data=data, uri=media.uri and self._plain(media.uri))

    def _json(self, text: str) -> str:
        keys: dict[str, str] = {}
        taken: Counter[str] = Counter()
        key = ""
        # Only together do "1.13812345678" and "2.13912345678" show that they are a list.
        decimals = _QUOTED_DECIMAL.findall(text)
        together = Masker(self._numbers).text("\n".join(decimals)).split("\n") if decimals else []
        listed = dict(zip(decimals, together, strict=True))

        def token(match: re.Match[str]) -> str:
            nonlocal key
            quoted, colon = match.groups()
            if quoted is None:
                plain = match[0].removesuffix(".0")
            else:
                plain = json.loads(quoted) if "\\" in quoted else quoted[1:-1]
            if colon or match[0] == "}":
                key = plain
            masked = self.text(listed.get(plain, plain)) if quoted or plain.isdecimal() else plain
            if self._hides_phones and _DIGITS.search(masked) and (length := phone_length(key, masked)):
                masked = "[phone]" + masked[length:]
            if masked == plain:
                return match[0]
            if colon:  # Keys that became equal are numbered, so that no value replaces another.
                if plain not in keys:
                    taken[masked] += 1
                    keys[plain] = masked if taken[masked] == 1 else f"{masked} ({taken[masked]})"
                masked = keys[plain]
            return json.dumps(masked, ensure_ascii=False) + (colon or "")

        return _TOKEN.sub(token, text)

    def _plain(self, text: str) -> str:
        folded = text if text.isascii() else text.translate(FULL_WIDTH)
        found = _hits(self._others, folded)
        if _DIGITS.search(folded) and (numbers := _hits(self._numbers, folded)):
            found += without_look_alikes(numbers, folded, text)
        if folded != text:  # The user's own pattern may itself have full-width characters.
            found += _hits(self._own, text)
        pieces, position = [], 0
        for start, end, name in sorted(found, key=lambda each: (each[0], -each[1])):
            if start >= position:
                pieces += [text[position:start], f"[{name}]"]
            position = max(position, end)
        return "".join([*pieces, text[position:]])


def _hits(masks: Sequence[Mask], text: str) -> list[Hit]:
    return [(*span, mask.name) for mask in masks for span in mask.spans(text)]


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True
