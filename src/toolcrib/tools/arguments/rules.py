"""A tool's schema as nodes that can each judge a value, at a bounded cost.

The validator's own error listing takes exponential time on recursive unions, so repair and refusals walk
these nodes instead, and only ever ask it for a yes or a no.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

import jsonschema_rs

from toolcrib.tools.arguments.formats import FORMATS
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import (
    Place,
    choices_in,
    place_of,
    reachable,
    ref_to,
    resolve,
    subschemas,
    types_in,
    walk,
)

Test = Callable[[Any], bool]

ANY_TYPE = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}

# A pattern with lookaround may scan its whole text once for each backtrack. So backtracks times the size
# of the arguments is held to 2**27, which is a fraction of a second.
_PATTERN_WORK_BITS = 27
# The usual way to say "does not contain", as in `^((?!<script).)*$`. It backtracks once for each character
# and looks only a few ahead, so it needs no such budget.
_EXCLUSION = re.compile(r"\^\((\?:)?\(\?!(\\[^1-9k]|[^\\*+?{()])*\)(\.|\[[^][]+\]|\\[sSwWdD])\)[*+]\$")
_EXCLUSION_BITS = 24
_BATCH = 128
_ROOT = "urn:toolcrib:parameters"

_trial: ContextVar[tuple[int, dict[tuple["Node", int], tuple[bool, object]]]] = ContextVar("trial")


class Rules:
    """One schema. Its parts are compiled when first asked about."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._nodes: dict[tuple[str, ...], Node] = {}
        self.has_integers = self.has_decimals = False
        patterns: set[str] = set()
        refs, size = set(), 0
        for _, part in walk(schema):
            size += 1
            patterns.update(part.get("patternProperties", ()), [part.get("pattern", "")])
            self.has_integers |= "integer" in types_in(part)
            kinds = [each.get("type") for each in part.get("anyOf", ()) if isinstance(each, dict)]
            self.has_decimals |= kinds[:2] == ["number", "string"]  # As a `Decimal` is shown.
            if "$ref" in part:
                refs.add(part["$ref"])
        self._backtracking = {pattern for pattern in patterns if not _is_linear(pattern)}
        # Beside one that backtracks, a pattern with a word boundary does so too.
        self._only_excludes = all(
            _EXCLUSION.fullmatch(p) for p in patterns if p in self._backtracking or r"\b" in p.lower()
        )
        self.revisits = bool(refs) and _most_visits(schema, refs) > 4 * size
        """Whether references lead to one value by so many paths that verdicts must be remembered."""
        self.root = self.node((), schema)

    def quick_test(self) -> Test | None:
        """The whole schema's test, if it is safe to run outside a `trial`."""
        return None if self._backtracking or self.revisits else self.compile(self.schema, 0)

    @contextmanager
    def trial(self, size: int) -> Iterator[None]:
        """The span in which nodes judge one call's arguments, of `size` bytes. Values must not change."""
        bits = max(_PATTERN_WORK_BITS - max(size.bit_length(), 10), 5) if self._backtracking else 0
        token = _trial.set((_EXCLUSION_BITS if bits and self._only_excludes else bits, {}))
        try:
            yield
        finally:
            _trial.reset(token)

    def node(self, place: Place, schema: Schema | bool) -> "Node":
        key = tuple(map(str, place))
        return self._nodes.get(key) or self._nodes.setdefault(key, Node(self, key, schema))

    def target(self, ref: str) -> "Node":
        return self.node(place_of(ref), resolve(self.schema, ref))

    def gives_up(self, pattern: str, text: str) -> bool:
        """Whether a pattern uses up its budget on this text, which is then neither a match nor a mismatch."""
        if pattern not in self._backtracking:
            return False
        options = jsonschema_rs.FancyRegexOptions(backtrack_limit=1 << _trial.get()[0])
        errors = jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=options).iter_errors
        exhausted = jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded
        return any(isinstance(error.kind, exhausted) for error in errors(text))

    def compile(self, schema: Schema, backtrack_bits: int, *, inner: bool = False) -> Test:
        """An `inner` schema refers to places in the whole one."""
        rules = self

        class Reference:
            """`$ref` through a node, whose memory keeps a recursive union from trying every path."""

            def __init__(self, parent_schema: Schema, value: Any, schema_path: list[str | int]) -> None:
                self.node = rules.target(value)

            def validate(self, instance: Any) -> None:
                if not self.node.accepts(instance):
                    raise ValueError("does not match the reference")

        if inner and self.revisits:  # The override would catch this reference too.
            schema = {"$dynamicRef": schema["$ref"]}
        return jsonschema_rs.Draft202012Validator(
            schema,
            formats=FORMATS,
            validate_formats=True,
            offline=True,
            registry=self._registry if inner else None,
            keywords={"$ref": Reference} if self.revisits else None,
            pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=1 << backtrack_bits)
            if backtrack_bits
            else jsonschema_rs.RegexOptions(),
        ).is_valid

    @cached_property
    def _registry(self) -> jsonschema_rs.Registry:
        return jsonschema_rs.Registry([(_ROOT, self.schema)], jsonschema_rs.Draft202012, _never_fetch)


