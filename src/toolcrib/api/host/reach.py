"""What one person reaches of the calls, approvals, spending and accounts.

For someone with a tenant, whatever belongs to another looks as if it did not exist.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from toolcrib.api.host.views import CallView, StoredCall, within_reach
from toolcrib.approvals.access import Via, reaches, reads_all_calls
from toolcrib.base import reasons
from toolcrib.base.calls import Principal
from toolcrib.base.errors import NotFoundError, StoreError
from toolcrib.base.messages import Reason
from toolcrib.base.scope import Scope
from toolcrib.engine.runtime import Runtime
from toolcrib.policy import quota_usage
from toolcrib.policy.versions import is_place, successors
from toolcrib.store import policies
from toolcrib.store.audit_log import Filters
from toolcrib.store.calls.ticket import Ticket
from toolcrib.store.export import export_lines
from toolcrib.store.feed import Changes
from toolcrib.store.identity.accounts import Account, Accounts
from toolcrib.store.log.counts import (
    CallFilter,
    Counts,
    count_calls,
    count_statuses,
    count_verdicts,
    find_calls,
)
from toolcrib.store.log.events import AuditEvent, general_events, read_events
from toolcrib.store.log.names import NameMatch
from toolcrib.store.log.records import Record, Verdict
from toolcrib.store.log.searching import UNSETTLED
from toolcrib.store.suspensions import Suspension
from toolcrib.store.targets import tenant_named

MOST_COUNTED = 10_000
"""A page counts no more calls than this unless it is asked to, since a million take seconds."""
MOST_VERDICTS = 50_000


class Reach:
    def __init__(self, runtime: Runtime, viewer: Principal, via: Via) -> None:
        self._runtime, self._viewer, self._via = runtime, viewer, via
        self._store, self._database = runtime.store, runtime.store.database
        self._approvals = runtime.calls.approvals
        self._view = partial(StoredCall, runtime=runtime, viewer=viewer, via=via)
        self.tenant = viewer.tenant
        self._reads_lookups = via is Via.CODE or reads_all_calls(viewer)
        self.decide = partial(self._approvals.decide, by=viewer, via=via)

    # Calls

    def records(self, wanted: CallFilter, limit: int, *, from_start: bool = False) -> list[Record]:
        """Newest first. With `from_start`, they are the oldest that match."""
        self._catch_up()
        return find_calls(self._database, self._own(wanted), limit, from_start=from_start)

    def page(self, filters: Filters, before: str | None, limit: int) -> list[Record]:
        """As `Audit.query`. The filters must keep to their tenant."""
        return self._store.audit.query(filters, before, limit, has_lookups=self._reads_lookups)

    def export(self, wanted: CallFilter, format: str) -> Iterator[str]:
        def page(before: str | None, limit: int) -> list[Record]:
            return self.records(wanted._replace(before=before or wanted.before), limit)

        return export_lines(self._database, page, format)

    def feed(self, after: str | None, limit: int, tenant: str | None) -> Changes:
        """For an administrator. Unlike `Audit.changes`, it may stop with none while it `has_more`."""
        return self._store.audit.changes(after, limit, tenant_named(tenant, self._viewer))

    def totals(self, wanted: CallFilter, most: int | None = MOST_COUNTED) -> Counter[str] | None:
        """By status. None if more than `most` calls match."""
        self._catch_up()
        return count_statuses(self._database, self._own(wanted), most)

    def count_unknown(self) -> int:
        totals = self.totals(CallFilter(statuses=(UNSETTLED,)))
        return MOST_COUNTED if totals is None else totals.total()

    def counts(self, start: float, end: float) -> Counts:
        """Of the calls that began in a span."""
        return count_calls(self._database, start, end, self.tenant)

    def call(self, id: str) -> CallView:
        stored = self._store.calls.get(id)  # First, since looking expires what is overdue.
        if (row := self._store.audit.get(id)) is None or not reaches(self._viewer, row.tenant):
            raise NotFoundError(id)
        return self._view(replace(stored, row=row)) if stored else CallView(row, self._viewer)

    def explanation(self, id: str) -> dict[str, Any]:
        """How the policy judged a call. It shows what was looked up."""
        from toolcrib.review.explaining import explained

        self._catch_up()
        if (row := self._store.audit.get(id)) is None or not (
            self._reads_lookups and reaches(self._viewer, row.tenant)
        ):
            raise NotFoundError(reasons.NO_SUCH_CALL(id=id))
        return explained(self._database, row)

    def own_call(self, id: str) -> CallView | None:
        """One that they made themselves."""
        found = self._runtime.calls.read(id, self._viewer)
        return self._view(found) if isinstance(found, Ticket) else found and CallView(found, self._viewer)

    def _own(self, wanted: CallFilter) -> CallFilter:
        names: dict[str, list[str]] = defaultdict(list)
        for version, renamed in self._successors().items() if is_place(wanted.entry) else ():
            for old in (old for old, new in renamed.items() if new == wanted.entry):
                names[old].append(version)
        return wanted._replace(
            tenant=self.tenant or wanted.tenant, entry_names=names, has_lookups=self._reads_lookups
        )

    def _successors(self) -> dict[str, dict[str, str]]:
        """For each version of the policy, what its entries are called now."""
        now = self._runtime.policy.text
        return {version: successors(text, now) for version, text in policies.texts(self._database).items()}

    def _catch_up(self) -> None:
        with suppress(StoreError):  # A store that takes no writes, such as a full one, can still be read.
            self._store.writer.flush()

    # What the policy did

    def verdicts(self, after: str) -> tuple[Counter[Verdict], str]:
        """Under their entries' present names, with the id that they follow. They are every tenant's."""
        assert self.tenant is None, "The policy's page is for those who reach all tenants."
        self._catch_up()
        (found, after), names = count_verdicts(self._database, after, MOST_VERDICTS), self._successors()
        counts = Counter[Verdict]()
        for (version, verdict), calls in found.items():
            if (
                name := names.get(version, {}).get(verdict.entry)
                if is_place(verdict.entry)
                else verdict.entry
            ):
                counts[replace(verdict, entry=name)] += calls
        return counts, after

    def lowest_balances(self, search: NameMatch) -> dict[str, list[quota_usage.Balance]]:
        """By each quota's name, those who have spent from it and match, with the least left first."""
        self._catch_up()
        lowest = quota_usage.lowest(self._database, self._runtime.policy, search)
        return {name: within_reach(self._viewer, found) for name, found in lowest.items()}

    def balances_of(self, conversation: Scope) -> list[quota_usage.Balance]:
        found = quota_usage.of_conversation(self._database, self._runtime.policy, conversation)
        return within_reach(self._viewer, found)

    # Suspensions

    def suspensions(self) -> list[Suspension]:
        return self._store.suspensions.all(self.tenant)

    def suspension_of(self, *callers: Principal) -> Reason | None:
        """Who is suspended, if that stops any of these."""
        return self._store.suspensions.stopping(*(e for e in callers if reaches(self._viewer, e.tenant)))

    # Approvals

    def pending(self, limit: int, since: float = 0) -> list[StoredCall]:
        """Soonest to expire first, from the deadline `since`."""
        return list(map(self._view, self._approvals.pending(limit, self._viewer, self._via, since)))

    def count_pending(self) -> int:
        return self._approvals.count_pending(self._viewer, self._via)

    def latest_decided(self, limit: int) -> list[tuple[datetime, StoredCall]]:
        decided = self._approvals.latest_decided(limit, self._viewer, self._via)
        return [(at, view) for at, call in decided if (view := self._view(call)).is_readable]

    def held_call(self, id: str) -> StoredCall:
        """One that needs, or needed, approval."""
        if not (call := self._view(self._approvals.get(id, self._viewer, self._via))).is_readable:
            raise NotFoundError(reasons.NO_SUCH_APPROVAL(id=id))
        return call

    # Accounts

    def accounts(self) -> list[Account]:
        return [each for each in Accounts(self._database).all() if reaches(self._viewer, each.tenant)]

    def account(self, name: str) -> Account:
        if not reaches(self._viewer, (account := Accounts(self._database).get(name)).tenant):
            raise NotFoundError(name)
        return account

    def changes(self, limit: int, tool: str = "") -> list[AuditEvent]:
        """To a tool; or else to accounts, keys and the config. Newest first."""
        if not tool and not self.tenant:  # With `retention`, hourly pruning would push out all the others.
            return general_events(self._database, limit, but="pruned")
        return read_events(self._database, call_id="", tool=tool, limit=limit, tenant=self.tenant)[::-1]
