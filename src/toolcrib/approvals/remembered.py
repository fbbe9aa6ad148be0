"""The earlier approvals that a rule with `remember` may rest on. They are read from their own tickets."""

from toolcrib.approvals.approval import status_of
from toolcrib.approvals.requirements import is_met
from toolcrib.approvals.service import drop_lapsed
from toolcrib.base import reasons
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Rule
from toolcrib.policy.remembering import Approved
from toolcrib.policy.rules import requirement_for
from toolcrib.store.calls import ticket_rows
from toolcrib.store.calls.ticket import Ticket
from toolcrib.store.db.database import Database, among
from toolcrib.store.log.searching import Search

_MOST = 200
"""Of a conversation's latest requests for one tool."""


def approved_before(database: Database, call: Candidate, rule: Compiled[Rule]) -> list[Approved]:
    """Of the same caller and version, by people who were told of it, and who could approve it today."""
    requirement = requirement_for(call.coverage, call.tool.risk, [rule.entry])
    tests = (
        ("tool = ? AND version = ? AND principal = ?", call.tool.name, call.tool.version, call.caller.id),
        ("id <> ? AND policy <> '' AND context LIKE ?", call.id, f"%{reasons.WILL_REMEMBER.code}%"),
    )
    ids = [row.id for row in Search.within(call.scope, 0, *tests).newest(database, _MOST)]
    if not (ids and requirement):
        return []
    found = []
    with database.session() as session:
        for stored in ticket_rows.select(session, f"t.id {among(ids)} ORDER BY t.id", *ids):
            ticket = stored.call(database)
            is_sound = not database.shared or stored.is_signed_by(database.signer)
            if is_sound and ticket.row.is_from(call.caller) and _was_promised(ticket, call, rule.name):
                drop_lapsed(session, ticket)
                if is_met(requirement, ticket) and ticket.decisions[-1].at > call.remembered_since:
                    found.append(Approved(ticket.id, ticket.shown_arguments()))
    return found


def _was_promised(ticket: Ticket, call: Candidate, name: str) -> bool:
    """Under this very policy, since another may give the name to another rule."""
    return status_of(ticket) == "approved" and any(
        reasons.WILL_REMEMBER.matches(each)
        and (each.values["entry"], each.values["policy_version"]) == (name, call.coverage.compiled.version)
        for each in ticket.row.why
    )
