"""One transaction that starts and finishes calls. A refusal writes nothing, and so undoes no other call."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain

from toolcrib.approvals.requirements import is_met
from toolcrib.approvals.service import confirm, drop_lapsed
from toolcrib.base import clock, reasons
from toolcrib.base.calls import Status
from toolcrib.base.errors import NotFoundError
from toolcrib.engine.call.execution import Permit
from toolcrib.engine.call.terms import REPORT_SECONDS, Terms
from toolcrib.engine.ledger.jobs import Answer, Claim, Finish, Job, Open, Start
from toolcrib.policy.judgement import Judgement
from toolcrib.policy.quota_counters import Measures
from toolcrib.policy.totals import Bill, Totals, bill_for
from toolcrib.store import leases
from toolcrib.store.calls import ticket_rows
from toolcrib.store.calls.ticket import State, Ticket
from toolcrib.store.calls.tickets import Tickets, add_key
from toolcrib.store.db.database import Session
from toolcrib.store.history import conversations, labels, spending, transcripts
from toolcrib.store.log.call_rows import add_rows, end_rows, read_row, save_row
from toolcrib.store.log.events import add_event
from toolcrib.store.log.late_outcomes import ENDED_EARLY, late_record
from toolcrib.store.log.records import CallRow, dump_verdicts, load_reason, with_why


class Batch:
    """What is the same for many calls is gathered, and written in one statement for each table."""

    def __init__(self, session: Session, calls: Tickets, measures: Measures, *, notes_gaps: bool) -> None:
        self.measures = measures
        self.answers: dict[Job, Answer] = {}
        self.blocked: dict[Job, str] = {}
        """Those that could not have a lock without waiting, each with its name."""
        self._session, self._calls, self._notes_gaps = session, calls, notes_gaps
        self._bills: dict[Job, Bill] = {}
        self._rows: list[CallRow] = []
        self._claims: list[conversations.Claim] = []
        self._labels: list[labels.Taken] = []
        self._lines: list[transcripts.Line] = []
        self._gaps: list[transcripts.Gap] = []
        self._began: int | None = None
        self._totals: Totals

    def run(self, jobs: Sequence[Job], *, may_wait: bool) -> None:
        """A job that gets no answer is to be tried again, by a batch that may wait for locks."""
        session, lease = self._session, self._calls.lease
        jobs = self._lock(jobs, may_wait=may_wait)
        now = clock.now()
        if self._bills:
            self._totals = Totals(session, self._bills.values(), now)
        given_back = self._finish([job for job in jobs if isinstance(job, Finish)])
        for job in jobs:
            if isinstance(job, Start):
                self.answers[job] = self._start(job)
            elif isinstance(job, Open):
                self.answers[job] = self._open(job)
            elif isinstance(job, Claim):
                self.answers[job] = self._claim(job)
        if self._bills:
            self._totals.save()
        if given_back:
            spending.give_back(session, given_back)
        self._write_traces()
        if self._gaps:
            transcripts.note_gaps(session, self._gaps, now)
        if self._labels:
            labels.take(session, self._labels, now)
        if self._rows:
            add_rows(session, self._rows)
        if lease.is_due and any(answer.permit for answer in self.answers.values()):
            lease.renew(session)

    def _lock(self, jobs: Sequence[Job], *, may_wait: bool) -> Sequence[Job]:
        """In one order: the shared ones, the jobs' own, then counters. Gives the jobs that have theirs."""
        session = self._session
        spenders = [(job, job.judgement) for job in jobs if job.judgement and job.judgement.charges]
        if session.database.has_locks:
            givers = [job for job in jobs if isinstance(job, Finish) and job.gives_back]
            # With the first, whoever undoes an unconfirmed start can wait to see it land.
            starts = [self._calls.lease.id] if not all(isinstance(job, Finish) for job in jobs) else []
            session.lock_shared(*starts, *([spending.LOCK] if spenders or givers else ()))
            jobs = self._with_locks({job: job.locks for job in jobs}, may_wait=may_wait)
        if spenders:
            self.measures, now = self.measures.refreshed(session), clock.now()
            self._bills = {job: bill_for(judgement, self.measures, now) for job, judgement in spenders}
        if session.database.has_locks:
            counters = {job: list(self._bills[job].windows) if job in self._bills else [] for job in jobs}
            counters |= {
                job: spending.counters_of(session, [job.row.id]) for job in givers if job in counters
            }
            jobs = self._with_locks(counters, may_wait=may_wait)
            self._bills = {job: bill for job, bill in self._bills.items() if job not in self.blocked}
        return jobs

    def _with_locks(self, wanted: Mapping[Job, Sequence[str]], *, may_wait: bool) -> list[Job]:
        names = [name for each in wanted.values() for name in each]
        if may_wait:
            self._session.lock(*names)
        elif taken := self._session.try_lock(*names):
            self.blocked |= {
                job: min(held) for job, each in wanted.items() if (held := taken.intersection(each))
            }
        return [job for job in wanted if job not in self.blocked]

    # Starting

    def _start(self, job: Start) -> Answer:
        judgement = self._checked(job, job.judgement)
        if judgement.refusal:
            return Answer(judgement)
        began, row = self._take(job, judgement), job.row
        if row is None:
            return Answer(judgement, Permit(judgement, began) if judgement.trace else None)
        if judgement is not job.judgement:
            row = row._replace(policy=dump_verdicts(judgement.verdicts))
        self._rows.append(row)
        return Answer(judgement, Permit(judgement, began, row.runner, row))

    def _open(self, job: Open) -> Answer:
        if earlier := self._calls.join_in(self._session, job.same):
            return Answer(job.judgement, None, earlier)
        # Also for one that will wait, so that nobody is asked in vain.
        judgement, permit = self._checked(job, job.judgement), None
        if judgement.refusal:  # Nothing of it is stored, so that its key can be used again.
            return Answer(judgement)
        ticket = job.ticket.copy()  # The batch may be tried again.
        if judgement is not job.judgement:
            ticket.row = ticket.row._replace(policy=dump_verdicts(judgement.verdicts))
        if ticket.state is State.CLEARED:
            permit = self._let_run(job, judgement, ticket)
        ticket_rows.save(self._session, ticket)
        add_key(self._session, job.same, ticket.id)
        return Answer(judgement, permit, ticket)

    def _claim(self, job: Claim) -> Answer:
        call, judgement, permit = job.execution.call, job.judgement, None
        with self._calls.changing(self._session, call.id) as ticket:
            if ticket.is_ready and ticket.revision == job.execution.prepared.revision:
                # A version does not cover options, which a deployment may have changed since.
                ticket.idempotent &= call.plan.options.idempotent
                if ticket.attempts and not ticket.idempotent:
                    ticket.give_up()
                elif judgement is None:
                    permit = self._let_run(job, None, ticket)
                else:
                    if ticket.framework and job in self._bills and spending.has_spent(self._session, call.id):
                        self._totals.credit(call.id)
                        job.execution.was_retried = True  # It may have acted before it paused.
                    judgement = self._checked(job, judgement)
                    permit = None if judgement.is_contested else self._resume(job, judgement, ticket)
        return Answer(judgement, permit, ticket)

    def _resume(self, job: Claim, judgement: Judgement, ticket: Ticket) -> Permit | None:
        """Today's policy must be content with it, and with approvals from people who still have access."""
        verdicts, refusal = judgement.verdicts, judgement.refusal
        if refusal:  # Its record goes on saying why it was held.
            verdicts = (*(each for each in ticket.row.record().policy if each.effect == "held"), *verdicts)
        ticket.row = ticket.row._replace(
            policy=dump_verdicts(verdicts),
            policy_version=job.execution.call.plan.policy_version,
            explanation=judgement.explanation,
            detail=judgement.with_causes(ticket.note) if judgement.causes else ticket.row.detail,
        )
        if requirement := None if refusal else judgement.requirement:
            drop_lapsed(self._session, ticket)
        is_short = bool(requirement and not is_met(requirement, ticket))
        runs_as_approved = ticket.requirement and not (refusal or is_short)
        if judgement.why and not runs_as_approved:
            ticket.row = ticket.row._replace(context=with_why(ticket.row.context, judgement.why))
        if refusal and ticket.attempts:  # It may have run, which a refusal would deny.
            ticket.give_up()
        elif refusal:
            ticket.log("refused", detail=refusal[1])
            ticket.end(*refusal)
        elif requirement and is_short:
            prepared = job.execution.prepared
            ticket.fingerprint = prepared.fingerprint(job.execution.principal)
            if not ticket.resolved_masked:  # Whoever is asked now must see what will run.
                ticket.resolved = json.dumps(prepared.resolved)
                ticket.resolved_masked = json.dumps(prepared.masked_changes())
            ticket.ask(requirement)
        else:
            return self._let_run(job, judgement, ticket)
        return None

    def _let_run(self, job: Job, judgement: Judgement | None, ticket: Ticket) -> Permit:
        plan, unconfirmed = job.execution.call.plan, None
        ticket.claim(self._calls.lease.new_runner())
        began = self._take(job, judgement) if judgement else 0
        if plan.runs_elsewhere and judgement:
            unconfirmed = None if ticket.requirement else judgement.requirement
            terms = json.dumps(Terms.of(job.execution.call, judgement, began, unconfirmed))
            why = reasons.ASKED_ELSEWHERE() if unconfirmed else reasons.RUNNING_ELSEWHERE()
            ticket.hand_over(terms, plan.options.timeout_seconds or REPORT_SECONDS, plan.labels, why)
        return Permit(judgement, began, ticket.runner, None, ticket.attempts, bool(unconfirmed))

    def _checked(self, job: Job, judgement: Judgement) -> Judgement:
        """With what only this transaction can tell: that its reads still hold, and its quotas have room."""
        if judgement.may_be_overtaken and not judgement.refusal:
            self._write_traces()
            judgement = judgement.checked_again(self._session)
        if job in self._bills and not judgement.refusal:
            judgement = judgement.with_objections(self._totals.shortfalls(self._bills[job]))
        return judgement

    def _write_traces(self) -> None:
        if self._claims:
            conversations.claim(self._session, self._claims)
        if self._lines:
            transcripts.save(self._session, self._lines)
        self._claims, self._lines = [], []

    def _take(self, job: Job, judgement: Judgement) -> int:
        """Its quotas, its claims and its labels. Gives the log's last number, if the call may be a read."""
        call, plan = judgement.call, job.execution.call.plan
        lease = "" if plan.runs_elsewhere else self._calls.lease.id
        if job in self._bills:
            self._totals.take(self._bills[job])
        if plan.labels:
            self._labels.append((call.scope, plan.options.labels, labels.Bringer(call.id, call.tool.name)))
        is_committed = not isinstance(job, Start) or job.row  # Others leave their gaps with their records.
        if is_committed and plan.leaves_gaps and call.scope.id and self._notes_gaps:
            self._gaps.append((transcripts.key_of(call.scope), call.tool.name))
        if judgement.trace:
            self._claims += judgement.trace.claims(lease)
            if line := judgement.trace.line:
                is_safe = plan.options.read_only or (plan.options.idempotent and isinstance(job, Start))
                self._lines.append(line._replace(lease=lease) if is_safe else line)
            if self._began is None and judgement.trace.subjects:
                self._began = conversations.last_number(self._session)
        return self._began or 0

    # Finishing

    def _finish(self, jobs: Sequence[Finish]) -> list[str]:
        """Gives the ids of the calls whose quotas are to be given back."""
        if not jobs:
            return []
        session, own = self._session, []
        usual = [(job.permit.row, job.row) for job in jobs if job.permit.row and not job.locks]
        ended = end_rows(session, usual) if usual else ()
        for job in jobs:
            is_own: bool | None = True
            if job.locks:
                is_own = self._finish_stored(job)
            elif job.permit.row and job.row.id not in ended:
                job.has_ticket, is_own = True, None
            if is_own is not None:
                self.answers[job] = Answer()
                own += [job] if is_own else []
        self._remember(own)
        return [job.row.id for job in own if job.gives_back]

    def _remember(self, jobs: Sequence[Finish]) -> None:
        """Entries take the place of their claims."""
        subjects: dict[str, Sequence[str]] = {}
        things: dict[str, Sequence[str]] = {}
        entries: list[conversations.Entry] = []
        for job in jobs:
            if trace := job.permit.judgement and job.permit.judgement.trace:
                subjects[trace.call_id] = trace.subjects
                entries += job.entries
                if job.line:
                    self._lines.append(job.line)
                elif trace.line:
                    transcripts.drop(self._session, trace.line)
                if trace.things and not job.keeps_things:
                    things[trace.call_id] = trace.things
        for held in filter(None, (subjects, things)):
            conversations.release(self._session, list(held), [*chain.from_iterable(held.values())])
        if entries:
            conversations.append(self._session, entries)
        self._write_traces()

    def _finish_stored(self, job: Finish) -> bool | None:
        """Whether the call is still this runner's. None to try again."""
        session, row = self._session, job.row
        with suppress(NotFoundError), self._calls.changing(session, row.id, has_run=True) as ticket:
            is_own, is_report = ticket.runner == job.permit.runner, ticket.permit and job.execution.started
            if is_report and not ticket.awaits_report:
                return False
            if is_own and not self._respend(job, ticket.row):
                return None
            if is_report and (unconfirmed := Terms.read(ticket.permit).unconfirmed):
                confirm(ticket, unconfirmed)
            if is_own and ticket.has_runner:
                _end_own(ticket, job)
            else:
                _end_late(session, ticket, job)
                if is_own and not job.execution.is_running:
                    leases.remove_late(session, row.id)
            return is_own
        if (stored := read_row(session, row.id)) and job.is_late:
            if not self._respend(job, stored):
                return None
            add_event(session, "finished late", tool=row.tool, call_id=row.id, detail=row.status)
            if row.status not in ENDED_EARLY:
                save_row(session, late_record(session, stored, row))
        elif not stored and job.execution.started and not job.is_late:  # It was never known to be stored.
            save_row(session, row)
        return stored is not None or not job.is_late

    def _respend(self, job: Finish, stored: CallRow) -> bool:
        """A call that was wrongly settled as having done nothing takes its quotas again. False if not yet."""
        judgement = job.permit.judgement
        if not (judgement and judgement.charges and stored.is_settled) or job.gives_back:
            return True
        if not spending.has_spent(self._session, stored.id):
            job.spends_again = True
            if job not in self._bills:
                return False
            self._totals.take(self._bills[job])
        return True


