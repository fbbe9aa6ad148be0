"""One conversation's calls, in order. An id belongs to its caller, so any of its calls names it."""

from starlette.responses import Response

from toolcrib.base.errors import NotFoundError
from toolcrib.base.scope import Scope
from toolcrib.policy import balances
from toolcrib.server.console.requests import Access, Page, PageRequest
from toolcrib.server.console.scope import MOST_COUNTED
from toolcrib.store.log.counts import Counts

_PAGE = 100


def show(request: PageRequest, id: str) -> Response:
    row, runtime = request.scope.call(id)[0], request.console.runtime
    if (wanted := request.scope.conversation(row)) is None:
        raise NotFoundError(id)
    before, scope = request.query.get("before", ""), Scope(row.conversation_owner(), row.conversation)
    records = request.scope.records(wanted._replace(before=before), _PAGE + 1)
    totals = request.scope.totals(wanted)
    quotas = balances.of_conversation(runtime.store.database, runtime.policy, scope)
    return request.render(
        "conversation.html",
        id=id,
        conversation=scope,
        records=records[:_PAGE][::-1],
        has_earlier=len(records) > _PAGE,
        is_newest=not before,
        totals=None if totals is None else Counts(totals),
        most_counted=MOST_COUNTED,
        balances=request.scope.own_balances(quotas),
    )


pages = [Page("GET", "/activity/{id}/conversation", Access.ADMIN, show)]
