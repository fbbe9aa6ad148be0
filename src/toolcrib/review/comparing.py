"""Compares two schemas by what they accept and what they say."""

import math
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import combinations
from typing import Any

import jsonschema_rs

from toolcrib.base.messages import Reason
from toolcrib.review import reasons
from toolcrib.review.changes import Change, Effect, compact, compare_note
from toolcrib.review.forms import BOUNDS, CONDITIONS, RULES, TYPES, Form, Schemas, TooIntricate, forms_of
from toolcrib.tools.arguments.formats import FORMATS
from toolcrib.tools.definitions.definition import Schema

_MOST_CHANGES = 500  # A shared definition is reported at each use, which can double at every level.
_MOST_STEPS = 200_000
_NOTES = (reasons.NOTE_ADDED, reasons.NOTE_REMOVED, reasons.NOTE_CHANGED)
_ANNOTATIONS = ("description", "title", "default", "examples", "$comment")


def compare(old: Schema, new: Schema) -> list[Change]:
    """The differences between two normalised schemas. What cannot be shown to be safe counts as breaking."""
    try:
        return _Comparison(old, new).values([old], [new])
    except (TooIntricate, RecursionError):
        return [Change("", reasons.TOO_INTRICATE(), "breaks", compact(old), compact(new))]


class _Comparison:
    def __init__(self, old: Schema, new: Schema) -> None:
        self._roots = old, new
        self._done: dict[object, list[Change]] = {}
        self._steps = 0

    def values(self, old: Schemas, new: Schemas, name: str = "") -> list[Change]:
        old, new = ([schema for schema in side if schema not in (True, {})] for side in (old, new))
        key = (tuple(map(id, old)), tuple(map(id, new)))
        if key not in self._done:
            self._done[key] = []  # A recursive schema's differences are reported where they are first met.
            before, after = forms_of(self._roots[0], old, name), forms_of(self._roots[1], new, name)
            changes = list(dict.fromkeys([*self._unions(before, after), *_notes(before, after)]))
            if len(changes) > _MOST_CHANGES:
                changes = sorted(changes, key=lambda change: not change.breaking)[:_MOST_CHANGES]
                changes.append(Change("", reasons.MORE_CHANGES()))
            self._done[key] = changes
        return self._done[key]

    def _unions(self, old: list[Form], new: list[Form]) -> Iterator[Change]:
        matched: set[int] = set()
        lost = []
        for form in old:
            rivals = [other for other in new if _family(other) == _family(form)]
            rivals = [other for other in rivals if not _tags_differ(form, other)] or (
                rivals if len(rivals) == 1 == sum(_family(f) == _family(form) for f in old) else []
            )
            if not rivals:
                lost.append(form)
                continue
            tried = [(list(self._forms(form, other)), id(other)) for other in rivals]
            changes, best = min(tried, key=lambda t: (sum(c.breaking for c in t[0]), len(t[0])))
            matched.add(best)
            yield from changes
        gained = [form for form in new if id(form) not in matched]
        if lost and gained:
            reason = reasons.TAKES_INSTEAD(new=_named(gained), old=_named(lost))
            yield Change("", reason, "breaks", new=_in_full(gained))
        elif lost and {form.type for form in old} >= set(TYPES):
            yield Change(
                "", reasons.TAKES_ONLY(what=_named(new)) if new else reasons.TAKES_NOTHING(), "breaks"
            )
        elif lost:
            yield Change("", reasons.NO_LONGER_TAKES(what=_named(lost)), "breaks")
        elif gained:
            yield Change("", reasons.ALSO_TAKES(what=_named(gained)), new=_in_full(gained))
        if _overlap_is_refused(new) and not _overlap_is_refused(old):
            yield Change("", reasons.EXACTLY_ONE_FORM(), "breaks")

    def _forms(self, old: Form, new: Form) -> Iterator[Change]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise TooIntricate
        limits = [*_choices(old, new), *_spans(old, new), *_rules(old, new)]
        if old.type != new.type and not (old.choices and new.choices):
            limits.append(
                Change("", reasons.TAKES_INSTEAD(new=new.type, old=old.type), _effect(new.type == "integer"))
            )
        # A rule that every old choice meets breaks nobody.
        harmless = old.choices and any(change.breaking for change in limits) and _takes_all(new, old.choices)
        yield from (replace(change, effect="compatible") if harmless else change for change in limits)
        if old.type == "object":
            yield from self._objects(old, new)
        if old.type == "array":
            slots = max(map(len, old.all("prefixItems") + new.all("prefixItems")), default=0)
            for index in range(slots + 1):
                step = f"[{index}]" if index < slots else "[]"
                yield from (change.under(step) for change in self._inner(old.item(index), new.item(index)))
        for keyword in CONDITIONS:
            yield from self._condition(keyword, old.all(keyword), new.all(keyword))

    def _inner(self, old: Schemas, new: Schemas) -> list[Change]:
        return self.values(old, new) if any(s not in (True, {}) for s in (*old, *new)) else []

    def _objects(self, old: Form, new: Form) -> Iterator[Change]:
        before, after, was_needed, needed = set(old.names), set(new.names), old.required, new.required
        for name in dict.fromkeys([*old.names, *new.names, *sorted(was_needed | needed)]):
            if name in before and name not in after:
                yield Change(name, reasons.REMOVED(), "breaks")
            elif name in after and name not in before:
                message = reasons.ADDED_REQUIRED if name in needed else reasons.ADDED_OPTIONAL
                shown = " and ".join(compact(schema) for schema in new.member(name))
                yield Change(name, message(), _effect(name in needed - was_needed), new=shown or None)
            else:
                if (name in needed) != (name in was_needed):
                    message = reasons.NOW_REQUIRED if name in needed else reasons.NOW_OPTIONAL
                    yield Change(name, message(), _effect(name in needed))
                if name in before:
                    yield from (c.under(name) for c in self.values(old.member(name), new.member(name), name))
        others, new_others = old.all("additionalProperties"), new.all("additionalProperties")
        if (False in others) == (False in new_others):
            yield from (c.under("*") for c in ([] if False in others else self._inner(others, new_others)))
        elif False in others:
            yield Change("", reasons.NOW_OPEN(), new=compact(new_others))
        else:
            yield Change("", reasons.NOW_CLOSED(), "breaks")

    def _condition(self, keyword: str, old: list[Any], new: list[Any]) -> Iterator[Change]:
        """Whether such a rule grew stricter is not worked out: any change to what it accepts may break."""
        if not old and not new:
            return
        if old and new:
            if keyword in ("patternProperties", "dependentSchemas"):
                names = {name for table in old + new for name in table}
                pairs = [
                    [[t[name] for t in side if name in t] for side in (old, new)] for name in sorted(names)
                ]
            else:
                pairs = [[old, new]]
            changes = [change for before, after in pairs for change in self.values(before, after)]
            if all(map(_is_note, changes)):
                yield from (change.under(f"({keyword})") for change in changes)
                return
        message = reasons.RULE_ADDED if not old else reasons.RULE_CHANGED if new else reasons.RULE_REMOVED
        before, after = (compact(side) if side else None for side in (old, new))
        yield Change(
            "", message(keyword=keyword), _effect(bool(new) or keyword == "patternProperties"), before, after
        )


