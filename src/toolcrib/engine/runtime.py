"""The local backend: the parts of a registry whose tools run in this process, wired together."""

import atexit
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from os import PathLike
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol

from toolcrib.approvals.approval import Approver
from toolcrib.approvals.service import ApprovalService
from toolcrib.base import reasons
from toolcrib.base.calls import Elsewhere, Principal, Progress, Result, checked_id
from toolcrib.base.checks import caller_of
from toolcrib.base.drivers import Driver, Threads, Work
from toolcrib.base.errors import StoreError, ToolcribError, log
from toolcrib.base.limits import Limits
from toolcrib.base.scope import Scope, current_caller, current_scope
from toolcrib.engine.admission import Admission
from toolcrib.engine.backend import Offered, not_found
from toolcrib.engine.call.rates import RedisRates
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import RESULT_TOOL, Outcome
from toolcrib.engine.carried import CarriedLabels
from toolcrib.engine.catalog import agent_tools
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.engine.catalog.health import Health
from toolcrib.engine.catalog.scenes import Scenes
from toolcrib.engine.decide import Decider
from toolcrib.engine.finish import Recorder
from toolcrib.engine.flow import Engine
from toolcrib.engine.ledger.ledger import Ledger
from toolcrib.engine.lookups import as_made_within
from toolcrib.engine.plans import Plans
from toolcrib.engine.registrar import Registrar, Source
from toolcrib.engine.run.asking import Asking
from toolcrib.engine.run.runner import Runner
from toolcrib.engine.start import Starter
from toolcrib.engine.stored.editing import Editor
from toolcrib.engine.stored.queue import Queue
from toolcrib.engine.stored.result_tool import result_tool
from toolcrib.engine.stored.service import CallService
from toolcrib.policy.coverage import CompiledPolicy, Coverage, Dependencies
from toolcrib.policy.entries import Policy
from toolcrib.policy.names import Unknown, names_of
from toolcrib.policy.transcript import message
from toolcrib.policy.visibility import Hidden
from toolcrib.selection.ranking import Ranking
from toolcrib.selection.settings import Selection
from toolcrib.store.calls.ticket import Ticket
from toolcrib.store.db.database import Database
from toolcrib.store.history import transcripts, trusted
from toolcrib.store.history.labels import Bringer, take_now
from toolcrib.store.history.transcripts import MESSAGES
from toolcrib.store.log.records import new_id
from toolcrib.store.retention import Retention
from toolcrib.store.runs import Expiry
from toolcrib.store.store import Store
from toolcrib.store.versions import Versions
from toolcrib.tools.definitions.tool import ToolVersion, stand_in

if TYPE_CHECKING:
    from toolcrib.selection.learning import Learning
    from toolcrib.selection.learnt import Learnt


class Loader(Protocol):
    """What read this registry's config, and can do so again."""

    checks: list[Callable[[Any], object]]

    def reload(self, by: str) -> dict[str, list[str]]: ...
    def close(self) -> None: ...


