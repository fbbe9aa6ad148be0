"""`registry.approvals`: the public view of the approvals."""

from collections.abc import Mapping
from typing import Any, Protocol

from toolcrib.approvals.approval import Approval
from toolcrib.base.calls import Principal
from toolcrib.base.drivers import async_twin


class ApprovalBackend(Protocol):
    """Where the approvals are: in this process's store, or on a server."""

    def pending(self, by: Principal | None, limit: int) -> list[Approval]: ...
    def get(self, id: str) -> Approval: ...
    def decide(self, id: str, by: Principal | None, *, approved: bool, **details: Any) -> Approval:
        """`details` are the `reason`, and for an approval `arguments` and `revision`."""


class Approvals:
    """`registry.approvals`: list and decide the calls that wait for people, from any process.

    `by` is the `Principal` who looks or decides. After `connect` that is the API key, so `by` is left out.
    Each method has an async form, such as `aapprove`.
    """

    def __init__(self, backend: ApprovalBackend) -> None:
        self._backend = backend

    def pending(self, *, by: Principal | None = None, limit: int = 1000) -> list[Approval]:
        """The calls that wait for a decision, soonest to expire first; with `by`, those they may decide."""
        return self._backend.pending(by, limit)

    def get(self, id: str) -> Approval:
        """One approval, decided or not. Raises `NotFoundError` if no call with this id needed one."""
        return self._backend.get(id)

    def approve(
        self,
        id: str,
        *,
        by: Principal | None = None,
        reason: str = "",
        arguments: Mapping[str, Any] | None = None,
        revision: int | None = None,
    ) -> Approval:
        """Approve a call. Once enough people have, `resume` or `wait` runs it.

        `arguments` changes some that are `editable`. Once a call is edited, name the `revision` that you saw.
        Raises `ApprovalError` if `by` may not approve, the call is no longer pending, or the edit is refused.
        """
        return self._backend.decide(
            id, by, approved=True, reason=reason, arguments=arguments, revision=revision
        )

    def reject(self, id: str, *, by: Principal | None = None, reason: str = "") -> Approval:
        """End a call as `denied`. The model reads `reason`.

        Raises `ApprovalError` if `by` may not decide, or the call is no longer pending.
        """
        return self._backend.decide(id, by, approved=False, reason=reason)

    apending = async_twin(pending)
    aget = async_twin(get)
    aapprove = async_twin(approve)
    areject = async_twin(reject)