class Node:
    """The schema at one place."""

    def __init__(self, rules: Rules, place: Place, schema: Schema | bool) -> None:
        self._rules = rules
        self._place = place
        self._tests: dict[object, Test] = {}
        self.is_closed = schema is False
        self.schema: Schema = schema if isinstance(schema, dict) else {}

    def accepts(self, value: object) -> bool:
        if not self.schema:
            return not self.is_closed
        bits, verdicts = _trial.get()
        if (test := self._tests.get(bits)) is None:
            whole = self._reference() if self._place else self.schema
            test = self._tests[bits] = self._rules.compile(whole, bits, inner=bool(self._place))
        if not (self._rules.revisits or isinstance(value, dict | list) or (bits and type(value) is str)):
            return test(value)
        key = (self, id(value))
        if (known := verdicts.get(key)) is None:
            verdicts[key] = False, value  # Ends a union that contains itself.
            known = verdicts[key] = test(value), value  # The value is held, so that its id is not reused.
        return known[0]

    def meets(self, keyword: str, value: object, limit: object = None) -> bool:
        """Whether a value passes one keyword that holds no schema, such as `maximum`."""
        key = (bits := _trial.get()[0], keyword, limit)
        if key not in self._tests:
            rule = {keyword: self.schema[keyword] if limit is None else limit}
            self._tests[key] = self._rules.compile(rule, bits)
        return self._tests[key](value)

    def undecided_pattern(self, text: str) -> str | None:
        """A pattern here that gives up on the text."""
        nodes = [*self.possibilities]
        nodes += [p for n in nodes for k in ("not", "if") if k in n.schema for p in n.at(k).possibilities]
        patterns = dict.fromkeys(node.schema.get("pattern", "") for node in nodes)
        return next((pattern for pattern in patterns if self._rules.gives_up(pattern, text)), None)

    def suspects(self, value: dict[str, Any] | list[Any]) -> Iterator[tuple[Any, Any]]:
        """The members that this node may refuse, with their keys.

        The validator clears the rest in batches, a hundred times faster than they could be asked about.
        """
        members = iter(value.items() if isinstance(value, dict) else enumerate(value))
        if len(value) <= _BATCH or self._rules.revisits:
            yield from members
        elif isinstance(value, dict):
            while batch := dict(islice(members, _BATCH)):
                if not self._accepts_members(batch):
                    yield from batch.items()
        else:
            yield from islice(members, fixed := len(self.schema.get("prefixItems", ())))
            for start in range(fixed, len(value), _BATCH):
                if not self._accepts_members(items := value[start : start + _BATCH]):
                    yield from enumerate(items, start)

    def _accepts_members(self, batch: object) -> bool:
        key = (bits := _trial.get()[0], "members")
        if key not in self._tests:
            rule: Schema = {
                k: self._reference(k) for k in ("items", "additionalProperties") if k in self.schema
            }
            for keyword in ("properties", "patternProperties"):
                rule[keyword] = {
                    name: self._reference(keyword, name) for name in self.schema.get(keyword, ())
                }
            self._tests[key] = self._rules.compile(rule, bits, inner=True)
        return self._tests[key](batch)

    def _reference(self, *keys: str) -> Schema:
        return {"$ref": _ROOT + ref_to((*self._place, *keys))}

    def at(self, *keys: str | int) -> "Node":
        schema: Any = self.schema
        for key in keys:
            schema = schema[key]
        return self._rules.node((*self._place, *keys), schema)

    def each(self, keyword: str) -> list["Node"]:
        return [self.at(keyword, index) for index in range(len(self.schema.get(keyword, ())))]

    @cached_property
    def parts(self) -> list["Node"]:
        """This node, and those that always apply with it through `$ref` and `allOf`."""
        return self._reach(lambda node: node.each("allOf"))

    @cached_property
    def possibilities(self) -> list["Node"]:
        """Every node that may apply to the same value as this one."""

        def beside(node: Node) -> list[Node]:
            places: list[Place] = [(keyword,) for keyword in ("then", "else") if keyword in node.schema]
            places += [("dependentSchemas", name) for name in node.schema.get("dependentSchemas", ())]
            branches = [branch for union in node.unions for branch in union]
            return [*node.each("allOf"), *branches, *(node.at(*place) for place in places)]

        return self._reach(beside)

    def parts_for(self, value: object) -> list["Node"]:
        """`parts`, with the conditional ones that this value brings in."""

        def beside(node: Node) -> list[Node]:
            found = node.each("allOf")
            if "if" in node.schema:
                outcome = "then" if node.at("if").accepts(value) else "else"
                found += [node.at(outcome)] if outcome in node.schema else []
            if isinstance(value, dict):
                names = node.schema.get("dependentSchemas", ())
                found += [node.at("dependentSchemas", name) for name in names if name in value]
            return found

        return self.parts if len(self.possibilities) == len(self.parts) else self._reach(beside)

    def _reach(self, beside: Callable[["Node"], list["Node"]]) -> list["Node"]:
        def following(node: Node) -> list[Node]:
            targets = [self._rules.target(node.schema["$ref"])] if "$ref" in node.schema else []
            return targets + beside(node)

        return reachable([self], following)

    @cached_property
    def unions(self) -> list[list["Node"]]:
        return [self.each(keyword) for keyword in ("anyOf", "oneOf") if keyword in self.schema]

    def inside(self, key: str | int) -> list["Node"]:
        """What this node itself asks of an object's member or an array's item."""
        schema = self.schema
        if isinstance(key, int):
            if key < len(schema.get("prefixItems", ())):
                return [self.at("prefixItems", key)]
            return [self.at("items")] if "items" in schema else []
        patterns = [p for p in schema.get("patternProperties", ()) if self.meets("pattern", key, p)]
        found = [self.at("patternProperties", pattern) for pattern in patterns]
        if key in schema.get("properties", ()):
            found.append(self.at("properties", key))
        if found or "additionalProperties" not in schema:
            return found
        return [self.at("additionalProperties")]

    @cached_property
    def names(self) -> dict[str, None]:
        """Every property that is declared for this value, in order."""
        return {name: None for node in self.possibilities for name in node.schema.get("properties", ())}

    @cached_property
    def choices(self) -> list[Any]:
        """The values that `enum` and `const` list, in any branch."""
        return [choice for node in self.possibilities for choice in node.own_choices]

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """The choices that are text, by their case-folded form."""
        found: dict[str, list[str]] = {}
        for choice in dict.fromkeys(choice for choice in self.choices if isinstance(choice, str)):
            found.setdefault(choice.casefold(), []).append(choice)
        return found

    @property
    def own_choices(self) -> list[Any]:
        return choices_in(self.schema)

    @cached_property
    def types(self) -> frozenset[str]:
        """The JSON types that a value here may have. "number" brings "integer" with it."""
        return _types(self, open_only=False)

    @cached_property
    def takes_text(self) -> bool:
        """Whether strings are welcome here, other than a list of choices."""
        return "string" in _types(self, open_only=True)


