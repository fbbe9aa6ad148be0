"""Judging one call: requirements, then quotas, then approval, so that nobody is asked in vain.

It runs outside any transaction, since conditions are users' code, and lookups their tools. The transaction
that starts the call then checks that what they read still holds, and takes the quotas.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from toolcrib.base import reasons
from toolcrib.base.calls import Status
from toolcrib.base.messages import Reason
from toolcrib.policy import after, quotas
from toolcrib.policy.after import Missing, Read
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Entry, Quota, Require, Rule
from toolcrib.policy.evaluation import Answer, Evaluation, Interruption, Past
from toolcrib.policy.explaining import explanation
from toolcrib.policy.lookups import Reliance
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.quotas import Charge
from toolcrib.policy.rules import requirement_for
from toolcrib.policy.traces import Trace, trace_of
from toolcrib.store.calls.ticket import Requirement
from toolcrib.store.db.database import Reader
from toolcrib.store.log.records import Verdict

E = TypeVar("E")
T = TypeVar("T")

_WAIVER = Rule(approvers=0)
"""What a rule comes to while it remembers an approval. It stood in the threshold's place, and still does."""


class Objection(NamedTuple):
    entry: Compiled[Entry]
    effect: Literal["denied", "rate_limited"]
    why: Reason


class Judgement(NamedTuple):
    call: ProposedCall
    past: Past
    objections: Sequence[Objection]
    """Also of entries that are not enforced."""
    rulings: Sequence[Verdict]
    requirement: Requirement | None
    charges: Sequence[Charge]
    reads: Sequence[tuple[Compiled[Entry], Read]]
    """Those that must still hold when the call starts."""
    trace: Trace | None
    answers: Mapping[str, Answer] = {}
    """By the name of each entry that was asked."""
    reliance: Reliance | None = None
    explanation: str = ""
    causes: Sequence[str] = ()
    """A line for each condition that gave no answer, before the call was refused."""
    why: Sequence[Reason] = ()
    """See `why.py`."""
    is_overtaken: bool = False
    """A read that it went by was outdated when the call came to start."""
    is_contested: bool = False
    """Another call has changed, or is changing, what its lookups or its transcript said. Decide again."""

    @property
    def may_be_overtaken(self) -> bool:
        return bool(self.reads or self.reliance or self.past.transcript)

    def with_causes(self, detail: str) -> str:
        """For a record, after what operators read there already."""
        return "\n".join(filter(None, [detail, *self.causes])) if self.causes else detail

    @property
    def refusal(self) -> tuple[Status, Reason] | None:
        """Of two spent quotas, the model must hear of the one that is renewed last."""
        if self.is_contested:
            return Status.UNAVAILABLE, reasons.UNAVAILABLE(name=self.call.tool.name, why=reasons.THING_BUSY())
        if not (enforced := self.objections and [e for e in self.objections if e.entry.entry.enforce]):
            return None
        worst = max(enforced, key=lambda each: quotas.seconds_to_wait(each.why))
        return Status(worst.effect), worst.why

    @property
    def is_held(self) -> bool:
        """By a rule, and not only for its risk."""
        return any(each.effect == "held" and each.enforced for each in self.rulings)

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        if self.is_contested:
            return ()
        if not self.objections:
            return tuple(self.rulings)
        objected = [Verdict(entry.name, effect, entry.entry.enforce) for entry, effect, _ in self.objections]
        return (*objected, *(() if self.refusal else self.rulings))

    def with_objections(self, more: Sequence[Objection]) -> "Judgement":
        if not more:
            return self
        judgement = self._replace(objections=(*self.objections, *more))
        return judgement._replace(why=()) if judgement.refusal else judgement  # No rule holds it now.

    def checked_again(self, reader: Reader) -> "Judgement":
        """With what has happened to its facts since they were read."""
        for entry, read in self.reads:
            if read.is_outdated(reader):
                objection = Objection(entry, "denied", after.why_missing(self.call, entry, Missing.OUTDATED))
                return self._replace(objections=(*self.objections, objection), why=(), is_overtaken=True)
        transcript, reliance = self.past.transcript, self.reliance
        if (transcript and transcript.has_changed(reader)) or (reliance and reliance.users(reader)):
            return self._replace(why=(), is_contested=True)
        return self


def unjudged(call: ProposedCall) -> Judgement | None:
    """For a call that the policy only remembers, if it does that."""
    if call.coverage.entries or call.coverage.mistakes or call.coverage.is_risky:
        return None
    return Judgement(call, Past(), (), (), None, (), (), trace_of(call, ()))


def judge(evaluation: Evaluation, has_spent: bool = False, may_look_up: bool = True) -> Judgement | None:
    """None if it was interrupted: see to that, and call it again.

    `has_spent` is for a call that is started again, and took its quotas the first time. Without
    `may_look_up`, an entry that needs a lookup is passed over.
    """
    try:
        return _Judge(evaluation, may_look_up).judgement(has_spent)
    except Interruption:
        return None


