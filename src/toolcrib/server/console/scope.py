"""What one signed-in person reaches of the calls, approvals and accounts. Pages read them only here.

For someone with a tenant, whatever belongs to another looks as if it did not exist.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from toolcrib.approvals.access import Via, reaches
from toolcrib.base.calls import Principal, Status
from toolcrib.base.errors import NotFoundError, StoreError
from toolcrib.policy.balances import Balance
from toolcrib.server.console.state import ConsoleState
from toolcrib.server.console.statistics import Summary
from toolcrib.store.calls.durable_call import DurableCall
from toolcrib.store.calls.durable_calls import Decided
from toolcrib.store.identity.accounts import Account
from toolcrib.store.log.counts import CallFilter, count_statuses, count_verdicts, find_calls
from toolcrib.store.log.events import AuditEvent, read_events
from toolcrib.store.log.records import CallRow, Record, Verdict
from toolcrib.store.verifying import general_events

MOST_COUNTED = 10_000
"""A page counts no more calls than this unless it is asked to, since a million take seconds."""
MOST_VERDICTS = 50_000


class Scope:
    def __init__(self, console: ConsoleState, viewer: Principal) -> None:
        self._console = console
        self._viewer = viewer
        self._store = console.runtime.store
        self._approvals = console.runtime.calls.approvals

    # Calls

    def records(self, wanted: CallFilter, limit: int) -> list[Record]:
        """Newest first."""
        self._catch_up()
        return find_calls(self._store.database, self._own(wanted), limit)

    def all_records(self, wanted: CallFilter) -> Iterator[Record]:
        while page := self.records(wanted, 1000):
            yield from page
            wanted = wanted._replace(before=page[-1].id)

    def totals(self, wanted: CallFilter, most: int | None = MOST_COUNTED) -> Counter[str] | None:
        """By status. None if more than `most` calls match."""
        self._catch_up()
        return count_statuses(self._store.database, self._own(wanted), most)

    def count_unknown(self) -> int:
        totals = self.totals(CallFilter(statuses=(Status.UNKNOWN,)))
        return MOST_COUNTED if totals is None else totals.total()

    def call(self, id: str) -> tuple[CallRow, DurableCall | None]:
        durable = self._store.calls.get(id)  # First, since looking expires what is overdue.
        if (row := self._store.audit.get(id)) is None or not reaches(self._viewer, row.tenant):
            raise NotFoundError(id)
        return row, durable

    def events(self, call_id: str) -> list[AuditEvent]:
        """Of a call that was found by `call` or `approval`."""
        return self._console.registry.audit.events(call_id=call_id)

    def conversation(self, row: CallRow) -> CallFilter | None:
        """The calls of this one's conversation, unless a handler made it within another tenant's."""
        owner = row.conversation_owner()
        if not row.conversation or not reaches(self._viewer, owner.tenant):
            return None
        return CallFilter(conversation=row.conversation, owner=owner)

    def own_balances(self, balances: list[Balance]) -> list[Balance]:
        """What everyone spends from tells of other tenants' calls."""
        return [each for each in balances if reaches(self._viewer, each.holder.tenant)]

    def verdicts(self, after: str) -> tuple[Counter[Verdict], str]:
        """As `count_verdicts` gives them. They are every tenant's."""
        assert self._viewer.tenant is None, "The policy's page is for those who reach all tenants."
        self._catch_up()
        return count_verdicts(self._store.database, after, MOST_VERDICTS)

    def summary(self, span: str) -> Summary | None:
        return self._console.statistics.summary(span, self._viewer.tenant)

    def _own(self, wanted: CallFilter) -> CallFilter:
        return wanted._replace(tenant=self._viewer.tenant or wanted.tenant)

    def _catch_up(self) -> None:
        with suppress(StoreError):  # A store that takes no writes, such as a full one, can still be read.
            self._store.writer.flush()

    # Approvals

    def pending(self, limit: int) -> list[DurableCall]:
        return self._approvals.pending(limit, self._viewer, Via.CONSOLE)

    def count_pending(self) -> int:
        return self._approvals.count_pending(self._viewer, Via.CONSOLE)

    def latest_decided(self, limit: int) -> list[Decided]:
        return self._approvals.latest_decided(limit, self._viewer, Via.CONSOLE)

    def approval(self, id: str) -> DurableCall:
        return self._approvals.get(id, self._viewer, Via.CONSOLE)

    # Accounts

    def accounts(self) -> list[Account]:
        return [each for each in self._console.accounts.all() if reaches(self._viewer, each.tenant)]

    def account(self, name: str) -> Account:
        if not reaches(self._viewer, (account := self._console.accounts.get(name)).tenant):
            raise NotFoundError(name)
        return account

    def changes(self, limit: int, tool: str = "") -> list[AuditEvent]:
        """To a tool; or else to accounts, keys and the config. Newest first."""
        tenant = self._viewer.tenant
        if not tool and not tenant:  # With `retention`, hourly pruning would push out all the others.
            return general_events(self._store.database, limit, but="pruned")
        return read_events(self._store.database, call_id="", tool=tool, limit=limit, tenant=tenant)[::-1]