def _end_own(ticket: Ticket, job: Finish) -> None:
    execution, row = job.execution, job.row
    is_cancelled = row.status == Status.CANCELLED
    if ticket.payload and not execution.started and (job.put_back or is_cancelled):
        ticket.release(
            execution.prepared.fingerprint(execution.principal), load_reason(row.reason) or row.text
        )
    elif execution.relay and reasons.PAUSED.matches(job.result.reason):
        ticket.pause(execution.relay.framework, execution.relay.kept)
    elif is_cancelled and ticket.background and not execution.cancelled:
        ticket.lapse()  # Nobody asked for that: the loop that it ran on has ended.
    else:
        ticket.finish(row, job.result)
        if (relay := execution.relay) and relay.has_returned:
            ticket.kept = relay.kept


def _end_late(session: Session, ticket: Ticket, job: Finish) -> None:
    """The call was cancelled, timed out or given up for lost while its runner went on."""
    is_own, stored, row = ticket.runner == job.permit.runner, ticket.row, job.row
    if is_own and not job.execution.started and stored.status == Status.UNKNOWN:
        ticket.finish(row, job.result)  # Only its runner knows that it never started.
    elif row.status not in ENDED_EARLY and row != stored:
        ticket.log("finished late", detail=row.status)
        if is_own and (ticket.is_ready or stored.status in ENDED_EARLY or stored.is_settled):
            ticket.row = late_record(session, stored, row._replace(context=stored.context))
            ticket.finish(ticket.row, job.result)