def _types(node: Node, *, open_only: bool) -> frozenset[str]:
    """Grown from nothing until they settle, since branches may share a node, or lead back to their own."""
    known: dict[Node, frozenset[str]] = dict.fromkeys(reversed(node.possibilities), frozenset())
    while True:
        before = dict(known)
        for each in known:
            known[each] = _types_given(known, each, open_only)
        if known == before:
            return known[node]


def _types_given(known: dict[Node, frozenset[str]], node: Node, open_only: bool) -> frozenset[str]:
    types = ANY_TYPE
    for part in node.parts:
        if part.is_closed or (open_only and part.own_choices):
            return frozenset()
        for named in (types_in(part.schema), [TYPE_NAMES[type(c)] for c in part.own_choices]):
            if named:
                types &= {*named, "integer"} if "number" in named else set(named)
        for union in part.unions:
            types &= {each for branch in union for each in known[branch]}
    return types


def closest(union: list[Node], value: object) -> list[Node]:
    """The branches that a value was most likely meant for: by type, then by tag, then by names."""
    fitting = [branch for branch in union if TYPE_NAMES[type(value)] in branch.types]
    if not isinstance(value, dict) or len(fitting) < 2:
        return fitting

    def likeness(branch: Node) -> tuple[int, int]:
        declared = [name for name in branch.names if name in value]
        tags = sum(
            str(value[name]).casefold() == str(member.choices[0]).casefold()
            for name in declared
            for part in branch.parts
            for member in part.inside(name)
            if len(member.choices) == 1 and not isinstance(value[name], dict | list)
        )
        return tags, len(declared)

    scores = [likeness(branch) for branch in fitting]
    best = max(scores)
    return [branch for branch, score in zip(fitting, scores, strict=True) if score == best]


def _most_visits(schema: Schema, refs: set[str]) -> float:
    """How many nodes may judge one value and a line of members below it. Endless if the schema recurs."""
    graph = {
        ref: [part["$ref"] for _, part in walk(target) if "$ref" in part]
        for ref in refs
        if isinstance(target := resolve(schema, ref), dict)
    }
    try:
        order = [ref for ref in TopologicalSorter(graph).static_order() if ref in graph]
    except CycleError:
        return float("inf")
    known: dict[str, int] = {}

    def visits(node: Schema) -> int:
        here, below = 1 + known.get(node.get("$ref", ""), 0), 0
        for (keyword, *_), child in subschemas(node):
            if keyword in ("properties", "prefixItems"):  # A member meets only one of these.
                below = max(below, visits(child))
            elif keyword != "$defs":
                here += visits(child)
        return here + below

    for ref in order:
        known[ref] = visits(resolve(schema, ref))
    return visits(schema)


def _is_linear(pattern: str) -> bool:
    try:
        if pattern:
            jsonschema_rs.Draft202012Validator(
                {"pattern": pattern}, pattern_options=jsonschema_rs.RegexOptions()
            )
    except ValueError:
        return False
    return True


def _never_fetch(uri: str, /) -> Any:
    raise LookupError(f"a $ref is never fetched: {uri}")
