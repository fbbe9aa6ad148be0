"""The error for a proof or an enrolment that is refused."""

from toolcrib.base.errors import ApprovalError


class FactorError(ApprovalError):
    """Its `reason` is one of those under "Second factors" in `reasons.py`."""
