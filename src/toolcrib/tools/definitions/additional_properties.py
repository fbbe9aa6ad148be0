"""Makes objects refuse the names that nothing declares, and only those.

`additionalProperties: false` sees only the `properties` beside it. So where several schemas describe one
value (`allOf`, `anyOf`, `then`, a `$ref` with siblings), the parts stay open, and the outermost lists
every declared name and is closed. Providers understand that form, but not `unevaluatedProperties`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import (
    choices_in,
    in_use,
    reachable,
    referred,
    resolve,
    subschemas,
    walk,
)

_PARTS = frozenset({"allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas"})
_TESTS = frozenset({"if", "not", "contains"})
_STATED = frozenset({"additionalProperties", "unevaluatedProperties"})
_CONTENTS = frozenset({"properties", "patternProperties", "required", "items", "prefixItems"}) | _STATED
_COMPOSING = _PARTS | _TESTS | {"$ref", "patternProperties"}
# Overlapping parts can combine in exponentially many ways. A schema beyond this is closed at its root only.
_MOST_STEPS = 500_000

_Names = dict[tuple[str, str], None]
"""An ordered set of ("properties", name) and ("patternProperties", pattern)."""


def close_objects(root: Schema, nodes: list[Schema]) -> None:
    """Close, in place, each object of a valid schema that declares properties and is not opened."""
    unstated = [
        node
        for node in nodes
        if _STATED.isdisjoint(node) and (_declares([node]) or (node is root and _names([node])))
    ]
    if not unstated and not _STATED.isdisjoint(root):
        return
    if any(not _COMPOSING.isdisjoint(node) and not _is_choice_of_leaves(node) for node in nodes):
        _Closer(root).close()
        return
    for node in unstated:
        _seal(node, _names([node]))


def _is_choice_of_leaves(node: Schema) -> bool:
    """As in the usual `anyOf` of a type and null, which has no bearing on any object."""
    return _COMPOSING.intersection(node) == {"anyOf"} and all(_is_scalar(branch) for branch in node["anyOf"])


def _is_scalar(node: Any) -> bool:
    return isinstance(node, dict) and node.get("type") in ("string", "integer", "number", "boolean", "null")


def parts_of(root: Schema, heads: Iterable[Any]) -> list[Schema]:
    """These schemas, and all that describe the same value through composition or reference."""
    schemas = (head for head in heads if isinstance(head, dict))
    return reachable(schemas, lambda part: _direct_parts(root, part))


def _direct_parts(root: Schema, node: Schema) -> Iterator[Schema]:
    yield from referred(root, node)
    if not _PARTS.isdisjoint(node):
        yield from (child for step, child in subschemas(node) if step[0] in _PARTS)


def _names(parts: list[Schema]) -> _Names:
    names: _Names = {}
    for part in parts:
        needs = part.get("dependentRequired", {})
        mentioned = [
            *part.get("properties", ()),
            *part.get("required", ()),
            *part.get("dependentSchemas", ()),
        ]
        mentioned += [name for trigger, needed in needs.items() for name in (trigger, *needed)]
        names.update((("properties", name), None) for name in mentioned)
        names.update((("patternProperties", pattern), None) for pattern in part.get("patternProperties", ()))
    return names


def _tags(node: Schema) -> dict[str, list[Any]]:
    """The required properties that have fixed values, with those values."""
    tags = {}
    for name in node.get("required", ()):
        tag = node.get("properties", {}).get(name)
        if isinstance(tag, dict) and ("const" in tag or "enum" in tag):
            tags[name] = choices_in(tag)
    return tags


def _declares(parts: list[Schema]) -> bool:
    return any(part.get("properties") or part.get("patternProperties") for part in parts)


def _opens(parts: list[Schema]) -> bool:
    return any(part.get(keyword, False) is not False for part in parts for keyword in _STATED)


def _seal(node: Schema, names: _Names) -> None:
    for keyword, name in names:
        node.setdefault(keyword, {}).setdefault(name, {})
    node["additionalProperties"] = False


def _matches(pattern: str, name: str) -> bool:
    try:
        return bool(re.search(pattern, name))
    except re.error:  # Valid in JSON Schema but not in Python. A match only ever leaves more open.
        return True


class _Closer:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self.allowed: defaultdict[int, _Names] = defaultdict(dict)
        """For each schema, the names declared for any value that it helps to describe."""
        self.untouchable = self._tests()
        self.referrers: defaultdict[int, list[Schema]] = defaultdict(list)

    def close(self) -> None:
        wanted: list[tuple[Schema, _Names]] = []
        values, seen, steps = [[self.root]], set(), 0
        for heads in values:
            if (key := tuple(map(id, heads))) in seen:
                continue
            seen.add(key)
            if len(heads) == 1 and heads[0] is not self.root and (branches := self._alternatives(heads[0])):
                values += ([branch] for branch in branches)
                continue
            parts = parts_of(self.root, heads)
            names = _names(parts)
            if (steps := steps + len(parts) * (1 + len(names))) > _MOST_STEPS and heads[0] is not self.root:
                wanted = [entry for entry in wanted if entry[0] is self.root]
                break
            for part in parts:
                self.allowed[id(part)] |= names
            if _opens(parts):
                self.untouchable.update(map(id, parts))
            elif _declares(parts) or (names and heads[0] is self.root):
                wanted.append((heads[0], names))
            values += self._values_inside(parts)
        for node, names in wanted:
            self._close_near(node, names)

    def _close_near(self, node: Schema, names: _Names) -> None:
        """Close a schema; or, if it is also a part of something larger, the references to it."""
        if not _STATED.isdisjoint(node):
            return
        if node is self.root and id(node) not in self.untouchable:
            _seal(node, self.allowed[id(node)])
        elif id(node) not in self.untouchable and self.allowed[id(node)].keys() <= names.keys():
            _seal(node, names)
        else:
            for referrer in self.referrers[id(node)]:
                self._close_near(referrer, names)

    def _tests(self) -> set[int]:
        """The schemas that ask a question of a value. Closing one would change the answer."""
        asked = [c for _, node in walk(self.root) for step, c in subschemas(node) if step[0] in _TESTS]
        # A value that fits two branches of a oneOf is refused, and would pass if closing ruled one out.
        for _, node in walk(self.root):
            if "oneOf" in node and not self._are_exclusive(node["oneOf"]):
                asked += (branch for branch in node["oneOf"] if isinstance(branch, dict))
        return set(map(id, in_use(self.root, asked)))

    def _are_exclusive(self, branches: list[Any]) -> bool:
        """Whether the branches that take more than scalars are told apart by a required tag."""
        tags = []
        for branch in branches:
            while isinstance(branch, dict) and "$ref" in branch and "properties" not in branch:
                branch = resolve(self.root, branch["$ref"])
            if not _is_scalar(branch):
                tags.append(_tags(branch) if isinstance(branch, dict) else {})
        for name in tags[0] if tags else ():
            values = [value for own in tags for value in own.get(name, ())]
            if all(name in own for own in tags) and all(values.count(value) == 1 for value in values):
                return True
        return len(tags) < 2

    def _alternatives(self, node: Schema) -> list[Schema]:
        """The branches of a schema that only passes its value on, if each can be closed by itself."""
        composing = _COMPOSING.intersection(node)
        if len(composing) != 1 or not _CONTENTS.isdisjoint(node) or _names([node]):
            return []
        branches = list(_direct_parts(self.root, node))
        if "$ref" in node or len(node.get("allOf", ())) == 1:
            for branch in branches:
                self.referrers[id(branch)].append(node)
            return branches
        if "anyOf" in node:
            groups = [parts_of(self.root, [branch]) for branch in branches]
            unstated = [g for g in groups if all(_STATED.isdisjoint(part) for part in g)]
            takes_any = any(not _declares(g) and g[-1].get("type") == "object" for g in unstated)
            return branches if takes_any or sum(map(_declares, unstated)) < 2 else []
        return branches if "oneOf" in node and self._are_exclusive(node["oneOf"]) else []

    def _values_inside(self, parts: list[Schema]) -> Iterator[list[Schema]]:
        """For each property and item, the schemas that describe it together."""
        patterns = [entry for part in parts for entry in part.get("patternProperties", {}).items()]
        groups: list[list[Any]] = []
        for name in {name: None for part in parts for name in part.get("properties", ())}:
            own = [part["properties"][name] for part in parts if name in part.get("properties", ())]
            own += [schema for pattern, schema in patterns if _matches(pattern, name)]
            own += [p.get("additionalProperties") for p in parts if name not in p.get("properties", ())]
            groups.append(own)
        groups += ([schema for other, schema in patterns if other == pattern] for pattern, _ in patterns)
        groups.append([part.get(keyword) for part in parts for keyword in sorted(_STATED)])
        contained = [part.get("contains") for part in parts]
        for index in range(1 + max(len(part.get("prefixItems", ())) for part in parts)):
            items = [(part.get("prefixItems", [])[index:] or [part.get("items")])[0] for part in parts]
            groups.append(items + contained)
        for group in groups:
            if heads := [schema for schema in group if isinstance(schema, dict)]:
                yield heads