def _named(forms: list[Form]) -> Reason | str:
    def name(form: Form) -> Reason | str:
        if form.choices:
            return ", ".join(form.choices)
        tags = ", ".join(f"{name}={tag}" for name, tag in _tags(form).items())
        return reasons.TAGGED(type=form.type, tags=tags) if tags else form.type

    distinct = {str(each): each for each in map(name, forms)}
    return reasons.joined(reasons.OR, list(distinct.values()))


def _in_full(forms: list[Form]) -> str | None:
    """New objects and arrays bring descriptions of their own, which a reviewer has yet to read."""
    parts = {id(part): part for form in forms for part in form.parts}  # The forms of a union share parts.
    inner = [part for part in parts.values() if "properties" in part or "items" in part]
    return " and ".join(dict.fromkeys(map(compact, inner))) or None


def _is_note(change: Change) -> bool:
    reason = change.reason
    return any(note.matches(reason) for note in _NOTES) and reason.values["keyword"] in _ANNOTATIONS


def _effect(breaks: bool) -> Effect:
    return "breaks" if breaks else "compatible"


def _family(form: Form) -> str:
    return "number" if form.type == "integer" else form.type


def _tags(form: Form) -> dict[str, str]:
    """The constant fields that tell an object from the others in its union."""
    tags: dict[str, str] = {}
    for name in form.names if form.type == "object" else ():
        for schema in form.member(name):
            if isinstance(schema, dict):
                values = [schema["const"]] if "const" in schema else schema.get("enum", ())
                tags |= {name: compact(values[0])} if len(values) == 1 else {}
    return tags


