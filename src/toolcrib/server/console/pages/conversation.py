"""One conversation's calls, in order. An id belongs to its caller, so any of its calls names it."""

from starlette.responses import Response

from toolcrib.api.host import MOST_COUNTED, Counts
from toolcrib.base.errors import NotFoundError
from toolcrib.base.scope import Scope
from toolcrib.server.console.requests import Access, Page, PageRequest

_PAGE = 100


def show(request: PageRequest, id: str) -> Response:
    """The calls round that one; or those `before` or `after` another."""
    wanted = request.reach.call(id).conversation
    if wanted is None or wanted.owner is None:
        raise NotFoundError(id)
    scope, find = Scope(wanted.owner, wanted.conversation), request.reach.records
    before, after, records = request.query.get("before"), request.query.get("after"), []
    if not after:
        records += find(wanted._replace(before=before or f"{id}0"), _PAGE if before else _PAGE // 2)[::-1]
    if not before:
        records += find(wanted._replace(after=after or id), _PAGE - len(records), from_start=True)[::-1]
    totals = request.reach.totals(wanted)
    return request.render(
        "conversation.html",
        id=id,
        conversation=scope,
        records=records,
        has_earlier=records and find(wanted._replace(before=records[0].id), 1),
        has_later=records and find(wanted._replace(after=records[-1].id), 1),
        totals=None if totals is None else Counts(totals),
        most_counted=MOST_COUNTED,
        balances=request.reach.balances_of(scope),
    )


pages = [Page("GET", "/activity/{id}/conversation", Access.ADMIN, show)]
