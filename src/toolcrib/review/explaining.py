"""How the policy came to its decision on one call, for operators."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from toolcrib.policy.entries import CONDITION_KEYS
from toolcrib.policy.versions import entries_in
from toolcrib.review.past_calls import lookups_of
from toolcrib.store import policies
from toolcrib.store.db.database import Database
from toolcrib.store.log.records import CallRow, Verdict, load_verdicts, parsed

Json = dict[str, Any]

_RESULT_CHARS = 300


def explained(database: Database, row: CallRow) -> Json:
    text = policies.texts(database, row.policy_version).get(row.policy_version, "{}")
    return {
        **{key: getattr(row, key) for key in ("id", "tool", "risk", "status", "text")},
        "arguments": parsed(row.arguments),
        "policy_version": row.policy_version or None,
        "lookup_for": row.lookup_for or None,
        "why": list(map(str, row.why)),
        "entries": entries_of(row.explanation, load_verdicts(row.policy), text),
        "lookups": [
            {"id": e.id, "tool": e.tool, "arguments": parsed(e.arguments), "status": e.status, "text": e.text}
            for e in lookups_of(database, row)
        ],
        "policy": json.loads(text),
    }


def entries_of(explanation: str, verdicts: Iterable[Verdict], policy_text: str) -> list[Json]:
    """Each entry that covered a call: as it was written, what it did, and what `explanation` kept of why."""
    found, written = json.loads(explanation or "{}").get("entries", {}), entries_in(policy_text)
    effects = {each.entry: each.effect for each in verdicts}
    return [
        {"entry": name, "effect": effects.get(name), "written": written.get(name, {}), **found.get(name, {})}
        for name in found | effects
    ]


def lines_of(call: Json) -> Iterator[str]:
    yield f"{call['id']}  {call['tool']} {_text(call['arguments'])}"
    yield f"{call['status']}: {_clipped(call['text'])}"
    if call["lookup_for"]:
        yield f"The policy made this lookup itself, to judge call {call['lookup_for']}."
    elif not call["policy_version"]:
        yield "An earlier release judged it, and kept only what its entries did."
    else:
        yield f"Policy {call['policy_version']}, {call['risk']} risk."
        yield from ["No entry covers the tool, or the call did not reach the policy."] * (not call["entries"])
    yield from call["why"]
    for entry in call["entries"]:
        yield from ("", *entry_lines(entry))
    for each in call["lookups"]:
        yield f"\nLookup {each['id']}  {each['tool']} {_text(each['arguments'])}"
        yield f"  {each['status']}: {_clipped(each['text'])}"


def entry_lines(entry: Json) -> Iterator[str]:
    written = entry["written"]
    if "unseen" in entry:
        did = f"did not apply, since the conversation had not seen {' or '.join(entry['unseen'])}"
    else:
        did = entry["effect"] or ("let it through" if "read" in entry else "was not asked")
    yield f"{entry['entry']}{' (not enforced)' * ('enforce' in written)}: {did}"
    yield from (
        f"  {key}: {' '.join(_text(written[key], bare=True).split())}"
        for key in CONDITION_KEYS
        if key in written
    )
    if "earlier" in entry:
        yield f"  earlier call: {entry['earlier']}"
    if "cause" in entry:
        yield f"  undecided: {entry['cause']}"
    elif "answer" in entry and not written.keys().isdisjoint(CONDITION_KEYS):
        yield f"  it gave: {_text(entry['answer'])}"
    yield from (f"  decided by: {part}" for part in entry.get("deciding", ()))
    yield from (f"    {name} = {_text(value)}" for name, value in entry.get("read", {}).items())


def _text(data: Any, *, bare: bool = False) -> str:
    return data if bare and isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _clipped(text: str) -> str:
    return " ".join(text[:_RESULT_CHARS].split()) + "…" * (len(text) > _RESULT_CHARS)