class Runtime:
    is_local = True
    is_stale = False

    def __init__(
        self,
        location: str | PathLike[str] | None,
        approver: Approver | None,
        policy: Policy,
        limits: Limits,
        selection: Selection | None,
        redis: str | None,
        audit_key: bytes,
        encryption_key: str,
        retention_seconds: float | None,
    ) -> None:
        shared_rates = RedisRates(redis) if redis else None
        self.limits = limits
        self.sources: list[Source] = []
        self.loader: Loader | None = None
        self.console_for: Callable[[Principal], str | None] = lambda _: None
        """The address of a console that this caller can sign in to as themselves."""
        self.threads = threads = Threads()
        self.store = store = Store(location, limits, audit_key, encryption_key)
        self.catalog = catalog = Catalog(Versions(store.database))
        learning = _learning(store) if selection and selection.learn else None
        self.ranking = Ranking(selection, catalog.subscribe, learning)
        self.health = Health(limits.health_interval_seconds, threads.loop, catalog.changed)

        compiled = CompiledPolicy(policy)
        compiled.find_tool = catalog.for_permits
        unknown = Unknown(tuple(names_of(compiled)), catalog.everything)
        self.plans = plans = Plans(compiled, unknown, catalog, limits, shares_rates=bool(redis))
        decider = Decider(store, plans, lambda lookup: self.engine.run(lookup))
        self.editor = Editor(store.database, catalog, plans, decider, threads.blocking)
        approvals = ApprovalService(store, on_ready=lambda: self.queue.poke(), judge_edit=self.editor.judge)
        self.ledger = ledger = Ledger(store, plans, threads.ticker)
        recorder = Recorder(store, ledger, threads.blocking)
        asking = Asking(store.calls, ledger.running, recorder, limits, threads)
        runner = Runner(asking, catalog.changed)
        starter = Starter(store.calls, approvals, approver)
        carried = CarriedLabels(store.database, plans)
        admission = Admission(runner, shared_rates, store.suspensions, catalog.has_handler)
        self.engine: Engine = Engine(
            store,
            catalog,
            plans,
            admission,
            decider,
            starter,
            ledger,
            runner,
            recorder,
            carried,
            threads.blocking,
            self._stored,
        )
        self.shared_rates, self.observers = shared_rates, recorder.observers
        self.middleware, self.changing = plans.layers, plans.changing
        calls = CallService(self.engine, approvals, asking, limits, self._catch_up)
        self.calls: CallService = calls
        self.queue: Queue = Queue(
            calls, store, catalog, plans.layers, threads.loop, limits.background_workers
        )
        self.registrar = Registrar(
            store, catalog, plans, self.health, self.queue, threads.ticker, self.sources
        )
        self.result_tool = result_tool(calls, self._page_size)
        self._closed = False
        self._needs_care = True
        """The next call must do more than run: see `_take_care`."""

        with suppress(StoreError):  # A store that takes no writes can still be read.
            self.registrar.keep_policy(compiled)

        ticker = threads.ticker
        ticker.jobs += [ledger.heartbeat, self.health.run_due, self.queue.dispatch, store.calls.sweep]
        ticker.jobs.append(Expiry(store.database))
        if retention_seconds:
            ticker.jobs.append(Retention(store.database, retention_seconds))
            ticker.start()
        if learning:
            recorder.observers.append(learning.credits.observe)
            ticker.jobs.append(learning.sync)
            ticker.start()
        if store.database.shared:
            ticker.jobs.append(catalog.refresh)
            threads.watch.jobs.append(store.suspensions.refresh)
            threads.watch.start()
            ticker.start()
        _open.add(self)

    def __repr__(self) -> str:
        return repr(self.store.database.name)

    @property
    def policy(self) -> CompiledPolicy:
        return self.plans.policy

    @property
    def approver(self) -> Approver | None:
        return self.engine.starter.approver

    @approver.setter
    def approver(self, approver: Approver | None) -> None:
        self.engine.starter.approver = approver

    def hidden_from(self, caller: Principal) -> Hidden:
        return Hidden(self.plans.policy, caller)

    def permits(self, caller: Principal, tool: ToolVersion) -> bool:
        """Whether they may know of it."""
        return tool.permits(caller) and tool not in self.hidden_from(caller)

    def coverage(self, tool: ToolVersion) -> Coverage:
        return self.plans.coverage(tool)

    def reload(self, by: str) -> dict[str, list[str]]:
        if self.loader is None:
            raise ToolcribError(reasons.NO_CONFIG())
        return self.loader.reload(by)

    def add_scene(self, name: str, groups: Any) -> None:
        self.catalog.add_scene(name, groups)
        self._needs_care = True

    def teach(self, tenant: str | None, tasks: Sequence[tuple[str, Sequence[str]]]) -> None:
        """Learn all of these pairs of a task and its tools, or none."""
        if self.ranking.learning is None:
            raise ToolcribError(
                "Learning is off. Set Selection(learn=True), or learn = true under [selection]."
            )
        for name in {name: None for _, names in tasks for name in names}:
            self.catalog.get(name, None)  # Raises, with the nearest names.
        self.ranking.learning.teach(None if tenant is None else checked_id("A tenant", tenant, 200), tasks)

    # The backend protocol

    @property
    def run_database(self) -> Database:
        return self.store.database

    def caller(self, principal: Principal | None) -> Principal:
        if type(principal) is Principal:
            return principal
        return current_caller() if principal is None else caller_of(principal)

    def scenes(self) -> Scenes:
        return self.catalog.scenes

    def served(self) -> Mapping[str, ToolVersion]:
        return self.catalog.serving

    def get(self, name: str, version: str | None = None) -> ToolVersion:
        return self.catalog.get(name, version)

    def versions(self, name: str) -> list[ToolVersion]:
        return self.catalog.history(name)

    def tools(self, caller: Principal, scene: str | None = None, group: str | None = None) -> Offered:
        self._catch_up()
        is_offered = self.catalog.offer(
            caller, self.catalog.scenes.scope(scene, group), self.hidden_from(caller)
        )
        return Offered(filter(is_offered, list(self.catalog.serving.values())), self.ranking)

    def select(self, caller: Principal, task: str, limit: int, scene: str | None) -> Offered:
        learning = self.ranking.learning
        learnt = learning.learnt(caller.tenant) if learning else None
        return Offered(self.rank(caller, task, limit, scene, learnt), self.ranking)

    def rank(
        self, caller: Principal, task: str, limit: int, scene: str | None, learnt: "Learnt | None"
    ) -> list[ToolVersion]:
        self._catch_up()
        scope = self.catalog.scenes.scope(scene)
        return self.ranking.selector().rank(
            task,
            limit=limit,
            allowed=self.catalog.offer(caller, scope, self.hidden_from(caller)),
            groups=self.catalog.scenes.groups,
            scope=scope,
            roles=caller.roles,
            learnt=learnt,
        )

    def may_pause(self, tool: ToolVersion) -> bool:
        return self.plans.coverage(tool).may_pause

    def dependencies(self, tool: ToolVersion) -> Dependencies:
        return self.plans.coverage(tool).dependencies

    def needs_history(self, tool: ToolVersion) -> bool:
        return self.plans.policy.needs_history(tool) and tool.name != RESULT_TOOL

    def take_labels(self, principal: Principal, tools: Set[str], labels: Iterable[str] = ()) -> None:
        from toolcrib.tools.providers.wire import called  # A hook's process never needs the formats.

        scope, tightening = current_scope() or Scope(principal), self.plans.policy.tightening
        labelled = [tool for tool in list(self.catalog.serving.values()) if tool.spec.options.labels]
        brought = (tool.spec.options.labels for tool in called(labelled, tools))
        if taken := tightening & set(labels).union(*brought):
            take_now(self.store.database, scope, taken, Bringer())
            if scope.within:
                scope.within.carry(taken)

    def add_user_message(self, scope: Scope, text: str | None) -> None:
        if text is not None and self.plans.policy.reads_trust:
            from toolcrib.policy.trust.keeping import of_message

            trusted.add(self.store.database, of_message(transcripts.key_of(scope), text))
        if text is not None and MESSAGES in self.plans.policy.recalled:
            transcripts.add(self.store.database, message(scope, text))
        else:
            self.store.writer.commit_gap(scope, MESSAGES)

    def call(
        self,
        tool: ToolVersion | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Work[Result]:
        if self._needs_care or self.threads.ticker.interrupted:
            self._take_care()
        if type(tool) is not ToolVersion:
            name = tool if isinstance(tool, str) else repr(tool)
            found = self.result_tool if name == RESULT_TOOL else self.catalog.serving.get(name)
            if found is None:
                return self._not_found(name, arguments, principal, driver)
            tool = found
        plan = self.plans.of(tool)
        call = Request(
            new_id(), plan, arguments, principal, current_scope(), driver, perf_counter(), key, on_progress
        )
        if call.scope and call.scope.within:
            call = as_made_within(call)
        if (key or plan.may_pause) and self.calls.delivery.is_needed:
            return self.calls.delivery.to_repeat(call, self.engine.run(call))
        return self.engine.run(call)

    def authorize(
        self,
        name: str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None,
        elsewhere: Elsewhere,
    ) -> Work[Result]:
        self._take_care()
        if (tool := self.catalog.for_permits(name := str(name))) is None:
            return self._not_found(name, arguments, principal, driver)
        plan, scope = self.plans.for_permit(tool, arguments), current_scope()
        call = Request(
            new_id(), plan, arguments, principal, scope, driver, perf_counter(), key, elsewhere=elsewhere
        )
        call = as_made_within(call)
        return self.calls.delivery.to_repeat(call, self.engine.run(call))

    def _not_found(self, name: str, arguments: object, principal: Principal, driver: Driver) -> Work[Result]:
        offered = [each.name for each in self.tools(principal).tools]
        return not_found(self, name, arguments, principal, driver, offered)

    def refuse(
        self,
        tool: ToolVersion | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        refusal: Result,
        detail: str = "",
    ) -> Work[Result]:
        if isinstance(tool, str) and tool.startswith(agent_tools.PREFIX):
            tool = self.catalog.for_permits(tool) or tool
        if isinstance(tool, str):
            # With no schema to say which arguments are secret, only their length goes on record.
            arguments = (
                f"[{len(arguments)} characters]" if isinstance(arguments, str | bytes) else "[not kept]"
            )
            tool = stand_in(tool)
        is_agents = tool.name.startswith(agent_tools.PREFIX) and not tool.spec.handler
        plan = self.plans.for_permit(tool, arguments) if is_agents else self.plans.of(tool)
        call = Request(new_id(), plan, arguments, principal, current_scope(), driver, perf_counter())
        return self.engine.run(call, refusal=Outcome(refusal, detail=detail))

    def close(self) -> None:
        self.ranking.close()
        if not self._closed:
            self.drain(5)
            self._closed = self._needs_care = True
            if self.loader:
                self.loader.close()
            for source in self.sources:
                source.close()
            if self.ranking.learning:
                self.ranking.learning.close()
        try:
            self.ledger.close()
        finally:
            self.threads.loop.close()
            self.store.writer.close()
        self.threads.ticker.stop()
        self.threads.watch.stop()
        self.store.database.close()
        _open.discard(self)

    def drain(self, seconds: float) -> None:
        """Take no more calls from the queue, and give those that run some time to end."""
        self.queue.workers = 0
        deadline = time.monotonic() + seconds
        while (self.ledger.running or self.queue) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _take_care(self) -> None:
        if self._closed:
            raise ToolcribError("This registry is closed.")
        self._catch_up()
        if self._needs_care:  # Tools may be registered in any order, so only a call shows that all are there.
            self._needs_care = False
            self.registrar.warn(self.registrar.dangling())

    def _catch_up(self) -> None:
        """In a forked child, take in what operators have changed since the fork, and keep up from now on."""
        if self.threads.ticker.interrupted:
            with suppress(StoreError):
                self.catalog.refresh()
                self.store.suspensions.refresh()
            self.threads.ticker.start()
            if self.threads.watch.interrupted:
                self.threads.watch.start()

    def _stored(self, call: Ticket) -> None:
        """On the caller's own thread, once its call is in the store."""
        self.threads.ticker.start()
        if self.queue.runs_approved:
            self.queue.loop.adopt(replace=False)
        if call.is_ready:
            self.queue.poke()

    def _page_size(self, name: str) -> int:
        tool = self.catalog.find(name)
        return (tool and tool.spec.options.max_result_chars) or self.limits.result_chars


def _learning(store: Store) -> "Learning":
    from toolcrib.selection.learning import Learning  # It loads numpy.
    from toolcrib.store.lessons import Lessons

    return Learning(Lessons(store.database))


_open: weakref.WeakSet[Runtime] = weakref.WeakSet()


@atexit.register
def _close_at_exit() -> None:
    for runtime in list(_open):
        try:
            runtime.close()
        except StoreError as error:
            log.critical("%s", error)
