"""What a ticket keeps of a call that its caller runs, so that any process can take the report."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from toolcrib.base import clock
from toolcrib.engine.call.request import Request
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Quota
from toolcrib.policy.evaluation import Past
from toolcrib.policy.judgement import Judgement
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.quotas import Charge, charge_for, measure_of
from toolcrib.policy.traces import trace_with
from toolcrib.store.calls.ticket import Requirement
from toolcrib.store.db.database import digest

NOT_STARTED = "{}"
REPORT_SECONDS = 3600
"""For a tool with no timeout. It leaves time for a long build, or for a person to answer a prompt."""


class Terms(NamedTuple):
    """They hold nothing that the caller wrote, so erasure leaves them."""

    reference: str
    """A digest: see `Elsewhere.reference`."""
    started_at: float
    began: int
    """See `Permit.began`."""
    is_masked: bool
    """The tool's masks must be applied to its result."""
    quotas: Mapping[str, tuple[str, str]]
    """By name, the key and the amount that it was charged."""
    subjects: Sequence[str]
    things: Sequence[str]
    has_line: bool
    unconfirmed: Requirement | None
    """What the caller is to ask of its own user, before it runs the call."""

    @classmethod
    def of(cls, call: Request, judgement: Judgement, began: int, unconfirmed: Requirement | None) -> "Terms":
        charged, trace = {e.quota.name: (e.key, str(e.amount)) for e in judgement.charges}, judgement.trace
        claims = (trace.subjects, trace.things, bool(trace.line)) if trace else ((), (), False)
        return cls(
            digest(call.elsewhere.reference),
            clock.now(),
            began,
            bool(call.plan.masker),
            charged,
            *claims,
            unconfirmed,
        )

    @classmethod
    def read(cls, text: str) -> "Terms":
        terms = cls(*json.loads(text))
        return terms._replace(unconfirmed=terms.unconfirmed and Requirement(*terms.unconfirmed))

    def judgement(self, call: ProposedCall) -> Judgement:
        """As far as finishing needs it. What was claimed is released, whatever the policy has become."""
        charges = [self._charge(call, each) for each in call.coverage.quotas if each.name in self.quotas]
        trace = trace_with(call, self.subjects, self.things, is_kept=self.has_line)
        return Judgement(call, Past(), (), (), self.unconfirmed, charges, (), trace)

    def _charge(self, call: ProposedCall, quota: Compiled[Quota]) -> Charge:
        """As it was taken, if the arguments that told it are erased."""
        if isinstance(charge := charge_for(call, quota), Charge):
            return charge
        (key, amount), memory = self.quotas[quota.name], call.coverage.policy.memory_seconds
        measure = measure_of(quota, memory, has_conversation=bool(call.scope.id))
        return Charge(quota, measure, key, Decimal(amount))
