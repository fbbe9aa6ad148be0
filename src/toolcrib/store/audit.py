"""`registry.audit`: the public view of the audit log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Literal, TextIO, Unpack

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Status
from toolcrib.base.checks import caller_of
from toolcrib.base.drivers import async_twin
from toolcrib.base.errors import NotFoundError
from toolcrib.store.audit_log import AuditLog, Filters
from toolcrib.store.export import export_lines
from toolcrib.store.log.events import AuditEvent
from toolcrib.store.log.records import Record
from toolcrib.store.targets import tenant_named

if TYPE_CHECKING:
    from toolcrib.store.feed import Changes


class Audit:
    """`registry.audit`: read, export, verify, prune and erase the record of calls.

    Its methods raise `StoreError` if the store cannot be used. Those that only read records have an async
    form, such as `aquery`.
    """

    def __init__(self, log: Callable[[], AuditLog]) -> None:
        self._log = log

    def query(
        self,
        *,
        tool: str | None = None,
        principal: Principal | str | None = None,
        status: Status | str | None = None,
        conversation: str | None = None,
        tenant: str | None = None,
        since: datetime | timedelta | None = None,
        until: datetime | timedelta | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> list[Record]:
        """Records, newest first. For the next page, pass the last one's id as `before`.

        `status` goes by what the caller got, and `"unsettled"` finds the calls that are still `unknown`.
        `since` and `until` are moments, or spans back from now. An unknown status raises `ToolcribError`.
        """
        filters = Filters(
            tool=tool,
            principal=principal,
            status=status,
            conversation=conversation,
            tenant=tenant,
            since=since,
            until=until,
        )
        return self._log().query(filters, before, limit)

    def get(self, id: str) -> Record:
        """One call's record. Raises `NotFoundError` if there is none."""
        if (row := self._log().get(id)) is None:
            raise NotFoundError(reasons.NO_SUCH_CALL(id=str(id)))
        return row.record()

    def events(
        self, *, call_id: str | None = None, tool: str | None = None, limit: int = 100
    ) -> list[AuditEvent]:
        """The latest requests, decisions, rollbacks and the like, in the order that they happened."""
        return self._log().events(call_id, tool, limit)

    def export(
        self, file: TextIO, format: Literal["jsonl", "csv"] = "jsonl", **filters: Unpack[Filters]
    ) -> None:
        """Write every matching record with its decisions, newest first, in bounded memory.

        Takes the filters of `query`. In CSV, a cell that a spreadsheet would run starts with `'`.
        """
        log = self._log()
        file.writelines(export_lines(log.database, partial(log.query, filters), format))

    def count(self, **filters: Unpack[Filters]) -> Counter[str]:
        """How many records match, by status. Takes the filters of `query`."""
        return self._log().count(filters)

    def changes(self, after: str | None = None, *, limit: int = 1000, tenant: str | None = None) -> Changes:
        """The records and events that were written after a cursor, oldest first. Each has its own cursor.

        A record comes again whenever it changes. Raises `ToolcribError` if pruning has passed the cursor,
        a restore has undone it, or it is another store's.
        """
        tenant = tenant_named(tenant, None)
        page = self._log().changes(after, limit, tenant)
        while limit and page.has_more and not page:
            page = self._log().changes(page.cursor, limit, tenant)
        return page

    def erase(
        self, principal: Principal | str, *, tenant: str | None = None, by: Principal | None = None
    ) -> int:
        """Remove one person's arguments, results, messages, runs and connections, on record and for good.

        Their waiting calls are cancelled, and the log still verifies. `by` is who erases. Returns how many
        calls it changed. Raises `NotFoundError` for an id that is known only in another tenant.
        """
        return self._log().erase(principal, tenant, None if by is None else caller_of(by))

    def prune(self, older_than: datetime | timedelta, *, by: Principal | None = None) -> int:
        """Delete finished calls, with their events and idempotency keys, on record. Returns how many.

        Calls that wait, run or are `unknown` stay, and so do labels and what quotas have counted.
        """
        return self._log().prune(older_than, "" if by is None else caller_of(by).id)

    def checkpoint(self) -> str:
        """One line that stands for all that any process has committed. Keep it away from the store.

        Give it to `verify` later. Raises `StoreError` if the head of a chain was changed by hand.
        """
        return self._log().checkpoint()

    def verify(self, checkpoint: str | None = None) -> list[str]:
        """What was changed, deleted or added by hand; empty for an intact log.

        With a checkpoint, it also finds a log that has since been cut short or rebuilt.
        """
        return list(map(str, self._log().verify(checkpoint)))

    aquery = async_twin(query)
    aget = async_twin(get)
    aevents = async_twin(events)
    achanges = async_twin(changes)
    acount = async_twin(count)
