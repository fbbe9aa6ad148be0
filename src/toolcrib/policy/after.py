"""`after` and `same`: finding the earlier call, or saying why there is none."""

import json
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import RiskLevel, identity
from toolcrib.base.messages import Reason
from toolcrib.policy.conditions import value_at
from toolcrib.policy.coverage import Compiled, covers, matches
from toolcrib.policy.entries import Entry, Rule, names_in
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.versions import entries_in
from toolcrib.store import policies
from toolcrib.store.db.database import Reader, Session, digest
from toolcrib.store.history import conversations, unnoted
from toolcrib.store.history.conversations import Kind, Search


class Missing(Enum):
    NEVER_MADE = auto()
    OUTDATED = auto()
    """A call has, or may have, changed things since the latest result."""
    UNDECIDED = auto()
    """A call that relied on the thing is running, or `unknown`."""


_WHY = {
    Missing.NEVER_MADE: reasons.CALL_FIRST,
    Missing.OUTDATED: reasons.CALL_AGAIN,
    Missing.UNDECIDED: reasons.THING_UNDECIDED,
}


class Read(NamedTuple):
    search: Search
    entry: conversations.Entry | None
    """None if no such call has been made, which a rule may go by too."""

    def is_outdated(self, reader: Reader) -> bool:
        if self.entry is None:
            return conversations.was_made(reader, self.search)
        return conversations.is_outdated(reader, self.search, self.entry)


def find(reader: Session, call: ProposedCall, entry: Compiled[Entry]) -> Read | Missing:
    if (thing := thing_of(call, entry.same, call.scope.owner.tenant)) is None:
        return Missing.NEVER_MADE
    subjects = [each for tool in entry.after if (each := subject_of(call, tool, entry.same))]
    own_calls = (call.id, *call.scope.enclosing_ids())
    search = Search(subjects, call.scope.id, call.remembered_since, thing, own_calls)
    read = Read(search, last := conversations.latest(reader, search))
    is_usable = not last or (
        last.kind == Kind.OK and not (last.touched_by and _was_relied_on(call, entry, last))
    )
    if is_usable and not read.is_outdated(reader):
        return Missing.OUTDATED if _has_unnoted(reader, call, entry, last) else read
    return Missing.UNDECIDED if conversations.is_undecided(reader, search) else Missing.OUTDATED


def _has_unnoted(
    session: Session, call: ProposedCall, entry: Compiled[Entry], last: conversations.Entry | None
) -> bool:
    """Calls made while the policy lacked this entry. A record may not show their values, so any count."""
    policy = call.coverage.compiled
    # Only a rule with no `when` lets a call pass for want of the earlier one.
    is_in_doubt = last.at <= policy.made_at if last else isinstance(entry.entry, Rule) and not entry.condition
    if not (is_in_doubt and call.scope.id):
        return False
    found = unnoted.calls_in(session, call.scope, entry.after, policy.version, last.call_id if last else "")
    # Release 0.2 kept no policies. A read of its own shows that it had the entry.
    return any((version or not last) and not _noted(session, version, tool, entry) for tool, version in found)


def _noted(reader: Reader, version: str, tool: str, entry: Compiled[Entry]) -> bool:
    entries = entries_in(policies.texts(reader, version).get(version, "{}")) if version else {}
    return any(
        tool in names_in(each.get("after")) and set(names_in(each.get("same"))) == set(entry.same)
        for each in entries.values()
    )


def _was_relied_on(call: ProposedCall, entry: Compiled[Entry], read: conversations.Entry) -> bool:
    """Release 0.2 did not note that, so today's policy stands in for its own."""
    policy = call.coverage.policy
    alike = [each for each in (*policy.require, *policy.rules) if set(names_in(each.same)) == set(entry.same)]
    tools = json.loads(read.touched_by)
    return entry.may_rely and any(
        matches(each, tool, names_in(each.label)) for each in alike for tool in tools
    )


def why_missing(call: ProposedCall, entry: Compiled[Entry], missing: Missing) -> Reason:
    """It never tells the model to call a tool that changes things."""
    if call.values(entry.same) is None:
        return reasons.ARGUMENT_NEEDED(names=", ".join(entry.same))
    values = reasons.WITH_VALUES(values=call.described(entry.same)) if entry.same else ""
    if tools := _reading(call, entry.after):
        return _WHY[missing](tools=" or ".join(tools), values=values)
    return (reasons.STEP_MISSING if missing is Missing.NEVER_MADE else reasons.STEP_OUTDATED)(values=values)


def was_never_made(why: Reason) -> bool:
    return reasons.CALL_FIRST.matches(why) or reasons.STEP_MISSING.matches(why)


def _reading(call: ProposedCall, names: Sequence[str]) -> list[str]:
    """Those that are `read_only`; or else those of low risk that need no earlier call themselves."""
    policy = call.coverage.compiled
    tools = list(filter(None, map(policy.find_tool, names)))
    guards = [each.entry for each in policy.entries if each.after and not isinstance(each.entry, Rule)]
    return [tool.name for tool in tools if tool.spec.options.read_only] or [
        tool.name for tool in tools if tool.risk is RiskLevel.LOW and not any(covers(e, tool) for e in guards)
    ]


def thing_of(call: ProposedCall, same: Sequence[str], tenant: str | None) -> str | None:
    """What a read with these arguments is about: empty with no `same`, and None if one is missing."""
    try:
        values = {name: value_at(call.args, name) for name in same}
    except (LookupError, TypeError):
        return None
    return conversations.thing(tenant, values) if same else ""


def subject_of(call: ProposedCall, tool: str, same: Sequence[str]) -> str | None:
    """Unlike a thing, it takes values as they are: a read of `a7` may be no read of `A7`."""
    values = call.values(same)
    return None if values is None else digest(identity(call.scope.owner), tool, values)
