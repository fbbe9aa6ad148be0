"""A call on its way through the pipeline."""

import json
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from toolcrib.base.calls import Context, Principal, Progress, Result
from toolcrib.base.deadlines import StoreBudget
from toolcrib.base.decimals import Path
from toolcrib.base.drivers import Driver, Work
from toolcrib.base.errors import ToolcribError
from toolcrib.base.messages import Reason
from toolcrib.base.questions import Answer, Asker, Form
from toolcrib.base.scope import Scope, current_scope
from toolcrib.engine.call.masking import Masker
from toolcrib.engine.call.resolving import decimals_in, resolve
from toolcrib.policy.judgement import Judgement
from toolcrib.store.calls.durable_call import Requirement
from toolcrib.store.log.records import CallRow, Verdict, new_id
from toolcrib.tools.arguments.secrets import Secrets
from toolcrib.tools.definitions.tool import ToolVersion

T = TypeVar("T")


@dataclass(slots=True, eq=False, repr=False)
class CallState:
    """What the steps tell each other."""

    tool: ToolVersion
    raw: object
    principal: Principal
    driver: Driver
    key: str | None = None
    on_progress: Progress | None = None
    id: str = field(default_factory=new_id)
    began: float = field(default_factory=time.perf_counter)
    scope: Scope | None = field(default_factory=current_scope)
    """None for a call outside any conversation or handler."""
    secrets: Secrets | None = None
    budget: StoreBudget | None = None
    masker: Masker | None = None

    # From validation.
    arguments_json: str = ""
    repairs: tuple[Reason, ...] = ()
    values: dict[str, Any] = field(init=False)
    resolved: dict[str, Any] | None = None
    """What defaults and validators changed, once something has asked."""

    # From the policy and approval.
    judgement: Judgement | None = None
    is_repeat: bool = False
    """An identical call waits for approval, though this one would not."""
    verdicts: tuple[Verdict, ...] = ()
    labels: frozenset[str] = frozenset()
    """Those that its result carries: its tool's, and what its handler's own calls took."""
    requirement: Requirement | None = None
    revision: int = 0
    """Which form of a stored call its values were made from."""
    runner: str = ""
    """Set while this process holds the call's lease."""
    stored: Result | None = None
    """Set when the call is already on record, and this is its status."""
    put_back: bool = False

    # From running.
    started: bool = False
    faulted: bool = False
    """The tool itself failed, as opposed to refusing."""
    outcome: Result | None = None
    """What the handler gave, before any middleware."""
    noted: tuple[str, str] | None = None
    """The text of a result that starts with a note, and its kind in the record."""
    json_text: str | None = None
    """A result's text, if that is its value as JSON."""
    json_value: Any = None
    was_retried: bool = False
    late: Future[Any] | None = None
    """A handler that went on after the caller stopped waiting."""
    detail: str = ""
    progress: str = ""
    cancelled: bool = False
    abandoned: bool = False
    """A middleware passed the call on, and did not wait for it."""
    context: Context | None = None
    interrupt: Callable[[], object] | None = None
    asker: Asker | None = None
    """Set while an async handler is at work."""
    question: Result | None = None
    """The call's status while its handler waits for an answer."""
    paused: Result | None = None
    """What its caller was told at the first question. The outcome is recorded after that caller has left."""

    # From recording.
    row: CallRow | None = None

    @property
    def is_running(self) -> bool:
        return not self.late.done() if self.late else self.outcome is None and self.row is None

    def in_store(self, function: Callable[..., T], /, *arguments: Any) -> Work[T]:
        """Use the store on the way to the handler. All such uses share one limit on waiting."""
        self.budget = self.budget or StoreBudget()
        return self.driver.call(function, *arguments, budget=self.budget)

    @property
    def deps(self) -> Any:
        """None for a background tool, which outlives the request that they belong to."""
        if self.scope is None or self.tool.spec.options.background:
            return None
        return self.scope.deps_for(self.tool.takes_deps)

    def sent_arguments(self) -> dict[str, Any]:
        """The validated arguments as they were sent, whatever a handler has since done to its own."""
        return json.loads(self.arguments_json)  # type: ignore[no-any-return]

    def effective_arguments(self) -> dict[str, Any]:
        """The same as the handler gets them. Ask before it runs, since it may change its values."""
        sent = self.sent_arguments()
        if self.resolved is None:
            self.resolved = self._resolve(sent, reveal=True)
        return sent | self.resolved

    def masked_arguments(self) -> dict[str, Any]:
        """`effective_arguments`, without their secrets."""
        sent = self.sent_arguments()
        return (self.secrets.mask(sent) if self.secrets else sent) | self.masked_changes()

    def masked_changes(self) -> dict[str, Any]:
        """What defaults and validators have changed, as an approver may see it."""
        resolved = self._resolve(self.sent_arguments(), reveal=False) if self.resolved else {}
        return self.secrets.mask(resolved) if self.secrets else resolved

    def decimal_paths(self) -> list[Path]:
        """Where the handler gets a `Decimal`."""
        handler = self.tool.spec.handler
        return decimals_in(handler, self.values) if handler and (handler.build or handler.defaults) else []

    def _resolve(self, sent: dict[str, Any], *, reveal: bool) -> dict[str, Any]:
        spec = self.tool.spec
        assert spec.handler is not None
        return resolve(spec.handler, spec.definition.parameters, sent, self.values, reveal=reveal)

    def carry(self, labels: frozenset[str]) -> None:
        """Its result will carry these labels, and so will those of the calls whose handlers made it."""
        self.labels |= labels
        if self.scope and self.scope.within:
            self.scope.within.carry(labels)

    def report(self, done: float, total: float | None, message: str | None) -> None:
        if message and self.masker:
            message = self.masker.text(str(message))
        amount = f"{done}" if total is None else f"{done} of {total}"
        self.progress = self.scrub(f"{amount}, {message}" if message else amount)[:500]
        if self.on_progress:
            self.on_progress(done, total, message)

    async def ask(self, form: Form) -> Answer:
        if self.asker is None:
            raise ToolcribError("Only an async handler can ask a question, and only while its call runs.")
        return await self.asker(form)

    def cancel(self) -> None:
        """Ask the handler to stop. Safe from any thread."""
        self.cancelled = True
        if self.context:
            self.context.cancelled = True
        if self.interrupt:
            self.interrupt()

    def scrub(self, text: str) -> str:
        if self.secrets is None or not self.arguments_json or not text:
            return text
        return self.secrets.scrub(text, self.sent_arguments())


Step = Callable[[CallState], Work[Result]]
"""One that only looks before passing a call on is a plain function, which costs a third of a coroutine."""


async def answer(result: Result) -> Result:
    return result
