"""Commits the starts and finishes of calls, together if several are waiting."""

import threading
from collections.abc import Sequence
from functools import partial
from weakref import WeakValueDictionary

from toolcrib.base import clock, reasons
from toolcrib.base.batching import Batcher
from toolcrib.base.calls import Status
from toolcrib.base.deadlines import StoreBudget
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import StoreError, UnconfirmedError, log
from toolcrib.base.threads import ForkAware, Ticker
from toolcrib.engine.call.execution import Permit
from toolcrib.engine.call.outcomes import cut_short
from toolcrib.engine.call.rows import row_of
from toolcrib.engine.ledger.batch import Batch
from toolcrib.engine.ledger.jobs import Claim, Finish, Job, Open, Start
from toolcrib.engine.ledger.running import RunningCalls
from toolcrib.engine.plans import Plans
from toolcrib.policy import quota_counters, rebuilding
from toolcrib.policy.quota_counters import Measures
from toolcrib.policy.quotas import measure_of
from toolcrib.policy.totals import UnbuiltError
from toolcrib.store import erasing
from toolcrib.store.log.records import CallRow
from toolcrib.store.store import Store

_HOUR = 3600


class Ledger(ForkAware):
    def __init__(self, store: Store, plans: Plans, ticker: Ticker) -> None:
        self.running = RunningCalls(store)
        self._store, self._plans, self._ticker = store, plans, ticker
        self._measures = Measures()
        self._retired_at = 0.0
        database = store.database
        # On PostgreSQL each statement is a round trip, so jobs that need their own go in another lane.
        self._quick = self._lane(threads=2 if database.has_locks else 1, size=256)
        self._slow = self._lane(threads=3, size=8) if database.has_locks else self._quick
        super().__init__()

    def _reset(self) -> None:
        self._unwritten: list[Finish] = []
        self._retrying = threading.Lock()
        self._queues: WeakValueDictionary[str, Batcher[Job]] = WeakValueDictionary()

    def _lane(self, *, threads: int, size: int, may_wait: bool = False) -> Batcher[Job]:
        return Batcher(
            partial(self._commit, may_wait=may_wait),
            self._store.database.too_busy,
            threads=threads,
            size=size,
        )

    def _queue_for(self, lock: str | None) -> Batcher[Job]:
        """Jobs that must wait for one lock do so together, and hold up no others."""
        if lock is None:
            return self._slow
        return self._queues.get(lock) or self._queues.setdefault(
            lock, self._lane(threads=1, size=256, may_wait=True)
        )

    async def start(self, job: Start | Open | Claim, budget: StoreBudget) -> None:
        """Leaves its `answer` in the job, even if the caller is cancelled meanwhile."""
        if not self._is_done_at_once(job):
            lane = self._quick if type(job) is Start and not job.judgement.may_be_overtaken else self._slow
            await lane.submit(job, job.execution.call.driver, budget)

    async def finish(self, job: Finish, driver: Driver) -> None:
        """If the store is down, the outcome is kept, and committed when it is back."""
        try:
            if not self._is_done_at_once(job):
                lane = self._slow if job.gives_back or job.locks else self._quick
                await lane.submit(job, driver, StoreBudget())
        except StoreError as error:
            log.error("%s The outcome of call %s is held in memory until it is back.", error, job.row.id)
        finally:
            if job.answer is None:
                self._unwritten.append(job)

    def waiting(self, id: str) -> CallRow | None:
        """An outcome that is not committed yet."""
        return next(
            (job.row for job in self._unwritten[::-1] if job.row.id == id and job.execution.started), None
        )

    def heartbeat(self) -> None:
        self.running.heartbeat()
        self._retry()
        if self._measures and abs(clock.now() - self._retired_at) > _HOUR:
            policy = self._plans.policy
            own = {
                measure_of(q, policy.policy.memory_seconds, has_conversation=c)
                for q in policy.quotas
                for c in (True, False)
            }
            quota_counters.retire_others(self._store.database, own, clock.now())
            self._retired_at = clock.now()

    def close(self) -> None:
        self._retry()
        self.running.give_up()

    def _is_done_at_once(self, job: Job) -> bool:
        """On SQLite, a commit that need not reach the disk costs less than waiting for a turn would."""
        return not (self._store.database.has_locks or _is_durable(job)) and self._quick.try_now(job)

    def _retry(self) -> None:
        with self._retrying:
            if self._unwritten:
                with self._store.database.transaction(durable=False) as session:
                    session.lock(self._store.calls.lease.id)  # An unconfirmed commit may be on its way.
            while self._unwritten:
                if not self._commit(self._unwritten[:1], may_wait=True):
                    del self._unwritten[0]

    def _commit(self, jobs: Sequence[Job], *, may_wait: bool) -> dict[Job, Batcher[Job]]:
        """Returns those that are to be tried again, and where."""
        store = self._store
        while True:
            transaction = store.database.transaction(durable=any(map(_is_durable, jobs)))
            batch = Batch(transaction, store.calls, self._measures, notes_gaps=store.writer.notes_gaps)
            try:
                with transaction:
                    batch.run(jobs, may_wait=may_wait)
                break
            except UnbuiltError as error:
                rebuilding.build(store.database, error.measure, self._plans.policy, clock.now())
            except (UnconfirmedError, KeyboardInterrupt):  # Either may come just after the commit.
                self._unwritten += [
                    _undoing(job, each.permit) for job, each in batch.answers.items() if each.permit
                ]
                raise
        self._measures = batch.measures
        erasing.catch_up(store.database, [job.execution.id for job in jobs])
        for job, answer in batch.answers.items():
            job.answer = answer
            if answer.permit:
                self.running.add(job.execution, answer.permit)
            elif type(job) is Finish:
                self.running.remove(job.execution)
                store.calls.watchers.wake(job.row.id)
        store.writer.count_committed(len(jobs))
        if not self._ticker.running:
            self._ticker.start()
        if len(batch.answers) == len(jobs):
            return {}
        return {job: self._queue_for(batch.blocked.get(job)) for job in jobs if job not in batch.answers}


def _is_durable(job: Job) -> bool:
    """What is only remembered survives a killed process, and need not wait for the disk."""
    if isinstance(job, Start):
        return bool(job.row or job.judgement.call.coverage.labels)
    return not isinstance(job, Finish) or bool(job.permit.runner)


def _undoing(job: Job, permit: Permit) -> Finish:
    """Of a start that may have landed. Its caller is to try again, which only a key makes the same call."""
    execution = job.execution
    outcome = cut_short(execution.call, reasons.STORE_LOST_AT_START(), Status.TIMEOUT, started=False)
    is_kept = isinstance(job, Claim) or (isinstance(job, Open) and bool(job.same.key_hash))
    return Finish(
        execution,
        permit,
        row_of(execution.call, execution.prepared, outcome, execution),
        outcome.result,
        gives_back=permit.attempt == 1 and not execution.was_retried,
        put_back=is_kept,
        has_ticket=True,
    )
