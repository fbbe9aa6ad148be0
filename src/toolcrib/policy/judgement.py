"""Judging one call: requirements, then quotas, then approval, so that nobody is asked in vain.

`look_back` reads the store, and `judge` runs the conditions, which are users' code, outside any transaction.
The transaction that starts the call then checks that what they read still holds, and takes the quotas.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import Status
from toolcrib.base.messages import Reason
from toolcrib.policy import earlier, quotas
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.cel import UndecidedError
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.earlier import Missing, Read, Trace
from toolcrib.policy.entries import Entry, Quota, Require, Rule
from toolcrib.policy.facts import Earlier
from toolcrib.policy.quotas import Charge
from toolcrib.policy.rules import requirement_for
from toolcrib.store.calls.ticket import Requirement
from toolcrib.store.db.database import Reader
from toolcrib.store.history import labels
from toolcrib.store.log.records import Verdict

_WHY = {
    Missing.NEVER_MADE: reasons.CALL_FIRST,
    Missing.OUTDATED: reasons.CALL_AGAIN,
    Missing.UNDECIDED: reasons.THING_UNDECIDED,
}


class Past(NamedTuple):
    """What a call's entries need to know of its conversation."""

    unseen: frozenset[str] = frozenset()
    """The labels that they ask about, and that it has not taken."""
    reads: Mapping[str, Read | Missing] = {}
    """By the name of each entry that has `after`."""


class Objection(NamedTuple):
    entry: Compiled[Entry]
    effect: Literal["denied", "rate_limited"]
    why: Reason


class Judgement(NamedTuple):
    call: Candidate
    past: Past
    objections: Sequence[Objection]
    """Also of entries that are not enforced."""
    rulings: Sequence[Verdict]
    requirement: Requirement | None
    charges: Sequence[Charge]
    reads: Sequence[tuple[Compiled[Entry], Read]]
    """Those that must still hold when the call starts."""
    trace: Trace | None
    errors: Mapping[str, Exception]
    """Why entries could not be decided, by their names."""
    is_overtaken: bool = False
    """What it went by had changed when the call came to start."""

    @property
    def refusal(self) -> tuple[Status, Reason] | None:
        """Of two spent quotas, the model must hear of the one that is renewed last."""
        if not (enforced := self.objections and [e for e in self.objections if e.entry.entry.enforce]):
            return None
        worst = max(enforced, key=lambda each: quotas.seconds_to_wait(each.why))
        return Status(worst.effect), worst.why

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        if not self.objections:
            return tuple(self.rulings)
        objected = [Verdict(entry.name, effect, entry.entry.enforce) for entry, effect, _ in self.objections]
        return (*objected, *(() if self.refusal else self.rulings))

    def with_objections(self, more: Sequence[Objection]) -> "Judgement":
        return self._replace(objections=(*self.objections, *more)) if more else self

    def checked_again(self, reader: Reader) -> "Judgement":
        """With an objection for the first of its reads that no longer holds."""
        for entry, read in self.reads:
            if read.is_outdated(reader):
                objection = Objection(entry, "denied", _why_missing(self.call, entry, Missing.OUTDATED))
                return self._replace(objections=(*self.objections, objection), is_overtaken=True)
        return self


def look_back(reader: Reader, call: Candidate) -> Past:
    entries, since = call.coverage.entries, call.remembered_since
    asked = {label for each in entries for label in each.seen}
    unseen = frozenset(label for label in asked if not labels.has_taken(reader, call.scope, label, since))
    found: dict[object, Read | Missing] = {}
    reads = {}
    for each in entries:
        if each.after and _is_seen(each, unseen):
            if (search := (each.after, each.same, each.may_rely)) not in found:
                found[search] = earlier.find(reader, call, each)
            reads[each.name] = found[search]
    return Past(unseen, reads)


def judge(call: Candidate, past: Past, *, has_spent: bool = False) -> Judgement:
    """`has_spent` is for a call that is started again, and took its quotas the first time."""
    coverage = call.coverage
    if not (coverage.entries or coverage.mistakes or coverage.is_risky):
        return Judgement(call, past, (), (), None, (), (), earlier.trace_of(call, ()), {})
    conditions = _Conditions(call, past)
    objections = [Objection(entry, "denied", why) for entry, why in coverage.mistakes]
    objections += filter(None, map(conditions.unmet, coverage.require))
    charges: list[Charge] = []
    if coverage.quotas and not has_spent and not _any_enforced(objections):
        for quota in coverage.quotas:
            if _is_seen(quota, past.unseen):
                charge, why = conditions.charge(quota)
                charges += [charge] if charge else []
                objections += [Objection(quota, "denied", why)] if why else []
    rulings: Sequence[Verdict] = ()
    requirement = None
    if (coverage.rules or coverage.is_risky) and not _any_enforced(objections):
        rulings, requirement = _ruling(call, [(rule, conditions.matches(rule)) for rule in coverage.rules])
    things = [] if call.tool.spec.options.read_only else list(conditions.things)
    trace = earlier.trace_of(call, things) if things or coverage.sames else None
    reads = list(conditions.reads.values())
    return Judgement(call, past, objections, rulings, requirement, charges, reads, trace, conditions.errors)


