"""The earlier approvals that a rule with `remember` may rest on. They are read from their own tickets."""

from math import inf
from operator import itemgetter

from toolcrib.approvals.approval import status_of
from toolcrib.approvals.requirements import is_met
from toolcrib.approvals.service import drop_lapsed
from toolcrib.base import reasons
from toolcrib.base.calls import Status
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Rule
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.remembering import Approved
from toolcrib.policy.rules import requirement_for
from toolcrib.store.calls import ticket_rows
from toolcrib.store.calls.ticket import Ticket
from toolcrib.store.db.database import Database, among
from toolcrib.store.history import transcripts, trusted

_MOST = 200
"""Of a conversation's latest requests for one tool."""


def note_asking(database: Database, call: ProposedCall) -> None:
    """Only so that its ticket is found, however long the conversation. The ticket says if it counts."""
    key = transcripts.key_of(call.scope)
    trusted.add(database, [trusted.Row(key, trusted.ASKED + call.tool.name, call.id, call.now)])


def approved_before(database: Database, call: ProposedCall, rule: Compiled[Rule]) -> list[Approved]:
    """Of the same caller and version, by people who were told of it, and who could approve it today."""
    requirement = requirement_for(call.coverage, call.tool.risk, [rule.entry])
    asked = trusted.named(database, transcripts.key_of(call.scope), [trusted.ASKED + call.tool.name])
    ids = sorted(id for _, id in asked if id != call.id)[-_MOST:]
    if not (ids and requirement):
        return []
    found: list[tuple[float, Approved]] = []
    with database.session() as session:
        for stored in ticket_rows.select(
            session, f"t.id {among(ids)} AND requirement <> '' ORDER BY t.id", *ids
        ):
            ticket = stored.call(database)
            if status_of(ticket) == "rejected":
                if ticket.shown_arguments() == call.masked():
                    return []  # A no to this very call outweighs any yes to one like it.
                at = max((each.at for each in ticket.decisions), default=inf)
                found.append((at, Approved(ticket.id, ticket.shown_arguments(), is_rejected=True)))
            is_sound = not database.shared or stored.is_signed_by(database.signer)
            if is_sound and _was_promised(ticket, call, rule.name):
                drop_lapsed(session, ticket)
                if is_met(requirement, ticket) and ticket.decisions[-1].at > call.remembered_since:
                    found.append((ticket.decisions[-1].at, Approved(ticket.id, ticket.shown_arguments())))
    return [each for _, each in sorted(found, key=itemgetter(0))]


def _was_promised(ticket: Ticket, call: ProposedCall, name: str) -> bool:
    """Under this very policy, since another may give the name to another rule."""
    row = ticket.row
    is_alike = (row.tool, row.version, row.conversation) == (call.tool.name, call.tool.version, call.scope.id)
    return (
        is_alike
        and row.is_from(call.caller)
        and status_of(ticket) == "approved"
        and not _may_have_been_declined(ticket)
        and any(
            reasons.WILL_REMEMBER.matches(each)
            and (each.values["entry"], each.values["policy_version"])
            == (name, call.coverage.compiled.version)
            for each in row.why
        )
    )


def _may_have_been_declined(ticket: Ticket) -> bool:
    """A program that asked its own user may report their no as an error."""
    was_asked = any(each.reason == str(reasons.CONFIRMED_IN_AGENT()) for each in ticket.decisions)
    return was_asked and ticket.row.status != Status.OK
