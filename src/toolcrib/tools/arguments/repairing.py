"""Repairs that the schema guides. Only a value that it refuses is touched, and only given one reading."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from math import isfinite
from typing import Any, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.messages import Reason
from toolcrib.base.serialization import same_json
from toolcrib.tools.arguments.parsing import encode, parse
from toolcrib.tools.arguments.refusals import MOST_PROBLEMS, InvalidArguments, Path, spell
from toolcrib.tools.arguments.rules import TYPE_NAMES, Node, closest

_OMITTED = {None: reasons.OMITTED_NULL(), "": reasons.OMITTED_EMPTY()}
_ENVELOPES = ("arguments", "args", "parameters", "params", "input", "kwargs")
_MOST_NOTES = 20
_MOST_FAULTS = 50_000  # Beyond this, repair would cost seconds. What is left is refused.
# Not NFKC, which would read "1²" as 12.
_HALF_WIDTH = str.maketrans("０１２３４５６７８９．－＋−", "0123456789.-+-")
# No leading zeros: "010" may be a code, or octal.
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_EXACT = 2**53  # Beyond this a float no longer tells which integer was written.


class Mended(NamedTuple):
    value: Any
    notes: tuple[tuple[Path, Reason], ...] = ()


def repair(node: Node, value: object, most_depth: int) -> tuple[Any, list[Reason]]:
    """The value as far as it can be repaired, which may still be invalid, and what was done to it."""
    value, notes = _Repairer(most_depth).mend(node, value)
    told = [reasons.REPAIRED_AT(path=spell(path), what=what) for path, what in islice(notes, _MOST_NOTES)]
    return value, told + [reasons.MORE_REPAIRS(count=len(notes) - len(told))] * (len(notes) > len(told))


def unwrapped(arguments: dict[str, Any], tool: str, parameters: Collection[str], most_depth: int) -> Any:
    """What is under `arguments` or the like, where the tool has no such parameter. Else the same object."""
    rest = [key for key, value in arguments.items() if (key, value) != ("name", tool)]
    if len(rest) != 1 or rest[0] not in _ENVELOPES or any(key in parameters for key in arguments):
        return arguments
    if isinstance(inner := arguments[rest[0]], str):
        with suppress(InvalidArguments):
            inner = parse(encode(inner), most_depth)[0]
    return unwrapped(inner, tool, parameters, most_depth - 1) if isinstance(inner, dict) else arguments


def with_integers(nodes: list[Node], value: Any) -> Any:
    """A valid value with `5.0` as `5` where only integers are taken. To JSON they are one number."""
    if type(value) is float:
        whole = value.is_integer() and abs(value) <= _EXACT
        return int(value) if whole and any("number" not in node.types for node in nodes) else value
    if not isinstance(value, dict | list) or not nodes:
        return value
    parts = [part for node in nodes for part in _matched(node, value)]
    changed = {}
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(member, float | dict | list):
            new = with_integers([inner for part in parts for inner in part.inside(key)], member)
            if new is not member:
                changed[key] = new
    return _with(value, changed)


def _matched(node: Node, value: object) -> list[Node]:
    """The parts that a valid value answers to, with the first branch of each union that takes it."""
    found = list(node.parts_for(value))
    for part in found:
        for union in part.unions:
            branch = next((branch for branch in union if branch.accepts(value)), node)
            found += [other for other in branch.parts_for(value) if other not in found]
    return found


def _with(value: Any, changed: dict[Any, Any]) -> Any:
    if not changed:
        return value
    if isinstance(value, dict):
        return value | changed
    items = list(value)
    for index, item in changed.items():
        items[index] = item
    return items


class _Repairer:
    def __init__(self, most_depth: int) -> None:
        self._most_depth = most_depth
        self._faults = 0
        # The branches of a recursive union meet the same values again and again.
        self._done: dict[tuple[Node, int], tuple[Mended, object]] = {}
        self._decoded: dict[str, Any] = {}

    def mend(self, node: Node, value: object) -> Mended:
        if node.accepts(value):
            return Mended(value)
        self._faults += 1
        if isinstance(value, str):
            return self._text(node, value)
        if not isinstance(value, dict | list):
            return Mended(value)
        key = (node, id(value))
        if key not in self._done:
            self._done[key] = Mended(value), value  # Ends a union that contains itself.
            self._done[key] = self._container(node, value), value
        return self._done[key][0]

    def _text(self, node: Node, text: str) -> Mended:
        word = text.strip().casefold()
        if spellings := node.spellings.get(word):
            if len(spellings) > 1 or text in spellings:
                return Mended(text)
            return Mended(spellings[0], (((), reasons.MATCHED_SPELLING()),))
        if node.takes_text:
            return Mended(text)
        for value in self._readings(text, word):
            if TYPE_NAMES[type(value)] in node.types:
                inner = self.mend(node, value)
                note = reasons.READ_STRING_AS(type=TYPE_NAMES[type(value)])
                return Mended(inner.value, (((), note), *inner.notes))
        return Mended(text)

    def _readings(self, text: str, word: str) -> list[Any]:
        """What a string spells, if anything. A second entry is the same value in another type."""
        if word in ("true", "false"):
            return [word == "true"]
        if word == "null":
            return [None]
        if number := _NUMBER.fullmatch(word.translate(_HALF_WIDTH)):
            if not number[1] and not number[2]:
                return [int(number[0])]
            if not isfinite(real := float(number[0])):
                return []
            # "1.000" is a thousand in much of the world.
            whole = number[1] in (".0", ".00") and not number[2] and abs(real) < _EXACT
            return [real, int(real)] if whole else [real]
        if not word.startswith(("{", "[", '"')):
            return []
        if text not in self._decoded:
            try:
                value = parse(encode(text), self._most_depth)[0]
                if isinstance(value, str):
                    value = parse(encode(value), self._most_depth)[0]
            except InvalidArguments:
                value = None
            self._decoded[text] = [value] if isinstance(value, dict | list) else []
        readings: list[Any] = self._decoded[text]
        return readings

    def _container(self, node: Node, value: Any) -> Mended:
        notes: list[tuple[Path, Reason]] = []
        parts = node.parts_for(value)
        if isinstance(value, dict) and (omitted := _needless_blanks(parts, value)):
            notes += [((name,), _OMITTED[value[name]]) for name in omitted]
            value = {name: member for name, member in value.items() if name not in omitted}
            parts = node.parts_for(value)
        for part in parts:
            changed: dict[str | int, Any] = {}
            others = [other for other in parts if other is not part]
            hopeless = 0
            for key, member in part.suspects(value):
                if self._faults > _MOST_FAULTS or hopeless > MOST_PROBLEMS:  # More than a refusal can list.
                    break
                for inner in part.inside(key):
                    mended = self.mend(inner, changed.get(key, member))
                    if mended.notes:
                        changed[key] = mended.value
                        notes += [((key, *path), what) for path, what in mended.notes]
                    elif not inner.accepts(mended.value) and not part.unions:
                        hopeless += not any(other.unions or other.inside(key) for other in others)
            value = _with(value, changed)
        for union in (union for part in parts for union in part.unions):
            value, more = self._union(union, value)
            notes += more
        return Mended(value, tuple(notes))

    def _union(self, union: list[Node], value: Any) -> Mended:
        def fits(value: object) -> bool:
            return any(branch.accepts(value) for branch in union)

        if fits(value):
            return Mended(value)
        tried = {b: self.mend(b, value) for b in union if TYPE_NAMES[type(value)] in b.types}
        valid = [mended for branch, mended in tried.items() if branch.accepts(mended.value)]
        # Null means omitted, so a branch that needs nothing more has taken the value as it was sent.
        if plain := [mended for mended in valid if all(what == _OMITTED[None] for _, what in mended.notes)]:
            fewest = min(len(mended.notes) for mended in plain)
            valid = [mended for mended in plain if len(mended.notes) == fewest]
        if valid and self._faults <= _MOST_FAULTS:  # A branch that was cut short might have disagreed.
            return (
                valid[0]
                if all(same_json(valid[0].value, other.value) for other in valid[1:])
                else Mended(value)
            )
        # Still refused. With what can be repaired out of the way, the refusal names only real faults.
        near = closest(union, value)
        return tried[near[0]] if len(near) == 1 and not fits(tried[near[0]].value) else Mended(value)


def _needless_blanks(parts: list[Node], value: dict[str, Any]) -> list[str]:
    """The declared, optional fields that hold a null or an empty string which they do not take."""
    return [
        name
        for name, member in value.items()
        if member in (None, "")
        and not any(name in part.schema.get("required", ()) for part in parts)
        and any(
            name in part.schema.get("properties", ()) and not part.at("properties", name).accepts(member)
            for part in parts
        )
    ]
