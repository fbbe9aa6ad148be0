"""A registry whose tools run in this process, as those who serve and operate it see it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any

from toolcrib.api.host.reach import Reach
from toolcrib.api.registry import ToolRegistry, runtime_of
from toolcrib.approvals.access import Via
from toolcrib.approvals.notifications.notifier import Notifier, Target
from toolcrib.base.calls import ANONYMOUS, Principal
from toolcrib.base.errors import StoreError
from toolcrib.base.messages import Reason
from toolcrib.engine.catalog.agent_tools import PREFIX
from toolcrib.policy.checking import is_open_outbound
from toolcrib.policy.coverage import CompiledPolicy
from toolcrib.policy.visibility import is_personal
from toolcrib.store import encrypting, open_database
from toolcrib.store.db.sqlite import SQLite
from toolcrib.store.history.transcripts import MESSAGES
from toolcrib.store.identity.accounts import Accounts
from toolcrib.store.identity.keys import Keys
from toolcrib.store.lessons import Lessons
from toolcrib.store.log.events import AuditEvent
from toolcrib.store.verifying import Progress, milestones
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from toolcrib.approvals.factors.second_factors import SecondFactors
    from toolcrib.review.past_calls import PastCall


class Host:
    """What is common to all tenants. Calls and approvals are read as somebody, through `reach`."""

    def __init__(self, registry: ToolRegistry) -> None:
        self.runtime = runtime_of(registry)
        """For tools, sources and making calls. What lies in its store or its policy is asked for here."""
        self._store = self.runtime.store
        self._database = database = self._store.database
        self.keys, self.accounts, self.lessons = Keys(database), Accounts(database), Lessons(database)
        self.store_name = database.name
        self.is_in_memory = not database.shared
        self.may_have_replicas = not isinstance(database, SQLite)
        self.has_audit_key = bool(database.signer.key)

    def reach(self, viewer: Principal = ANONYMOUS, via: Via = Via.CODE) -> Reach:
        """With no viewer, it is the application's own, which sees everything."""
        return Reach(self.runtime, viewer, via)

    # The policy in force

    @property
    def policy(self) -> CompiledPolicy:
        return self.runtime.policy

    @property
    def approving_roles(self) -> list[str]:
        """Those that its rules ask of approvers."""
        return [rule.role for rule in self.policy.policy.rules if rule.role]

    @property
    def listing_flags(self) -> dict[str, bool]:
        """What a client must know of it beside the tools, as far as it is so."""
        flags = {
            "is_personal": is_personal(self.policy),
            "reads_user_messages": MESSAGES in self.policy.recalled or self.policy.reads_trust,
        }
        return {name: True for name, is_so in flags.items() if is_so}

    def guarded_tools(self) -> list[ToolVersion]:
        """Those that are served, and a coding agent's own."""
        catalog = self.runtime.catalog
        return [
            *catalog.serving.values(),
            *(e for e in catalog.unlisted.values() if e.name.startswith(PREFIX)),
        ]

    def open_outbound_tools(self) -> list[str]:
        tools = self.guarded_tools()
        return [tool.name for tool in tools if is_open_outbound(tool, self.runtime.coverage(tool))]

    def replay(self, calls: Iterable[PastCall]) -> dict[str, Any]:
        from toolcrib.review.replay_report import replayed

        return replayed(self.runtime, calls)

    def recorded_calls(self, first_id: str, tenant: str | None, store: str | None) -> Iterator[PastCall]:
        """From this registry's store, or from another, which is only read."""
        from toolcrib.review.past_calls import recorded_calls

        with (
            nullcontext(self._database) if store is None else closing(open_database(store, to_read=True))
        ) as database:
            yield from recorded_calls(
                database,
                first_id,
                tenant,
                has_transcripts=bool(self.policy.recalled) or self.policy.reads_trust,
            )

    # Reaching approvers

    def second_factors(self) -> SecondFactors:
        from toolcrib.approvals.factors.second_factors import SecondFactors  # It needs the server's extra.

        return SecondFactors(self._database, self.runtime.calls.approvals)

    def start_notifier(self, targets: Sequence[tuple[Target, str | None]], url: str) -> Notifier:
        return Notifier(self._database, self.runtime.calls.approvals, targets, url)

    # The store

    def is_store_up(self) -> bool:
        try:
            self._database.query("SELECT 1 FROM toolcrib_migrations LIMIT 1")
        except StoreError:
            return False
        return True

    @property
    def store_problem(self) -> StoreError | None:
        """Why records cannot be written just now."""
        return self._store.writer.problem

    def verify(self, checkpoint: str | None, progress: Progress) -> tuple[list[Reason], list[AuditEvent]]:
        """The log's problems; or, if it has none, the latest of each change to the whole of it."""
        problems = self._store.audit.verify(checkpoint, progress)
        return problems, [] if problems else milestones(self._database)

    def encrypt_again(self) -> tuple[int, int]:
        """Under the first encryption key. Gives how many secrets were, and how many no key decrypts."""
        return encrypting.rekey(self._database)
