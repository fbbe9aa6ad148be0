"""What changed in meaning between two sets of definitions, and which changes break callers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import DefinitionError
from toolcrib.base.limits import Limits
from toolcrib.base.text import visible
from toolcrib.review import reasons
from toolcrib.review.changes import Change, compact, compare_note
from toolcrib.review.comparing import compare
from toolcrib.review.entries import describe, hints_of, risk_of
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.schemas import normalise
from toolcrib.tools.definitions.wrappings import unwrap

__all__ = ["Change", "Diff", "ToolDiff", "describe", "diff"]

_Entry = dict[str, Any]

_COMPARED_APART = {"name", "parameters", "outputSchema", "risk", "annotations", "roles", "redact"}
_MEANINGLESS = {"version", "icons"}
# A caller reads the output, so a stricter one is no harm: a field that goes or changes type is.
_BREAKS_OUTPUT = (reasons.REMOVED, reasons.NOW_OPTIONAL, reasons.TAKES_INSTEAD)


@dataclass(frozen=True, slots=True)
class ToolDiff:
    name: str
    changes: tuple[Change, ...]


@dataclass(frozen=True, slots=True)
class Diff:
    """True if anything differs. Its `str` is a report for people, with invisible characters spelt out."""

    added: tuple[ToolDiff, ...]
    removed: tuple[ToolDiff, ...]
    changed: tuple[ToolDiff, ...]

    @property
    def breaking(self) -> tuple[ToolDiff, ...]:
        """The tools that are gone, break callers or carry more risk, each with those changes alone."""
        tools = (
            ToolDiff(tool.name, tuple(change for change in tool.changes if change.breaking))
            for tool in self.removed + self.changed
        )
        return tuple(tool for tool in tools if tool.changes)

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def as_json(self) -> dict[str, list[dict[str, Any]]]:
        return {
            part: [{"name": t.name, "changes": [c.as_json() for c in t.changes]} for t in getattr(self, part)]
            for part in ("added", "removed", "changed", "breaking")
        }

    def __str__(self) -> str:
        if not self:
            return "No differences in meaning."
        lines = []
        for sign, tools in (("+", self.added), ("-", self.removed), ("~", self.changed)):
            for tool in tools:
                if sign != "~":
                    lines.append(f"{sign} {tool.name}: {_headline(tool.changes[0])}")
                    continue
                lines.append(f"~ {tool.name}")
                for change in tool.changes:
                    lines.append(f"    {_headline(change)}")
                    for mark, text in (("-", change.old), ("+", change.new)):
                        lines += [f"        {mark} {line}" for line in text.split("\n")] if text else []
        lines.append(", ".join(f"{len(tools)} {part}" for part, tools in self.as_json().items()) + ".")
        # A line break in a name must not pass for a line of the report.
        return "\n".join(visible(line).replace("\n", "\\n") for line in lines)


def diff(
    old: Sequence[Mapping[str, Any]], new: Sequence[Mapping[str, Any]], *, limits: Limits | None = None
) -> Diff:
    """Compare bare or wrapped definitions by name. A missing or repeated name is a `DefinitionError`."""
    before, after = _by_name(old), _by_name(new)
    limits = limits or Limits()
    changed = (
        ToolDiff(name, tuple(_changes(before[name], after[name], limits))) for name in after if name in before
    )
    return Diff(
        added=tuple(
            ToolDiff(name, (Change("", reasons.TOOL_ADDED(risk=reasons.RISKS[risk_of(entry)]())),))
            for name, entry in after.items()
            if name not in before
        ),
        removed=tuple(
            ToolDiff(n, (Change("", reasons.REMOVED(), "breaks"),)) for n in before if n not in after
        ),
        changed=tuple(tool for tool in changed if tool.changes),
    )


def _headline(change: Change) -> str:
    mark = {"breaks": " [BREAKING]", "risk": " [RAISES RISK]", "compatible": ""}[change.effect]
    return f"{change.path}{': ' * bool(change.path)}{change.message}{mark}"


def _by_name(entries: Sequence[Mapping[str, Any]]) -> dict[str, _Entry]:
    found: dict[str, _Entry] = {}
    for number, entry in enumerate(map(unwrap, entries), 1):
        if not isinstance(name := entry["name"], str) or not name:
            raise DefinitionError(f"Definition {number} has no name, so it cannot be compared.")
        # Of several versions, the last is the one that is served.
        if name in found and found[name] != entry and found[name].get("version") == entry.get("version"):
            raise DefinitionError(f"Tool {name!r} is defined twice. Keep one, or give each a version.")
        found[name] = entry
    return found


def _changes(old: _Entry, new: _Entry, limits: Limits) -> Iterator[Change]:
    yield from _risk(old, new)
    yield from _guards(old, new)
    for key in old | new:
        if key not in _COMPARED_APART and key not in _MEANINGLESS:
            yield from compare_note(key, old.get(key), new.get(key))
    for change in _schemas(old["name"], old["parameters"], new["parameters"], limits):
        yield change.under("parameters")
    outputs = old.get("outputSchema"), new.get("outputSchema")
    if None in outputs:
        yield from compare_note("outputSchema", *outputs)
        return
    for change in _schemas(old["name"], outputs[0], outputs[1], limits):
        harms = any(message.matches(change.reason) for message in _BREAKS_OUTPUT)
        yield replace(change, effect="breaks" if harms else "compatible").under("outputSchema")


def _risk(old: _Entry, new: _Entry) -> Iterator[Change]:
    annotated = any(entry.get("annotations") is not None for entry in (old, new))
    before, after = (RiskLevel(risk_of(entry, annotated=annotated)) for entry in (old, new))
    if before != after:
        reason = reasons.FROM_TO(old=reasons.RISKS[before](), new=reasons.RISKS[after]())
        yield Change("risk", reason, "risk" if after.rank > before.rank else "compatible")
    hints, new_hints = hints_of(old), hints_of(new)
    for key in hints | new_hints:
        for change in compare_note(key, hints.get(key), new_hints.get(key)):
            yield change.under("annotations")


def _guards(old: _Entry, new: _Entry) -> Iterator[Change]:
    for key in ("roles", "redact"):
        before, after = _names(old.get(key)), _names(new.get(key))
        if before != after:
            # Any one of a tool's roles admits a caller, and a tool with none is open.
            looser = before and (not after or after - before) if key == "roles" else before - after
            was, now = (", ".join(sorted(names)) or reasons.NONE() for names in (before, after))
            yield Change(key, reasons.FROM_TO(old=was, new=now), "risk" if looser else "compatible")


def _names(given: object) -> set[str]:
    return set(map(str, given if isinstance(given, list | tuple) else [given] if given else []))


def _schemas(name: str, old: Any, new: Any, limits: Limits) -> list[Change]:
    if compact(old) == compact(new):
        return []
    try:
        after = normalise(name, new, limits)
    except DefinitionError as error:
        return [Change("", reasons.UNUSABLE(error=str(error)), "breaks")]
    try:
        before = normalise(name, old, limits)
    except DefinitionError:
        return [Change("", reasons.USABLE_AGAIN(), new=compact(after))]
    return compare(_settled(before, after), _settled(after, before))


def _settled(schema: Schema, other: Schema) -> Schema:
    """Whether a root without properties is open depends on its handler, so it is taken to be as the other."""
    if schema["properties"] or "additionalProperties" in schema or "additionalProperties" not in other:
        return schema
    return schema | {"additionalProperties": other["additionalProperties"] is not False}
