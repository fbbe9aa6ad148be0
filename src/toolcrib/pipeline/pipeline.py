"""The steps in their order, composed once for each tool."""

from collections.abc import Callable
from dataclasses import dataclass

from toolcrib.arguments.checking import Checker
from toolcrib.arguments.refusals import InvalidArguments
from toolcrib.arguments.secrets import Secrets, find_secrets
from toolcrib.calls import Result, Status
from toolcrib.definitions.tool import Tool
from toolcrib.drivers import Work
from toolcrib.errors import StoreError
from toolcrib.execution.call import Middleware
from toolcrib.execution.identity import key_of
from toolcrib.execution.outcomes import out_of_reach, store_is_down
from toolcrib.execution.state import CallState, Step, answer
from toolcrib.limits import Limits
from toolcrib.pipeline.admission import availability, permission
from toolcrib.pipeline.approval import KEY_REUSED, Gate
from toolcrib.pipeline.middleware import middleware
from toolcrib.pipeline.rates import LocalRates, RedisRates, rate_limit
from toolcrib.pipeline.recording import Recorder
from toolcrib.pipeline.resilience import breaker, retries
from toolcrib.pipeline.running import running
from toolcrib.pipeline.tracing import traced, tracer
from toolcrib.pipeline.validation import validation
from toolcrib.store.durable_calls import DurableCalls, KeyReusedError


@dataclass(frozen=True, slots=True)
class _Chain:
    handler: object
    layers: int
    secrets: Secrets | None
    new: Step
    resumed: Step


class Pipeline:
    def __init__(
        self,
        recorder: Recorder,
        gate: Gate,
        tickets: DurableCalls,
        *,
        layers: list[Middleware],
        limits: Limits,
        shared_rates: RedisRates | None,
        on_change: Callable[[str], None],
    ) -> None:
        self.shared_rates = shared_rates
        self._recorder = recorder
        self._gate = gate
        self._tickets = tickets
        self._layers = layers
        self._limits = limits
        self._local_rates = LocalRates()
        self._on_change = on_change

    def run(self, call: CallState, *, resumed: bool = False, refusal: Result | None = None) -> Work[Result]:
        """Take a call to its outcome: a new one, one whose ticket is ready, or one that its door refused."""
        tool = call.tool
        chain: _Chain | None = tool._chain
        if chain is None or chain.handler is not tool._handler or chain.layers != len(self._layers):
            chain = tool._chain = self._compose(tool)
        call.secrets = chain.secrets
        steps = _answer(refusal) if refusal else chain.resumed if resumed else chain.new
        work = self._recorder.record(call, steps)
        return traced(listener, call, work) if (listener := tracer()) else work

    def _compose(self, tool: Tool) -> _Chain:
        """Innermost first. A step that a tool does not need adds nothing to its chain."""
        handler, limits, layers = tool._handler, self._limits, tuple(self._layers)
        secrets = find_secrets(tool._definition.parameters, tool._options.redact)
        checker = Checker(tool._definition, limits, secrets)

        steps = running(tool, handler, limits) if handler else _answer(Result(Status.UNAVAILABLE))
        steps = retries(tool, steps)
        steps = breaker(tool, limits, self._on_change, steps)
        steps = self._gate.step(tool, steps)
        steps = middleware(layers, steps)
        checked = validation(checker, handler, steps)

        steps = rate_limit(tool, self._local_rates, self.shared_rates, checked)
        steps = availability(tool, steps)
        steps = self._replay(checker, steps)
        # A resumed call has paid its rate, and takes its ticket first so that middleware runs for one taker.
        resumed = self._claim(permission(tool, checked))
        return _Chain(handler, len(layers), secrets, permission(tool, steps), resumed)

    def _replay(self, checker: Checker, next: Step) -> Step:
        """A key that is on record gets its result back, even past a rate limit or an outage."""

        async def look_up(call: CallState) -> Result:
            try:
                key = key_of(call, checker.check(call.raw)[0])
                ticket = await call.driver.call(self._tickets.replay, key)
            except InvalidArguments:
                ticket = None
            except KeyReusedError:
                return Result(Status.INVALID, KEY_REUSED)
            except StoreError:
                return store_is_down()
            if ticket is None:
                return await next(call)
            call.stored = ticket.result()
            return call.stored

        return lambda call: look_up(call) if call.key else next(call)

    def _claim(self, next: Step) -> Step:
        async def step(call: CallState) -> Result:
            try:
                ticket = await call.driver.call(self._gate.claim, call)
            except StoreError:
                return out_of_reach(call.id)
            if call.runner:
                return await next(call)
            call.stored = ticket.result()
            return call.stored

        return step


def _answer(result: Result) -> Step:
    return lambda _: answer(result)
