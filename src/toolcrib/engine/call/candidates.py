"""A validated call, as the policy is given it."""

import json
from datetime import datetime

from toolcrib.base.decimals import with_decimals
from toolcrib.base.scope import Scope
from toolcrib.engine.call.state import CallState
from toolcrib.engine.call.view import frozen
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.coverage import Coverage
from toolcrib.policy.facts import Facts


def candidate_of(call: CallState, coverage: Coverage, now: datetime) -> Candidate:
    arguments = args = frozen(call.effective_arguments())
    if paths := call.decimal_paths():
        args = frozen(with_decimals(json.loads(json.dumps(arguments)), paths))
    facts = Facts(args, call.principal, call.tool.view, None, now)
    scope = call.scope or Scope(call.principal)
    return Candidate(call.id, call.tool, coverage, scope, arguments, facts, call.masked_arguments)
