"""The error for a proof or an enrolment that is refused."""

from toolcrib.errors import ApprovalError


class FactorError(ApprovalError):
    """Its `reason` is one of those under "Second factors" in `reasons.py`."""