def _tags_differ(old: Form, new: Form) -> bool:
    before, after = _tags(old), _tags(new)
    return any(after.get(name, tag) != tag for name, tag in before.items())


def _overlap_is_refused(forms: list[Form]) -> bool:
    exclusive = [form for form in forms if form.all("oneOf")]
    return any(_family(a) == _family(b) and not _tags_differ(a, b) for a, b in combinations(exclusive, 2))


def _notes(old: list[Form], new: list[Form]) -> Iterator[Change]:
    for keyword in dict.fromkeys(keyword for form in old + new for keyword in form.notes):
        texts = (
            sorted({n if isinstance(n, str) else compact(n) for f in side for n in f.notes.get(keyword, ())})
            for side in (old, new)
        )
        before, after = ("\n".join(side) for side in texts)
        if (keyword, before) in (("writeOnly", "true"), ("format", "password")) and after != before:
            yield Change("", reasons.NO_LONGER_SECRET(), "risk")
        else:
            yield from compare_note(keyword, before, after)


def _choices(old: Form, new: Form) -> Iterator[Change]:
    if old.choices is None and new.choices:
        yield Change("", reasons.TAKES_ONLY(what=", ".join(new.choices)), "breaks")
    elif old.choices and new.choices is None:
        yield Change("", reasons.NO_LONGER_CHOICES())
    elif old.choices and new.choices:
        if lost := [choice for choice in old.choices if choice not in new.choices]:
            yield Change("", reasons.NO_LONGER_TAKES(what=", ".join(lost)), "breaks")
        if gained := [choice for choice in new.choices if choice not in old.choices]:
            yield Change("", reasons.ALSO_TAKES(what=", ".join(gained)))


def _spans(old: Form, new: Form) -> Iterator[Change]:
    def bound(number: float, is_exclusive: bool) -> Reason | str:
        if abs(number) == math.inf:
            return reasons.NONE()
        return reasons.EXCLUSIVE(bound=compact(number)) if is_exclusive else compact(number)

    keywords = BOUNDS.get(old.type, ("minimum", "maximum"))
    for keyword, sign, before, after in zip(keywords, (1, -1), old.span(), new.span(), strict=True):
        if before != after:
            tighter = (sign * after[0], after[1]) > (sign * before[0], before[1])
            reason = reasons.KEYWORD_FROM_TO(keyword=keyword, old=bound(*before), new=bound(*after))
            yield Change("", reason, _effect(tighter))


def _rules(old: Form, new: Form) -> Iterator[Change]:
    for keyword in RULES.get(old.type, ()):
        before, after = ({compact(r) for r in form.all(keyword) if r is not False} for form in (old, new))
        if before == after:
            continue
        effect = _effect(bool(after - before))
        if keyword == "format":
            effect = _effect(any(_is_enforced(rule.strip('"')) for rule in after - before))
            effect = "risk" if '"password"' in before - after else effect
        elif keyword == "multipleOf" and before:
            steps = [Decimal(b) / Decimal(a) for b in before for a in after]
            effect = _effect(any(step != step.to_integral() for step in steps))
        was, now = (
            reasons.joined(reasons.AND, sorted(side)) if side else reasons.NONE() for side in (before, after)
        )
        yield Change("", reasons.KEYWORD_FROM_TO(keyword=keyword, old=was, new=now), effect)


def _is_enforced(format: str) -> bool:
    """Every format that is checked at all refuses this text."""
    return not _validator({"format": format}).is_valid("\0 ~{%")


def _validator(schema: Schema) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(schema, formats=FORMATS, validate_formats=True, offline=True)


def _takes_all(form: Form, choices: dict[str, Any]) -> bool:
    if form.type in ("array", "object") or (form.choices is not None and choices.keys() - form.choices):
        return False
    keywords = (*BOUNDS["string"], *RULES.get(form.type, ()), "minimum", "maximum")
    rules = [{k: rule} for k in (*keywords, "exclusiveMinimum", "exclusiveMaximum") for rule in form.all(k)]
    validator = _validator({"allOf": [{"type": form.type}, *rules]})
    return all(map(validator.is_valid, choices.values()))
