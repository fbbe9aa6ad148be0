"""The second phase: what the policy says of a call."""

import json
from datetime import datetime

from toolcrib.base import clock
from toolcrib.base.deadlines import StoreBudget
from toolcrib.base.decimals import with_decimals
from toolcrib.base.errors import log
from toolcrib.base.scope import Scope
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.view import frozen
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.facts import Facts
from toolcrib.policy.judgement import Judgement, Past, cause_of, judge, look_back
from toolcrib.store.db.database import Database
from toolcrib.store.history import labels

_NO_PAST = Past()


async def decide(
    database: Database, call: Request, prepared: Prepared, budget: StoreBudget, has_spent: bool = False
) -> Judgement:
    """Neither the store nor a user's function may hold up an event loop."""
    plan, arguments = call.plan, (database, call, prepared, has_spent)
    if plan.judges and not call.driver.blocking:
        judged = plan.judges.submit(_decide, *arguments)
        try:
            await call.driver.wait(judged)
        finally:
            judged.cancel()
        return judged.result()
    if plan.coverage.looks_back:
        return await call.driver.call(_decide, *arguments, budget=None if plan.judges else budget)
    return _decide(*arguments)


def _decide(database: Database, call: Request, prepared: Prepared, has_spent: bool) -> Judgement:
    candidate, past = candidate_of(call, prepared, clock.moment()), _NO_PAST
    if call.plan.labelled:
        labels.take_from_records(database, call.plan.labelled)
        call.plan.labelled = ()
    if candidate.coverage.looks_back:
        with database.session() as session:
            past = look_back(session, candidate)
    judgement = judge(candidate, past, has_spent=has_spent)
    for entry, error in judgement.errors.items():
        log.warning(
            "The policy's %s could not be decided, so the stricter reading holds: %s.", entry, cause_of(error)
        )
    return judgement


def candidate_of(call: Request, prepared: Prepared, now: datetime) -> Candidate:
    tool = call.plan.tool
    # Only an entry's condition could change them.
    arguments = args = frozen(prepared.effective()) if call.plan.coverage.entries else prepared.effective()
    if paths := prepared.decimal_paths():
        args = frozen(with_decimals(json.loads(json.dumps(arguments)), paths))
    facts = Facts(args, call.principal, tool.view, None, now)
    scope = call.scope or Scope(call.principal)
    return Candidate(call.id, tool, call.plan.coverage, scope, arguments, facts, prepared.masked)
