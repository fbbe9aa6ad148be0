"""YAML read as JSON data, without the guesses of YAML 1.1.

PyYAML's own loader makes False of `no`, a date of `2024-01-31` and 750 of `12:30`, and keeps the last of
two equal keys. So it only parses here, and the values are made below.
"""

import re
from typing import Any

import yaml

_DEEPEST = 200
# Aliases of aliases multiply: a few lines can stand for billions of values.
_MOST_REPEATED = 500_000

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_OLD_FLAGS = {"yes": True, "on": True, "no": False, "off": False}
_FLAG_KEYS = {"idempotent", "background", "inline", "resident", "strict", "required", "optional", "nullable"}
_FLAG_KEYS |= {"additionalProperties", "uniqueItems", "writeOnly", "readOnly", "deprecated"}
_TEXT_KEYS = {"version", "name", "description", "title", "pattern"}
_DATA_KEYS = {"default", "const", "enum", "example", "examples"}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*|0x[0-9a-fA-F]+|0o[0-7]+)")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_STANDARD = "tag:yaml.org,2002:"
_UNTAGGED = _STANDARD + "untagged"


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return _UNTAGGED


def parse_yaml(text: str) -> list[Any]:
    """Each document of the text. Raises `ValueError`, naming the line."""
    try:
        depth = 0
        for event in yaml.parse(text, _Loader):  # The C composer would overflow its stack.
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise _fault(event, f"it nests more than {_DEEPEST} levels")
        reader = _Reader(len(text) + _MOST_REPEATED)
        return [reader.value(node) for node in yaml.compose_all(text, _Loader)]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        line = text.split("\n")[mark.line : mark.line + 1] if mark else []
        near = f" in {line[0][:80]!r}" if any(line) else ""
        hint = ". Indent with spaces, not tabs" if line and line[0].lstrip(" ").startswith("\t") else ""
        raise ValueError(f"{place}not valid YAML ({error.problem}){near}{hint}") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def _fault(node: Any, problem: str) -> ValueError:
    return ValueError(f"line {node.start_mark.line + 1}: {problem}")


class _Reader:
    def __init__(self, budget: int) -> None:
        self.budget = budget

    def value(self, node: Any, expected: object = None, in_data: bool = False, depth: int = 0) -> Any:
        self.budget -= 1 + (len(node.value) // 64 if isinstance(node, yaml.ScalarNode) else 0)
        if self.budget < 0 or depth > _DEEPEST:
            raise _fault(node, "aliases repeat this too often, or without end. Use $ref instead")
        tag = node.tag.removeprefix(_STANDARD)
        if tag not in ("untagged", "str", "int", "float", "bool", "null", "map", "seq"):
            raise _fault(node, f"the tag {tag} is not supported. Write plain data")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, in_data, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, expected, in_data, depth + 1) for item in node.value]
        if tag == "str" or (node.style and tag == "untagged"):
            return node.value
        return _scalar(node.value, expected)

    def _mapping(self, node: Any, in_data: bool, depth: int) -> dict[str, Any]:
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key must be text")
        kind = (
            None if in_data else next((value.value for key, value in node.value if key.value == "type"), None)
        )
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            name = key.value
            if name in own:
                raise _fault(key, f"the key {name!r} is given twice. Keep one")
            if name == "<<" and not key.style:
                bases = self.value(value, None, in_data, depth)
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise _fault(key, "<< merges only mappings")
                    merged = base | merged
            elif in_data or name in _DATA_KEYS:
                own[name] = self.value(value, kind, True, depth)
            else:
                is_flag = name in _FLAG_KEYS and isinstance(value, yaml.ScalarNode)
                is_text = name in _TEXT_KEYS or name in ("required", "roles", "group", "redact")
                own[name] = self.value(
                    value, "boolean" if is_flag else "string" if is_text else None, False, depth
                )
        return merged | own


def _scalar(text: str, expected: object) -> Any:
    word = text.lower() if text in (text.lower(), text.upper(), text.title()) else text
    if word in _WORDS and (expected != "string" or _WORDS[word] is None):
        return _WORDS[word]
    if expected == "string":
        return text
    if expected == "boolean" and word in _OLD_FLAGS:
        return _OLD_FLAGS[word]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) else text
