"""The step that judges a call by the policy, and its part in the transactions that start and end the call."""

import time
from dataclasses import replace
from datetime import UTC, datetime

from toolcrib.base import reasons
from toolcrib.base.calls import Result, RiskLevel, Status, outcome
from toolcrib.base.decimals import decimal_paths
from toolcrib.base.drivers import Work
from toolcrib.base.errors import StoreError, log
from toolcrib.base.serialization import members_of
from toolcrib.engine.call.candidates import candidate_of
from toolcrib.engine.call.identity import fingerprint
from toolcrib.engine.call.leases import Leases
from toolcrib.engine.call.results import RESULT_TOOL
from toolcrib.engine.call.state import CallState, Step, answer
from toolcrib.policy.coverage import CompiledPolicy, Coverage
from toolcrib.policy.judgement import Judgement, cause_of
from toolcrib.policy.names import Unknown
from toolcrib.store.calls.durable_call import DurableCall
from toolcrib.store.db.database import Session
from toolcrib.store.history import earlier_calls, spending
from toolcrib.store.log.records import dump_verdicts
from toolcrib.store.store import Store
from toolcrib.tools.definitions.tool import ToolVersion

_FAILED = (Status.ERROR, Status.INVALID, Status.DENIED, Status.UNAVAILABLE)


class PolicyStep:
    def __init__(self, policy: CompiledPolicy, unknown: Unknown, store: Store, leases: Leases) -> None:
        self.compiled = policy
        self.unknown = unknown
        self.masks: frozenset[str] = frozenset()
        self._database = store.database
        self._calls = store.calls
        leases.start_checks.append(self._start)
        leases.end_hooks.append(self._end)

    def coverage(self, tool: ToolVersion) -> Coverage:
        # Asking after a call must not need an approval or a quota of its own.
        if tool.name == RESULT_TOOL:
            return Coverage(self.compiled.policy)
        coverage = self.compiled.coverage(tool)
        if self.unknown.names or self.masks:
            return replace(coverage, mistakes=tuple(self.unknown.mistakes(tool)), masks=self.masks)
        return coverage

    def __call__(self, tool: ToolVersion, next: Step) -> Step:
        coverage = self.coverage(tool)

        def step(call: CallState) -> Work[Result]:
            if not call.runner and (refusal := self._judge(call, coverage).refusal):
                return answer(outcome(*refusal))
            return next(call)

        async def reading_step(call: CallState) -> Result:
            try:
                refusal = None if call.runner else await call.in_store(self._judge_new, call, coverage)
            except StoreError as error:
                log.error("%s Call %s to %s was not started.", error, call.id, tool.name)
                call.detail, refusal = str(error), outcome(Status.UNAVAILABLE, reasons.STORE_DOWN())
            return refusal or await next(call)

        if coverage.reads_store:
            return reading_step
        return step if coverage.is_judged else next

    async def judge_again(self, call: CallState, durable: DurableCall) -> None:
        """Before a stored call is claimed. What the judgement says takes effect as it starts."""
        coverage, has_spent = self.coverage(call.tool), bool(durable.attempts)
        if coverage.reads_store:
            await call.in_store(self._judge, call, coverage, has_spent)
        else:
            self._judge(call, coverage, has_spent)

    def _judge_new(self, call: CallState, coverage: Coverage) -> Result | None:
        judgement = self._judge(call, coverage)
        # Its twin may wait in another conversation, where the policy said otherwise.
        if coverage.may_pause and not judgement.requirement:
            call.is_repeat = self._calls.has_waiting(fingerprint(call))
        return outcome(*judgement.refusal) if judgement.refusal and not call.is_repeat else None

    def _judge(self, call: CallState, coverage: Coverage, has_spent: bool = False) -> Judgement:
        candidate = candidate_of(call, coverage, datetime.now(UTC))
        judgement = call.judgement = Judgement(candidate, self._database, has_spent=has_spent)
        for entry, error in judgement.errors.items():
            log.warning(
                "The policy's %s could not be decided, so the stricter reading holds: %s.",
                entry,
                cause_of(error),
            )
        call.requirement, call.verdicts = judgement.requirement, judgement.verdicts
        return judgement

    def _start(self, session: Session, durable: DurableCall, call: CallState) -> None:
        if (judgement := call.judgement) is None:
            return
        if not judgement.refusal:
            judgement.start(session, datetime.now(UTC))
        call.verdicts = judgement.verdicts
        if judgement.refusal:  # Its record goes on saying why it was held.
            call.verdicts = (
                *(each for each in durable.row.record().policy if each.effect == "held"),
                *call.verdicts,
            )
        durable.row = durable.row._replace(policy=dump_verdicts(call.verdicts))
        if not judgement.refusal:
            call.carry(judgement.call.coverage.labels)
        elif durable.attempts:  # It may have run, which a refusal would deny.
            durable.give_up()
        else:
            durable.log("refused", detail=judgement.refusal[1])
            durable.end(*judgement.refusal)

    def _end(self, session: Session, durable: DurableCall, call: CallState) -> None:
        judgement, ended = call.judgement, call.outcome
        if judgement is None or not judgement.call.coverage.writes_store:
            return
        is_only_try = durable.attempts == 1 and not call.was_retried
        if judgement.call.coverage.sames:
            if (is_only_try and not call.started) or (
                call.started and ended and _is_passed_over(call, ended)
            ):
                earlier_calls.forget(session, call.id)
            elif ended and ended.status is Status.OK:
                earlier_calls.succeed(
                    session, call.id, time.time(), list(decimal_paths(call.json_value, members_of))
                )
        if is_only_try and (not call.started or (ended and _did_nothing(ended))):
            spending.give_back(session, call.id)
        elif durable.row.is_settled and not spending.has_spent(session, call.id):  # The settlement was wrong.
            spending.lock(session)
            judgement.spend(session)


def _is_passed_over(call: CallState, ended: Result) -> bool:
    """A risky tool that crashed may have changed things first."""
    return ended.status in _FAILED and (call.tool.risk is RiskLevel.LOW or _did_nothing(ended))


def _did_nothing(ended: Result) -> bool:
    """The handler said so itself, or never reached its upstream. After any other failure it may have paid."""
    return any(
        each.matches(ended.reason)
        for each in (reasons.TOOL_ERROR, reasons.UNAVAILABLE, reasons.NOT_CONNECTED)
    )
