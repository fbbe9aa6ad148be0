"""A policy as text, so that a record can say which one judged its call, and an edit what it changed."""

import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from hashlib import sha256
from typing import Any

from toolcrib.policy.entries import KINDS, Policy, named

Json = dict[str, Any]


def text_of(policy: Policy) -> str:
    """JSON, with the keys that were given. The entries of each kind are under their names."""
    entries = {kind: {name: _given(each) for name, each in named(policy, kind)} for kind in KINDS}
    data = _given(policy) | entries
    return json.dumps({k: v for k, v in data.items() if v != {}}, ensure_ascii=False, default=_spelt)


def version_of(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


def entries_in(text: str) -> dict[str, Json]:
    data = json.loads(text)
    return {name: entry for kind in KINDS for name, entry in data.get(kind, {}).items()}


def is_place(name: str) -> bool:
    """Whether an entry is called by its place, which another may have later."""
    return bool(re.fullmatch(rf"({'|'.join(KINDS)})\[\d+\]", name))


def successors(old: str, new: str) -> dict[str, str]:
    """What each entry of the old policy is called in the new, if it is still there.

    One with no name is known by what it says, since its place moves.
    """
    before, after = _identities(old), {each: name for name, each in _identities(new).items()}
    return {name: after[each] for name, each in before.items() if each in after}


def changes(old: str, new: str) -> dict[str, list[str]]:
    """The entries, variables and settings that were added, changed and removed."""
    before, after = _others(old) | entries_in(old), _others(new) | entries_in(new)
    kept = successors(old, new) | {name: name for name in _others(old) if name in after}
    return {
        "added": [name for name in after if name not in kept.values()],
        "changed": [name for was, name in kept.items() if before[was] != after[name]],
        "removed": [name for name in before if name not in kept],
    }


def _identities(text: str) -> dict[str, object]:
    data, found = json.loads(text), dict[str, object]()
    for kind in KINDS:
        alike: list[str] = []
        for name, entry in data.get(kind, {}).items():
            alike.append(
                said := json.dumps({k: v for k, v in entry.items() if k not in ("enforce", "message")})
            )
            found[name] = entry.get("name") or (kind, said, alike.count(said))
    return found


def _others(text: str) -> Json:
    data = json.loads(text)
    variables = {f"variables.{name}": each for name, each in data.pop("variables", {}).items()}
    return variables | {key: value for key, value in data.items() if key not in KINDS}


def _given(instance: Any) -> Json:
    values = ((each, getattr(instance, each.name)) for each in fields(instance))
    return {each.name: value for each, value in values if each.default is MISSING or value != each.default}


def _spelt(value: Any) -> Any:
    """A function is its name, and a digest of its source if that can be read."""
    if not callable(value):
        return dict(value) if isinstance(value, Mapping) else str(value)
    name = getattr(value, "__name__", type(value).__name__)
    try:
        return f"{name}() #{version_of(inspect.getsource(value))[:6]}"
    except Exception:  # noqa: BLE001 - it has no file, or that has changed since
        return f"{name}()"
