"""Finds what is wrong with arguments that the schema refused."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from toolcrib.base.text import did_you_mean
from toolcrib.tools.arguments.formats import SAMPLES
from toolcrib.tools.arguments.refusals import Fault, Path, clip, counted, literal, show, spell
from toolcrib.tools.arguments.rules import TYPE_NAMES, Node, closest
from toolcrib.tools.arguments.secrets import Secrets

_NOUNS = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "more than",
    "exclusiveMaximum": "less than",
    "multipleOf": "a multiple of",
}
_SIZES = {
    f"{end}{keyword}": (words, noun)
    for end, words in (("min", "at least"), ("max", "at most"))
    for keyword, noun in (("Length", "character"), ("Items", "item"), ("Properties", "field"))
}
_CONSTRAINTS = (*_BOUNDS, *_SIZES, "pattern", "format", "uniqueItems")
_MOST_SUGGESTIONS = 20
_MOST_COMPARED = 20_000  # Each suggestion compares a name with all the others.


class Explainer:
    """The problems of one call's arguments, a line each, found only as they are asked for."""

    def __init__(self, arguments: dict[str, Any], secrets: Secrets | None) -> None:
        self.faults: list[Fault] = []
        """Those found so far that a keyword explains."""
        self._arguments = arguments
        self._secrets = secrets
        self._suggestions = self._compared = 0
        self._is_comparing = False  # Comparing within a comparison would take exponential time.

    def problems(
        self, node: Node, value: Any, path: Path = (), above: tuple[Node, ...] = ()
    ) -> Iterator[str]:
        if node.accepts(value) or node in above:
            return
        silent = True
        for problem in self._find(node, value, path, (*above, node)):
            silent = False
            yield problem
        if silent:
            yield self._wrong(path, f"a value that fits {clip(literal(node.schema), 300)}", value)

    def _find(self, node: Node, value: Any, path: Path, above: tuple[Node, ...]) -> Iterator[str]:
        whole = type(value) is float and value.is_integer()
        if ("integer" if whole else TYPE_NAMES[type(value)]) not in node.types:
            self._note(path, {"enum": node.choices} if node.own_choices else {"type": node.types})
            yield self._wrong(path, _expected(node), value, node)
            return
        if isinstance(value, str) and (pattern := node.undecided_pattern(value)):
            yield (
                f"{spell(path)}: could not be checked, since the pattern {clip(pattern, 200)} gave up on it. "
                "Send shorter text."
            )
            return
        parts = node.parts_for(value)
        if isinstance(value, dict):
            yield from self._names(node, parts, value, path)
        for part in parts:
            schema = part.schema
            if any(not part.meets(keyword, value) for keyword in ("enum", "const") if keyword in schema):
                self._note(path, {"enum": part.own_choices})
                yield self._wrong(path, _one_of(part.own_choices), value, part)
            elif broken := [k for k in _CONSTRAINTS if k in schema and not part.meets(k, value)]:
                limits = {k: schema[k] for k in broken}
                if "pattern" in limits and "number" in above[0].types:  # A `Decimal`, whose pattern is ours.
                    limits = {"": None} if re.fullmatch(r"[-+.0-9eE]+", value) else {"type": {"number"}}
                self._note(path, limits)
                yield self._wrong(path, " and ".join(_constraint(k, schema[k]) for k in broken), value)
            if "not" in schema and part.at("not").accepts(value):
                yield self._wrong(path, f"a value that does not fit {literal(schema['not'])}", value)
            if isinstance(value, dict | list):
                yield from self._members(part, value, path)
            for union in part.unions:
                if not any(branch.accepts(value) for branch in union):
                    yield from self._union(part, union, value, path, above)
            if sum(branch.accepts(value) for branch in part.each("oneOf")) > 1:
                forms = _either(map(_expected, part.each("oneOf")))
                yield f"{spell(path)}: fits several forms, and must fit exactly one: {forms}."

    def _names(self, node: Node, parts: list[Node], value: dict[str, Any], path: Path) -> Iterator[str]:
        for part in parts:
            for name in part.schema.get("required", ()):
                if name not in value:
                    wanted = [
                        p.at("properties", name) for p in parts if name in p.schema.get("properties", ())
                    ]
                    hint = f"; expected {_expected(wanted[0])}" if wanted else ""
                    self._note((*path, name), {"required": None})
                    yield f"{spell((*path, name))}: required, but missing{hint}."
            for given, needs in part.schema.get("dependentRequired", {}).items():
                for name in needs if given in value else ():
                    if name not in value:
                        yield f"{spell((*path, name))}: required with {given}, but missing."
        told = False
        judges_names = any("propertyNames" in p.schema or "unevaluatedProperties" in p.schema for p in parts)
        suspects = value if judges_names else (name for part in parts for name, _ in part.suspects(value))
        for name in _distinct(suspects):
            if any(_forbids(part, name) for part in parts):
                hint = self._suggest(name, (known for known in node.names if known not in value))
                if not hint and not told:
                    told = True
                    known = _listing([known for known in node.names if known != name])
                    hint = f" The fields are: {known}." if known else " No fields are taken."
                self._note((*path, name), {"additionalProperties": None})
                yield f"{spell((*path, name))}: unknown field.{hint}"
            for part in parts:
                if "propertyNames" in part.schema and not (rule := part.at("propertyNames")).accepts(name):
                    yield f"{spell((*path, name))}: name not allowed; expected {_expected(rule, 'string')}."

    def _members(self, part: Node, value: Any, path: Path) -> Iterator[str]:
        for key, member in part.suspects(value):
            for inner in part.inside(key):
                if not inner.is_closed:
                    yield from self.problems(inner, member, (*path, key))
                elif isinstance(key, int):
                    yield self._wrong(path, f"at most {counted(key, 'item')}", value)
                    return

    def _union(
        self, part: Node, union: list[Node], value: Any, path: Path, above: tuple[Node, ...]
    ) -> Iterator[str]:
        near = closest(union, value)
        if len(near) == 1 and (isinstance(value, dict | list) or not part.choices):
            yield from self.problems(near[0], value, path, above)
        elif near and isinstance(value, dict) and not self._is_comparing:
            # Forms that tie may read alike in a phrase, so each says what it has against the value.
            self._is_comparing = True
            faults = [next(self.problems(branch, value, path, above), "") for branch in near[:5]]
            self._is_comparing = False
            yield (
                f"{self._wrong(path, _either(map(_expected, union)), value)} Mend one of these: "
                + " Or ".join(dict.fromkeys(filter(None, faults)))
            )
        else:
            self._note(path, {"enum": part.choices} if part.choices else {"": None})
            yield self._wrong(path, _either(map(_expected, union)), value, part)

    def _note(self, path: Path, limits: dict[str, Any]) -> None:
        if not self._is_comparing:
            self.faults += (Fault(path, *each) for each in limits.items())

    def _wrong(self, path: Path, expected: str, value: object, node: Node | None = None) -> str:
        secret = self._secrets is not None and self._secrets.may_show_up(path, value, self._arguments)
        hint = ""
        if node and isinstance(value, str) and not secret:
            hint = self._suggest(value, (choice for choice in node.choices if isinstance(choice, str)))
        return f"{spell(path)}: expected {clip(expected, 500)}; got {show(value, secret=secret)}.{hint}"

    def _suggest(self, name: str, names: Iterable[str]) -> str:
        if self._suggestions >= _MOST_SUGGESTIONS or self._compared >= _MOST_COMPARED:
            return ""
        known, folded = list(names), name.casefold()
        self._suggestions += bool(known)
        self._compared += len(known)
        alike = [other for other in known if other.casefold() == folded]
        return did_you_mean(alike[0], alike[:1]) if len(alike) == 1 else did_you_mean(name, known)


