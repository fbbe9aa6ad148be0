"""Arguments and results as conditions read them back from the store, where secrets are masked."""

import json
from collections.abc import Iterable
from typing import Any

from toolcrib.base.decimals import Path, with_decimals
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.policy.cel.values import MASKED_VALUE
from toolcrib.store.log.records import parsed
from toolcrib.tools.arguments.secrets import REDACTED
from toolcrib.tools.definitions.personal_data import KINDS

UNKNOWN_RESULT = dump_json(REDACTED)
"""For one that was too long to keep, or that nobody saw."""


def contents(arguments: str, result: str, decimals: str, masks: Iterable[str]) -> tuple[Any, Any]:
    """A call's arguments and its result, from their stored forms."""
    data = with_decimals(
        {"args": load_json(arguments), "result": parsed(result)}, json.loads(decimals or "[]")
    )
    data = without_masks(data, arguments + result, masks)
    return data["args"], data["result"]


def as_data(text: str) -> Any:
    """A result that is text, for `lookup` and `calls`. "12345" may well be an id, so it stays text."""
    return data if isinstance(data := parsed(text), dict | list) else text


def without_masks(data: Any, text: str, masks: Iterable[str], unreadable: Any = MASKED_VALUE) -> Any:
    """A mask equals no real value, so `!=` would always hold. Whatever holds one cannot be read at all."""
    marks = [REDACTED, "[Left out:", *(f"[{name}]" for name in (*KINDS, "masked", *masks))]

    def is_masked(text: str) -> bool:
        return "[" in text and any(mark in text for mark in marks)

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return unreadable if any(map(is_masked, value)) else {k: hidden(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        return unreadable if isinstance(value, str) and is_masked(value) else value

    return hidden(data) if "\\u" in text or is_masked(text) else data


def shown_paths(paths: Iterable[Path], text: str, *root: str) -> list[Path]:
    """A key that the masked text lacks may be a secret."""
    if not (paths := list(paths)):
        return []
    hidden = {
        key
        for key in {step for path in paths for step in path}
        if isinstance(key, str) and dump_json(key) not in text
    }
    return [(*root, *path) for path in paths if hidden.isdisjoint(path)]
