"""Definitions from JSON, JSON Lines, YAML and TOML files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolcrib.base.errors import DefinitionError
from toolcrib.base.own_files import protect
from toolcrib.base.text import read_text
from toolcrib.tools.definitions.wrappings import DECLARATION_KEYS, SCHEMA_KEYS

_LISTS = ("tools", "tool", "functions", *DECLARATION_KEYS, "result")
_SPACE = re.compile(r"\s*")


def read_definitions(path: str | Path) -> list[dict[str, Any]]:
    """The definitions in a file, each still in its wrapping."""
    documents = _read_documents(path)
    if not documents:
        raise DefinitionError(f"{path} is empty: it holds no tool definitions.")
    entries = [entry for document in documents for entry in _entries(document)]
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict):
            raise DefinitionError(f"{path}, entry {number}: a definition is an object, not {entry!r:.80}.")
        if "openapi" in entry or "swagger" in entry:
            raise DefinitionError(f"{path} is an OpenAPI document. Import it as a source, with openapi =.")
        if "name" not in entry and "function" not in entry:
            keys = ", ".join(map(repr, list(entry)[:8])) or "none"
            raise DefinitionError(
                f"{path}, entry {number}: a definition needs a 'name' (its keys: {keys}). "
                "A file holds one definition, a list of them, or a list under 'tools'."
            )
    return entries


def read_document(path: str | Path) -> Any:
    """A file's content as JSON data; a list, if it holds several documents or is JSON Lines."""
    protect(path)
    return parse_document(read_text(path), path)


def parse_document(text: str, path: str | Path) -> Any:
    """The same for text that has been read. `path` names it in errors, and its suffix tells the format."""
    if not (documents := _parse_documents(text, path)):
        raise DefinitionError(f"{path} is empty.")
    is_list = len(documents) > 1 or Path(path).suffix.lower() in (".jsonl", ".ndjson")
    return documents if is_list else documents[0]


def read_rows(path: str | Path) -> list[Any]:
    """A file's entries, whether they are one after another or in one list."""
    documents = _read_documents(path)
    rows = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    if not rows:
        raise DefinitionError(f"{path} is empty.")
    return rows


def _read_documents(path: str | Path) -> list[Any]:
    protect(path)
    return _parse_documents(read_text(path), path)


def _parse_documents(text: str, path: str | Path) -> list[Any]:
    suffix = Path(path).suffix.lower()
    try:
        if suffix == ".toml":
            from toolcrib.base.toml import parse_toml

            # JSON has no dates, so one that was left unquoted becomes its text.
            document = json.loads(json.dumps(parse_toml(text), default=lambda date: date.isoformat()))
            return [document] if document else []
        if suffix in (".json", ".jsonl", ".ndjson") or (
            suffix not in (".yaml", ".yml") and text.lstrip()[:1] in "[{"
        ):
            return list(_parse_json(text))
        from toolcrib.tools.definitions.yaml_text import parse_yaml

        return [document for document in parse_yaml(text) if document is not None]
    except json.JSONDecodeError as error:
        line = text.split("\n")[error.lineno - 1]
        near = line[max(0, error.colno - 30) : error.colno + 30].strip()
        raise DefinitionError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}) near {near!r}."
        ) from None
    except ValueError as error:
        raise DefinitionError(f"{path}, {error}.") from None
    except RecursionError:
        raise DefinitionError(f"{path} nests too deeply to read.") from None


def _parse_json(text: str) -> Iterator[Any]:
    """One value after another, which covers JSON Lines whether or not a value spans lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    at = 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, at = decoder.raw_decode(text, at)
        except KeyError:
            raise _repeated_key(text, at) from None
        yield value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise KeyError
    return mapping


def _repeated_key(text: str, start: int) -> ValueError:
    """The decoder's hook is not told where it is, so the place is looked up once it has objected."""
    objects: list[set[str]] = []
    for token in re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}]').finditer(text, start):
        if token[0] == "{":
            objects.append(set())
        elif token[0] == "}":
            objects.pop()
        elif token[2]:
            if (key := json.loads(token[1])) in objects[-1]:
                break
            objects[-1].add(key)
    line = text.count("\n", 0, token.start()) + 1
    return ValueError(f"line {line}: the key {key!r} is given twice. Keep one")


def _entries(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _entries(item)
        return
    is_holder = isinstance(value, dict) and value.keys().isdisjoint(SCHEMA_KEYS)
    keys = [key for key in _LISTS if isinstance(value.get(key), list | dict)] if is_holder else []
    if not keys:
        yield value
    for key in keys:
        held = value[key]
        if key == "tools" and isinstance(held, dict) and all(isinstance(v, dict) for v in held.values()):
            held = [{"name": name} | entry for name, entry in held.items()]  # As in TOML's [tools.NAME].
        yield from _entries(held)
