"""What replaying a policy has found: the calls that it treats differently, and what each entry did."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from toolcrib.engine.runtime import Runtime
from toolcrib.review.past_calls import ALLOWED, HELD, REFUSED, PastCall
from toolcrib.review.replay import UNJUDGED, Judged, Replay

Json = dict[str, Any]

_EFFECTS = ("denied", "rate_limited", HELD, "waived", "remembered", UNJUDGED)
_TOTALS = ("calls", "skipped", "refused", "refused_that_took_effect", HELD, UNJUDGED, "stricter", "looser")
_STRICTNESS = {ALLOWED: 0, HELD: 1}
_EXAMPLES = 5


def replayed(runtime: Runtime, calls: Iterable[PastCall]) -> Json:
    totals, entries, changes = Counter(dict.fromkeys(_TOTALS, 0)), dict[str, Json](), []
    let_wait: set[str] = set()
    with closing(Replay(runtime)) as replay:
        for call in calls:
            if call.is_resumed:  # It has been counted, and now takes effect.
                if call.id in let_wait:
                    replay.judge(call)
                continue
            judged = replay.judge(call)
            if call.starts_later and judged.outcome not in REFUSED:
                let_wait.add(call.id)
            shown = {"id": call.id, "conversation": call.scope.id or None, "tool": call.tool}
            is_refused = bool(judged.judgement) and judged.outcome in REFUSED
            totals.update(
                calls=1,
                skipped=judged.judgement is None,
                refused=is_refused,
                refused_that_took_effect=is_refused and call.status == "ok",
                held=judged.outcome == HELD,
                unjudged=any(each.effect == UNJUDGED for each in judged.findings),
            )
            if direction := _direction(call, judged):
                totals[direction] += 1
                changes.append(shown | {"direction": direction, "was": call.was[-1], "now": judged.outcome})
            for name, effect, enforced, why in judged.findings:
                empty = {"entry": name, "enforced": enforced, **dict.fromkeys(_EFFECTS, 0), "calls": []}
                entry = entries.setdefault(name, empty)
                entry[effect] += 1
                entry["calls"].append(shown | {"was": call.status, "effect": effect, "why": why})
    return {**totals, "changes": changes, "entries": list(entries.values())}


def _direction(call: PastCall, judged: Judged) -> str:
    """Empty if the call is treated as it was, or if that cannot be told."""
    now, *was = (_STRICTNESS.get(each, 2) for each in (judged.outcome, *call.was))
    if not judged.judgement or not was or now in was:
        return ""
    if now > was[-1]:
        return "stricter"
    unjudged = {each.entry for each in judged.findings if each.effect == UNJUDGED and each.enforced}
    is_in_doubt = not unjudged.isdisjoint(call.refused_by) if call.refused_by else bool(unjudged)
    return "" if is_in_doubt else "looser"


def lines_of(report: Json) -> Iterator[str]:
    yield (
        "Of {calls} calls, {refused} would have been refused ({refused_that_took_effect} of them had taken "
        "effect) and {held} held for approval."
    ).format_map(report)
    if report[UNJUDGED]:
        yield f"For {report[UNJUDGED]}, the record lacks what an entry needs."
    if report["skipped"]:
        yield f"{report['skipped']} would not have reached the policy: no such tool, invalid, or refused."
    if not report["changes"]:
        yield "No call is known to be treated differently."
    for direction in ("looser", "stricter"):
        if changes := [each for each in report["changes"] if each["direction"] == direction]:
            yield f"\nThe policy is {direction} for {len(changes)}:"
            yield from _some(changes, "  {id}  {tool}  was {was}, now {now}")
    for entry in report["entries"]:
        counts = ", ".join(f"{entry[effect]} {effect}" for effect in _EFFECTS if entry[effect])
        yield f"\n{entry['entry']}{'' if entry['enforced'] else ' (not enforced)'}: {counts}"
        calls = sorted(entry["calls"], key=lambda call: call["effect"] != UNJUDGED)
        yield from _some(calls, "  {id}  {tool}  was {was}, now {effect}  {why}")


def _some(calls: list[Json], line: str) -> Iterator[str]:
    yield from (line.format_map(call).rstrip() for call in calls[:_EXAMPLES])
    if (more := len(calls) - _EXAMPLES) > 0:
        yield f"  and {more} more, which --json lists"
