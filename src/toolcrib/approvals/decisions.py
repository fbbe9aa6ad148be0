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
    """After `connect`, the API key is the one who looks and decides, so `by` is left out."""

    def __init__(self, backend: ApprovalBackend) -> None:
        self._backend = backend

    def pending(self, *, by: Principal | None = None, limit: int = 1000) -> list[Approval]:
        """The calls that wait for a decision, soonest to expire first; with `by`, those they may decide."""
        return self._backend.pending(by, limit)

    def get(self, id: str) -> Approval:
        """One approval, decided or not. Raises if the call never needed one."""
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
        """Approve a call; `resume` or `wait` then runs it. Raises `ApprovalError` if `by` may not.

        `arguments` changes some that are `editable`. Once a call is edited, name the `revision` that you saw.
        """
        return self._backend.decide(
            id, by, approved=True, reason=reason, arguments=arguments, revision=revision
        )

    def reject(self, id: str, *, by: Principal | None = None, reason: str = "") -> Approval:
        """End a call as `denied`; the model reads the reason. Raises `ApprovalError` if `by` may not."""
        return self._backend.decide(id, by, approved=False, reason=reason)

    apending = async_twin(pending)
    aget = async_twin(get)
    aapprove = async_twin(approve)
    areject = async_twin(reject)