class _Conditions:
    """Evaluates entries for one call, and notes what they went by."""

    def __init__(self, call: Candidate, past: Past) -> None:
        self.errors: dict[str, Exception] = {}
        self.reads: dict[int, tuple[Compiled[Entry], Read]] = {}
        self.things: set[str] = set()
        self._call, self._past = call, past
        self._contents: dict[str, tuple[Any, Any]] = {}

    def unmet(self, requirement: Compiled[Require]) -> Objection | None:
        if not _is_seen(requirement, self._past.unseen) or (answer := self._evaluate(requirement)) is True:
            return None
        message = requirement.entry.message
        if isinstance(answer, Reason):
            why = reasons.WITH_MESSAGE(why=answer, message=message) if message else answer
        elif message:
            why = reasons.REQUIREMENT_NOT_MET(message=message)
        else:
            why = reasons.NOT_ALLOWED(entry=requirement.name)
        return Objection(requirement, "denied", why)

    def charge(self, quota: Compiled[Quota]) -> tuple[Charge | None, Reason | None]:
        """What the call would spend, and why that cannot be checked."""
        if isinstance(charge := quotas.charge_for(self._call, quota), Reason):
            return None, charge
        limit = self._evaluate(quota)
        return (charge, limit) if isinstance(limit, Reason) else (charge._replace(limit=limit), None)

    def matches(self, rule: Compiled[Rule]) -> bool | None:
        """None if it cannot be decided."""
        answer = _is_seen(rule, self._past.unseen) and self._evaluate(rule)
        if not isinstance(answer, Reason):
            return bool(answer)
        # With no `when`, the earlier call is itself the condition.
        return False if not rule.condition and reasons.CALL_FIRST.matches(answer) else None

    def _evaluate(self, entry: Compiled[Entry]) -> Any:
        """The value of its condition, true if it has none; or the `Reason` why there is no value."""
        call, condition, facts = self._call, entry.condition, self._call.facts
        if entry.after:
            read = self._past.reads[entry.name]
            found = read.entry if isinstance(read, Read) else None
            is_needed = condition is not None and condition.reads_earlier
            if isinstance(read, Read) and entry.entry.enforce:
                self.reads.setdefault(id(read), (entry, read))
            if found is None or (is_needed and not found.arguments):
                self._rely(entry)  # If people let the call run all the same, it uses up others' reads.
                missing = (
                    read if isinstance(read, Missing) else Missing.OUTDATED if found else Missing.NEVER_MADE
                )
                return _why_missing(call, entry, missing)
            if is_needed:
                if found.call_id not in self._contents:
                    self._contents[found.call_id] = earlier.contents(found, call.coverage.masks)
                facts = facts._replace(
                    earlier=Earlier(*self._contents[found.call_id], lambda: self._rely(entry))
                )
        try:
            return condition.evaluate(call.arguments, facts) if condition else True
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the stricter reading holds
            self.errors[entry.name] = error
            return reasons.UNDECIDED(entry=entry.name)

    def _rely(self, entry: Compiled[Entry]) -> None:
        """A handler may call as someone of another tenant, on what its own conversation has read."""
        call = self._call
        for tenant in {call.scope.owner.tenant, call.facts.caller.tenant} if entry.may_rely else ():
            self.things.update(filter(None, [earlier.thing_of(call, entry.same, tenant)]))


def _ruling(
    call: Candidate, answers: Sequence[tuple[Compiled[Rule], bool | None]]
) -> tuple[list[Verdict], Requirement | None]:
    coverage, risk = call.coverage, call.tool.risk
    requirement = requirement_for(
        coverage,
        risk,
        [rule.entry for rule, answer in answers if rule.entry.enforce and answer is True],
        [rule.entry for rule, answer in answers if rule.entry.enforce and answer is None],
    )
    verdicts = []
    for rule, answer in answers:
        if answer is not False:
            holds, is_enforced = bool(requirement_for(coverage, risk, [rule.entry])), rule.entry.enforce
            if holds and (requirement or not is_enforced):
                verdicts.append(Verdict(rule.name, "held", is_enforced))
            elif not holds and answer and coverage.is_risky and not (is_enforced and requirement):
                verdicts.append(Verdict(rule.name, "waived", is_enforced))
    return verdicts, requirement


def _is_seen(entry: Compiled[Entry], unseen: frozenset[str]) -> bool:
    return not entry.seen or not unseen.issuperset(entry.seen)


def _any_enforced(objections: Sequence[Objection]) -> bool:
    return bool(objections) and any(each.entry.entry.enforce for each in objections)


def _why_missing(call: Candidate, entry: Compiled[Entry], missing: Missing) -> Reason:
    if call.values(entry.same) is None:
        return reasons.ARGUMENT_NEEDED(names=", ".join(entry.same))
    values = reasons.WITH_VALUES(values=call.described(entry.same)) if entry.same else ""
    return _WHY[missing](tools=" or ".join(entry.after), values=values)


def cause_of(error: Exception) -> str:
    """Why an entry could not be decided, without any value, which may be a secret."""
    return str(error) if isinstance(error, UndecidedError) else f"it raised {type(error).__name__}"
