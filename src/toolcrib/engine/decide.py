"""The second phase: what the policy says of a call."""

import json
import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from toolcrib.approvals.remembered import approved_before, note_asking
from toolcrib.base import clock, reasons
from toolcrib.base.calls import Status
from toolcrib.base.deadlines import StoreBudget, run_briefly
from toolcrib.base.decimals import with_decimals
from toolcrib.base.errors import StoreError, log
from toolcrib.base.messages import Reason
from toolcrib.base.scope import Scope
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.view import frozen
from toolcrib.engine.lookups import Lookups, Run
from toolcrib.engine.plans import Plans
from toolcrib.policy.evaluation import Evaluation, Past, look_back
from toolcrib.policy.judgement import Judgement, judge, unjudged
from toolcrib.policy.proposed_call import ProposedCall, Scrub, without_credentials
from toolcrib.policy.why import untrusted_in, why_held, why_untrusted
from toolcrib.store.history import labels
from toolcrib.store.store import Store

T = TypeVar("T")

WAIT_SECONDS = 10
"""For other calls that rely on the same lookup. Well within what clients wait for a tool."""

_NO_PAST = Past()
_PAUSES = (0.002, 0.1)


class Decider:
    def __init__(self, store: Store, plans: Plans, run: Run) -> None:
        self._store, self._database, self._plans, self._run = store, store.database, plans, run
        self._approvals = partial(approved_before, store.database)

    async def decide(
        self,
        call: Request,
        prepared: Prepared,
        budget: StoreBudget,
        deadline: float,
        *,
        has_spent: bool = False,
    ) -> Judgement:
        """It waits until `deadline` for calls that use what it has looked up, and then looks again."""
        while True:
            proposed = proposed_call(call, prepared, clock.moment())
            if judgement := unjudged(proposed):
                return judgement
            evaluation = await self._evaluation(call, proposed, budget)
            judgement = await self._judge(call, evaluation, has_spent)
            while judgement.reliance and (
                users := await self._glance(call, budget, judgement.reliance.users, self._database)
            ):
                if not (unknown := {thing for thing, status in users if status == Status.UNKNOWN}):
                    break
                evaluation.undecided = unknown.union(evaluation.undecided)
                judgement = await self._judge(call, evaluation, has_spent)
            else:
                for cause in judgement.causes:
                    log.warning("The policy's %s The stricter reading holds.", cause)
                if judgement.rulings or judgement.objections:
                    judgement = await self._with_why(call, evaluation, judgement, budget)
                    if any(map(reasons.WILL_REMEMBER.matches, judgement.why)):
                        await call.driver.call(note_asking, self._database, proposed, budget=budget)
                return judgement
            if not await self._wait(call, judgement, deadline):
                return judgement._replace(is_contested=True)

    async def preview(self, call: Request, prepared: Prepared, *, may_look_up: bool) -> Judgement:
        """For a call that is not being started, and so waits for no other."""
        proposed, budget = proposed_call(call, prepared, clock.moment()), StoreBudget()
        evaluation = await self._evaluation(call, proposed, budget)
        judgement = await self._judge(call, evaluation, False, may_look_up)
        return await self._with_why(call, evaluation, judgement, budget)

    async def _evaluation(self, call: Request, proposed: ProposedCall, budget: StoreBudget) -> Evaluation:
        past = _NO_PAST
        if proposed.coverage.reads_history:
            past = await call.driver.call(self._look_back, call, proposed, budget=budget)
        elif proposed.coverage.looks_back:
            past = await self._glance(call, budget, self._look_back, call, proposed)
        return Evaluation(proposed, past, self._database, self._approvals)

    async def _with_why(
        self, call: Request, evaluation: Evaluation, judgement: Judgement, budget: StoreBudget
    ) -> Judgement:
        why: list[Reason] = []
        if values := evaluation.untrusted and untrusted_in(evaluation, judgement):
            why += await call.driver.call(why_untrusted, self._store, evaluation, values, budget=budget)
        why += why_held(evaluation, judgement)
        return judgement._replace(why=why) if why else judgement

    async def _glance(self, call: Request, budget: StoreBudget, read: Callable[..., T], *arguments: Any) -> T:
        if not (call.driver.blocking or self._database.has_locks):
            with suppress(StoreError):
                return run_briefly(read, *arguments)
        return await call.driver.call(read, *arguments, budget=budget)

    def _look_back(self, call: Request, proposed: ProposedCall) -> Past:
        if call.plan.labelled:
            labels.take_from_records(self._database, call.plan.labelled)
            call.plan.labelled = ()
        with self._database.session() as session:
            return look_back(session, proposed)

    async def _judge(
        self, call: Request, evaluation: Evaluation, has_spent: bool, may_look_up: bool = True
    ) -> Judgement:
        """Neither a user's function nor a long condition may hold up an event loop."""
        driver, lookups = call.driver, None
        evaluation.is_hurried = not (driver.blocking or call.plan.coverage.has_functions)
        while True:
            if driver.blocking or evaluation.is_hurried:
                judgement = judge(evaluation, has_spent, may_look_up)
            else:
                judged = call.plan.judges.submit(judge, evaluation, has_spent, may_look_up)
                try:
                    await driver.wait(judged)
                finally:
                    judged.cancel()
                judgement = judged.result()
            if judgement:
                return judgement
            if wanted := evaluation.wanted:
                lookups = lookups or Lookups(self._plans, self._run, call, evaluation)
                evaluation.lookups[wanted.key] = await lookups.make(wanted)
            else:
                evaluation.is_hurried = False

    async def _wait(self, call: Request, judgement: Judgement, deadline: float) -> bool:
        """Until no call that uses its things is at work. False if the time is up first."""
        assert judgement.reliance is not None
        pause, longest = _PAUSES
        while time.monotonic() < deadline:
            users = await call.driver.call(judgement.reliance.users, self._database)
            if all(status in ("", Status.UNKNOWN) for _, status in users):
                return True
            await call.driver.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 1.5, longest)
        return False


def proposed_call(call: Request, prepared: Prepared, now: datetime) -> ProposedCall:
    plan, scope = call.plan, call.scope or Scope(call.principal)
    # Only a function could change them.
    arguments = args = frozen(prepared.effective()) if plan.coverage.has_functions else prepared.effective()
    if paths := prepared.decimal_paths():
        args = frozen(with_decimals(json.loads(json.dumps(arguments)), paths))
    scrub: Scrub | None = prepared.scrub if plan.secrets else None
    caller = None
    if call.principal.attributes and plan.coverage.reads_attributes:
        caller, scrub = without_credentials(call.principal, scrub)
    return ProposedCall(
        call.id,
        plan.tool,
        plan.coverage,
        scope,
        arguments,
        args,
        call.principal,
        now,
        prepared.masked,
        scrub,
        caller,
    )
