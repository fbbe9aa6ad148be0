"""Judging one call: requirements, then quotas, then approval, so that nobody is asked in vain.

Conditions are users' code, so they run outside any transaction. `start` then checks, in the transaction that
starts the call, that what they read still holds.
"""

from datetime import datetime
from typing import Any, Literal

from toolcrib.base import reasons
from toolcrib.base.calls import Status
from toolcrib.base.messages import Reason
from toolcrib.policy import earlier, quotas
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.cel import UndecidedError
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Entry, Quota, Require, Rule
from toolcrib.policy.rules import requirement_for
from toolcrib.store.calls.durable_call import Requirement
from toolcrib.store.db.database import Reader, Session
from toolcrib.store.history import earlier_calls, labels, spending
from toolcrib.store.log.records import Verdict


class Judgement:
    """`has_spent` is for a call that is started again, and took its quotas the first time."""

    def __init__(self, call: Candidate, reader: Reader, *, has_spent: bool = False) -> None:
        self.call = call
        self.verdicts: tuple[Verdict, ...] = ()
        self.refusal: tuple[Status, Reason] | None = None
        self.requirement: Requirement | None = None
        self.errors: dict[str, Exception] = {}
        """Why entries could not be decided, by their names."""
        self.reasons: dict[str, Reason] = {}
        """Why entries refused, by their names. The model reads only `refusal`."""
        self._reader = reader
        self.earlier_ids: list[tuple[Compiled[Entry], str]] = []
        self.charges: list[quotas.Charge] = []

        coverage = call.coverage
        for entry, why in coverage.mistakes:
            self._refuse(entry, "denied", why)
        for requirement in coverage.require:
            self._require(requirement)
        if coverage.quotas and not self.refusal and not has_spent:
            for quota in coverage.quotas:
                self._charge(quota)
        if (coverage.rules or coverage.is_risky) and not self.refusal:
            self._apply_rules(coverage.rules)

    def start(self, session: Session, now: datetime) -> None:
        """Take the call's quotas and labels, and keep it for `after`; or else set `refusal`."""
        call = self.call = self.call._replace(facts=self.call.facts._replace(now=now))
        if self.earlier_ids or call.coverage.sames:
            earlier.lock(session, call)
        for entry, id in self.earlier_ids:
            if entry.entry.enforce and earlier.find(session, call, entry) != id:
                return self._refuse(entry, "denied", self._why_not_found(entry, earlier.STALE))
        if self.charges:
            spending.lock(session)
        for charge in self.charges:
            if charge.quota.entry.enforce and (why := quotas.shortfall(session, call, charge)):
                return self._refuse(charge.quota, "rate_limited", why)
        self.spend(session)
        if call.coverage.sames:
            earlier.keep(session, call)
        return labels.take(session, call.scope, call.coverage.labels, call.now)

    def spend(self, session: Session) -> None:
        call = self.call
        if amounts := quotas.amounts_by_counter(call, self.charges):
            spending.spend(session, call.id, call.tool.name, call.tool.spec.options.labels, amounts, call.now)

    def _require(self, requirement: Compiled[Require]) -> None:
        if requirement.seen and not self._is_seen(requirement):
            return
        answer = self._evaluate(requirement)
        if answer is True:
            return
        message = requirement.entry.message
        if isinstance(answer, Reason):
            why = reasons.WITH_MESSAGE(why=answer, message=message) if message else answer
        elif message:
            why = reasons.REQUIREMENT_NOT_MET(message=message)
        else:
            why = reasons.NOT_ALLOWED(entry=requirement.name)
        self._refuse(requirement, "denied", why)

    def _charge(self, quota: Compiled[Quota]) -> None:
        if not self._is_seen(quota):
            return None
        charge = quotas.charge_for(self.call, quota)
        if isinstance(charge, Reason):
            return self._refuse(quota, "denied", charge)
        if isinstance(limit := self._evaluate(quota), Reason):
            self._refuse(quota, "denied", limit)
        elif why := quotas.shortfall(self._reader, self.call, charge := charge._replace(limit=limit)):
            self._refuse(quota, "rate_limited", why)
        return self.charges.append(charge)

    def _apply_rules(self, rules: tuple[Compiled[Rule], ...]) -> None:
        coverage, risk = self.call.coverage, self.call.tool.risk
        answers = [(rule, answer) for rule in rules if (answer := self._match(rule)) is not False]
        enforced = [(rule.entry, answer) for rule, answer in answers if rule.entry.enforce]
        self.requirement = requirement_for(
            coverage,
            risk,
            [rule for rule, answer in enforced if answer is True],
            [rule for rule, answer in enforced if answer is not True],
        )
        for rule, answer in answers:
            holds, is_enforced = bool(requirement_for(coverage, risk, [rule.entry])), rule.entry.enforce
            if holds and (self.requirement or not is_enforced):
                self.verdicts += (Verdict(rule.name, "held", is_enforced),)
            elif (
                not holds and answer is True and coverage.is_risky and not (is_enforced and self.requirement)
            ):
                self.verdicts += (Verdict(rule.name, "waived", is_enforced),)

    def _match(self, rule: Compiled[Rule]) -> bool | None:
        """None if it cannot be decided."""
        answer = self._is_seen(rule) and self._evaluate(rule)
        if not isinstance(answer, Reason):
            return bool(answer)
        # With no `when`, the earlier call is itself the condition.
        return False if not rule.condition and reasons.CALL_FIRST.matches(answer) else None

    def _is_seen(self, entry: Compiled[Entry]) -> bool:
        call = self.call
        return not entry.seen or any(
            labels.has_taken(self._reader, call.scope, label, call.remembered_since) for label in entry.seen
        )

    def _evaluate(self, entry: Compiled[Entry]) -> Any:
        """The value of its condition, true if it has none; or the `Reason` why there is no value."""
        facts = self.call.facts
        if entry.after:
            id = earlier.find(self._reader, self.call, entry)
            if id in (earlier.NONE, earlier.STALE):
                return self._why_not_found(entry, id)
            self.earlier_ids.append((entry, id))
            if entry.condition:
                if (contents := earlier_calls.contents(self._reader, id)) is None:
                    return self._why_not_found(entry, earlier.STALE)
                facts = facts._replace(earlier=earlier.readable(contents, self.call.coverage.masks))
        try:
            return entry.condition.evaluate(self.call.arguments, facts) if entry.condition else True
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the stricter reading holds
            self.errors[entry.name] = error
            return reasons.UNDECIDED(entry=entry.name)

    def _why_not_found(self, entry: Compiled[Entry], found: str) -> Reason:
        if self.call.values(entry.same) is None:
            return reasons.ARGUMENT_NEEDED(names=", ".join(entry.same))
        values = reasons.WITH_VALUES(values=self.call.described(entry.same)) if entry.same else ""
        why = reasons.CALL_FIRST if found == earlier.NONE else reasons.CALL_AGAIN
        return why(tools=" or ".join(entry.after), values=values)

    def _refuse(self, entry: Compiled[Entry], effect: Literal["denied", "rate_limited"], why: Reason) -> None:
        self.verdicts += (Verdict(entry.name, effect, entry.entry.enforce),)
        self.reasons[entry.name] = why
        if entry.entry.enforce and (not self.refusal or _lasts_longer(why, self.refusal[1])):
            self.refusal = Status(effect), why


def _lasts_longer(why: Reason, other: Reason) -> bool:
    """Of two spent quotas, the model must hear of the one that is renewed last."""
    return quotas.seconds_to_wait(why) > quotas.seconds_to_wait(other)


def cause_of(error: Exception) -> str:
    """Why an entry could not be decided, without any value, which may be a secret."""
    return str(error) if isinstance(error, UndecidedError) else f"it raised {type(error).__name__}"
