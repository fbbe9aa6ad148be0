"""The steps in their order, composed once for each tool."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from toolcrib.base.calls import Result
from toolcrib.base.drivers import Work
from toolcrib.base.limits import Limits
from toolcrib.base.threads import ForkAware
from toolcrib.base.tracing import tracer
from toolcrib.engine.call.masking import Masker
from toolcrib.engine.call.rates import LocalRates, RedisRates
from toolcrib.engine.call.state import CallState, Step, answer
from toolcrib.engine.call.view import Middleware
from toolcrib.engine.pipeline.admission import availability, connection, permission, rate_limit
from toolcrib.engine.pipeline.approval import ApprovalStep
from toolcrib.engine.pipeline.asking import Asking
from toolcrib.engine.pipeline.callers import Callers
from toolcrib.engine.pipeline.edits import edited_repeats
from toolcrib.engine.pipeline.idempotency import replay
from toolcrib.engine.pipeline.middleware import middleware
from toolcrib.engine.pipeline.policy import PolicyStep
from toolcrib.engine.pipeline.recording import Recorder
from toolcrib.engine.pipeline.resilience import breaker, retries
from toolcrib.engine.pipeline.running import running
from toolcrib.engine.pipeline.tracing import traced
from toolcrib.engine.pipeline.validation import validation
from toolcrib.policy.coverage import Coverage
from toolcrib.store.calls.durable_call import DurableCall
from toolcrib.store.calls.durable_calls import DurableCalls
from toolcrib.tools.arguments.secrets import Secrets, find_secrets
from toolcrib.tools.definitions.tool import ToolSpec, ToolVersion

Wrap = Callable[[ToolVersion, Step], Step]
"""Puts a step before the rest. For a tool that does not need the step, it returns the rest as it is."""


class _Chain(NamedTuple):
    spec: ToolSpec
    revision: int
    secrets: Secrets | None
    masker: Masker | None
    steps: Step
    may_pause: bool


class Pipeline(ForkAware):
    def __init__(
        self,
        recorder: Recorder,
        policy: PolicyStep,
        approval: ApprovalStep,
        asking: Asking,
        calls: DurableCalls,
        *,
        limits: Limits,
        shared_rates: RedisRates | None,
        on_change: Callable[[str], None],
    ) -> None:
        self.recorder = recorder
        self.policy = policy
        self.approval = approval
        self.asking = asking
        self.shared_rates = shared_rates
        self.layers: list[Middleware] = recorder.layers
        self._calls = calls
        self._limits = limits
        self._local_rates = LocalRates()
        self._callers = Callers()
        self._on_change = on_change
        self._revision = 0
        super().__init__()

    def _reset(self) -> None:
        self._changing = threading.Lock()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around a change of policy, middleware or tools. A call sees all of it, or none."""
        with self._changing:
            self._revision += 1
            yield

    def _steps(self, spec: ToolSpec, secrets: Secrets | None, coverage: Coverage) -> list[Wrap]:
        """Outermost first. Tracing and the record surround them all, and the handler follows."""
        from toolcrib.tools.arguments.checking import (
            Checker,  # A program that only lists tools need not load it.
        )

        checker = Checker(spec.definition, self._limits, secrets)
        return [
            permission,
            partial(self._callers.check, coverage),
            partial(replay, self._calls, checker),
            availability,
            partial(rate_limit, self._local_rates, self.shared_rates),
            connection,
            partial(validation, checker),
            partial(edited_repeats, self._calls, self.approval),
            lambda _, next: middleware(tuple(self.layers), next),
            self.policy,
            self.approval,
            partial(breaker, self._limits, self._on_change),
            retries,
            self._callers.track,
        ]

    def run(
        self, call: CallState, resumed: DurableCall | None = None, refusal: Result | None = None
    ) -> Work[Result]:
        """Take a call to its outcome: a new one, a stored one that is ready, or one already refused."""
        tool = call.tool
        chain: _Chain | None = tool.chain
        if chain is None or chain.spec is not tool.spec or chain.revision != self._revision:
            chain = tool.chain = self._compose(tool)
        call.secrets, call.masker, steps = chain.secrets, chain.masker, chain.steps
        if resumed:
            steps = self.approval.resuming(steps, resumed)
        work = self.recorder.record(call, partial(_refuse, refusal) if refusal else steps)
        return traced(listener, call, work) if (listener := tracer()) else work

    def _compose(self, tool: ToolVersion) -> _Chain:
        with self._changing:
            spec, revision = tool.spec, self._revision
        secrets = find_secrets(spec.definition.parameters, spec.options.redact)
        steps, coverage = running(tool, self._limits, self.asking), self.policy.coverage(tool)
        for wrap in reversed(self._steps(spec, secrets, coverage)):
            steps = wrap(tool, steps)
        masker = Masker(spec.options.mask) if spec.options.mask else None
        chain = _Chain(spec, revision, secrets, masker, steps, coverage.may_pause)
        return chain if revision == self._revision else self._compose(tool)


def _refuse(refusal: Result, _: CallState) -> Work[Result]:
    return answer(refusal)