class _Judge:
    def __init__(self, evaluation: Evaluation, may_look_up: bool) -> None:
        self._evaluation, self._may_look_up = evaluation, may_look_up
        self._objections: list[Objection] = []
        self._causes: list[str] = []
        self._is_refused = False

    def judgement(self, has_spent: bool) -> Judgement:
        evaluation, call, past = self._evaluation, self._evaluation.call, self._evaluation.past
        coverage, charges = call.coverage, list[Charge]()
        for entry, why in coverage.mistakes:
            self._deny(entry, why)
        for each in coverage.require:
            if past.has_seen(each) and (answer := self._value(each)) not in (True, None):
                self._deny(each, _why_unmet(each, answer))
                self._try(evaluation.survey, each)
        if coverage.quotas and not has_spent and not self._is_refused:
            charges += filter(None, map(self._charge, filter(past.has_seen, coverage.quotas)))
        rulings: Sequence[Verdict] = ()
        requirement = reliance = None
        if (coverage.rules or coverage.is_risky) and not self._is_refused:
            answers = [(rule, self._matches(rule)) for rule in coverage.rules]
            remembered = [
                rule for rule, answer in answers if answer and self._try(evaluation.is_remembered, rule)
            ]
            rulings, requirement = _ruling(call, answers, remembered)
        looked_at = set().union(*map(evaluation.looked_at, coverage.entries)) if evaluation.lookups else set()
        # If people let a call run on a thing that is undecided, that stands in its way no longer.
        if checked := looked_at.difference(evaluation.undecided):
            reliance = Reliance(list(checked), past.began, (call.id, *call.scope.enclosing_ids()))
        things = [] if call.tool.spec.options.read_only else list(evaluation.things | looked_at)
        trace = trace_of(call, things) if things or coverage.sames or coverage.is_kept else None
        reads, explained = (
            list(evaluation.reads.values()),
            explanation(evaluation) if coverage.entries else "",
        )
        return Judgement(
            call,
            past,
            self._objections,
            rulings,
            requirement,
            charges,
            reads,
            trace,
            evaluation.answers,
            reliance,
            explained,
            self._causes,
        )

    def _value(self, entry: Compiled[Entry]) -> Any:
        if (answer := self._try(self._evaluation.answer, entry)) is None:
            return None
        if answer.error and not self._is_refused:
            self._causes.append(f"{entry.name} could not be decided: {answer.cause}.")
        return answer.value

    def _try(self, ask: Callable[[E], T], entry: E) -> T | None:
        """None if it is passed over. No lookup is made for a call that is refused already."""
        self._evaluation.wanted = None
        try:
            return ask(entry)
        except Interruption:
            if not self._evaluation.wanted or (self._may_look_up and not self._is_refused):
                raise
            return None

    def _deny(self, entry: Compiled[Entry], why: Reason) -> None:
        self._objections.append(Objection(entry, "denied", why))
        self._is_refused |= entry.entry.enforce

    def _charge(self, quota: Compiled[Quota]) -> Charge | None:
        if isinstance(charge := quotas.charge_for(self._evaluation.call, quota), Reason):
            self._deny(quota, charge)
            return None
        if isinstance(limit := self._value(quota), Reason):
            self._deny(quota, limit)
            return charge
        return charge._replace(limit=limit)

    def _matches(self, rule: Compiled[Rule]) -> bool | None:
        """None if it cannot be decided."""
        answer = self._evaluation.past.has_seen(rule) and self._value(rule)
        if answer:
            self._try(self._evaluation.survey, rule)
        if not isinstance(answer, Reason):
            return answer
        # With no `when`, the earlier call is itself the condition.
        return False if not rule.condition and after.was_never_made(answer) else None


def _why_unmet(requirement: Compiled[Require], answer: Reason | bool) -> Reason:
    """Its message says that its condition is false, so it is given only then."""
    message = requirement.entry.message
    if not isinstance(answer, Reason):
        if message:
            return reasons.REQUIREMENT_NOT_MET(message=message)
        return reasons.NOT_ALLOWED(entry=requirement.name)
    is_false = not requirement.condition and after.was_never_made(answer)
    return reasons.WITH_MESSAGE(why=answer, message=message) if message and is_false else answer


def _ruling(
    call: ProposedCall,
    answers: Sequence[tuple[Compiled[Rule], bool | None]],
    remembered: Sequence[Compiled[Rule]],
) -> tuple[list[Verdict], Requirement | None]:
    coverage, risk = call.coverage, call.tool.risk
    requirement = requirement_for(
        coverage,
        risk,
        [
            _WAIVER if rule in remembered else rule.entry
            for rule, e in answers
            if rule.entry.enforce and e is True
        ],
        [rule.entry for rule, answer in answers if rule.entry.enforce and answer is None],
    )
    verdicts = []
    for rule, answer in answers:
        if rule in remembered:
            verdicts += [] if requirement else [Verdict(rule.name, "remembered", True)]
        elif answer is not False:
            holds, is_enforced = bool(requirement_for(coverage, risk, [rule.entry])), rule.entry.enforce
            if holds and (requirement or not is_enforced):
                verdicts.append(Verdict(rule.name, "held", is_enforced))
            elif not holds and answer and coverage.is_risky and not (is_enforced and requirement):
                verdicts.append(Verdict(rule.name, "waived", is_enforced))
    return verdicts, requirement