def _distinct(names: Iterable[str]) -> Iterator[str]:
    seen = set()
    for name in names:
        if name not in seen:
            seen.add(name)
            yield name


def _forbids(part: Node, name: str) -> bool:
    if any(inner.is_closed for inner in part.inside(name)):
        return True
    closed = part.schema.get("unevaluatedProperties") is False
    return closed and not any(other.inside(name) for other in part.possibilities)


def _expected(node: Node, assumed: str | None = None, depth: int = 0) -> str:
    """What a node takes, in a phrase."""
    for part in node.parts:
        if part.own_choices:
            return _one_of(part.own_choices)
    for part in node.parts:
        if part.unions and depth < 3 and "properties" not in part.schema:
            return _either(_expected(branch, assumed, depth + 1) for branch in part.unions[0])
    types = {assumed} if assumed else node.types - ({"integer"} if "number" in node.types else set())
    words = "a value" if len(types) >= 6 else _either(_NOUNS[t] for t in _NOUNS if t in types)
    details = []
    for part in node.parts:
        schema = part.schema
        details += [_constraint(k, schema[k]) for k in _CONSTRAINTS if schema.get(k, False) is not False]
        if "items" in schema and depth < 3 and part.at("items").schema:
            details.append(f"each item {_expected(part.at('items'), depth=depth + 1)}")
        tags = {
            name: f"{name}={literal(choices[0])}"
            for name in schema.get("properties", ())
            if len(choices := part.at("properties", name).choices) == 1
        }
        if needed := {name: name for name in schema.get("required", ())} | tags:
            details.append(f"with {_listing(list(needed.values()))}")
    return f"{words} ({', '.join(details)})" if details else words or "nothing here"


def _constraint(keyword: str, limit: Any) -> str:
    if keyword in _BOUNDS:
        return f"{_BOUNDS[keyword]} {limit}"
    if keyword in _SIZES:
        words, noun = _SIZES[keyword]
        return f"{words} {counted(limit, noun)}"
    if keyword == "format":
        return f"the {limit} format" + (f", like {SAMPLES[limit]}" if limit in SAMPLES else "")
    return f"text matching {limit}" if keyword == "pattern" else "no repeated items"


def _one_of(choices: list[Any]) -> str:
    return ("one of " if len(choices) > 1 else "") + _listing(choices, literal)


def _either(phrases: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(phrases))


def _listing(words: Sequence[Any], write: Callable[[Any], str] = str) -> str:
    text = ""
    for index, word in enumerate(map(write, words)):
        if index and len(text) + len(word) > 400:
            return f"{text} and {len(words) - index:,} more"
        text += ", " * bool(index) + word
    return text
