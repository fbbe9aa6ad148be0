"""One conversation's calls, in order. An id belongs to its caller, so any of its calls names it."""

from starlette.responses import Response

from toolcrib.api.host import MOST_COUNTED, Counts
from toolcrib.base.errors import NotFoundError
from toolcrib.base.scope import Scope
from toolcrib.server.console.requests import Access, Page, PageRequest

_PAGE = 100


def show(request: PageRequest, id: str) -> Response:
    wanted = request.reach.call(id).conversation
    if wanted is None or wanted.owner is None:
        raise NotFoundError(id)
    before, scope = request.query.get("before", ""), Scope(wanted.owner, wanted.conversation)
    records = request.reach.records(wanted._replace(before=before), _PAGE + 1)
    totals = request.reach.totals(wanted)
    return request.render(
        "conversation.html",
        id=id,
        conversation=scope,
        records=records[:_PAGE][::-1],
        has_earlier=len(records) > _PAGE,
        is_newest=not before,
        totals=None if totals is None else Counts(totals),
        most_counted=MOST_COUNTED,
        balances=request.reach.balances_of(scope),
    )


pages = [Page("GET", "/activity/{id}/conversation", Access.ADMIN, show)]
