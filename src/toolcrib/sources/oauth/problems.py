"""The SDK's failures, with the setting of ours that mends each."""

import re

from mcp.client.oauth import OAuthError

from toolcrib.base import reasons
from toolcrib.base.messages import Reason

_REMEDIES = {
    "pkce_not_advertised": reasons.SET_ASSUME_PKCE,
    "issuer_mismatch": reasons.SET_ISSUER,
    "resource_mismatch": reasons.SET_RESOURCE,
}
# RFC 8707 has the code `invalid_target` for this. Entra may only say it.
_ABOUT_RESOURCE = re.compile(r"\bresource'? (request )?parameter", re.I)


def problem_of(source: str, error: OAuthError) -> Reason | str:
    """Fit for anyone to read, so without the issuer's description."""
    problem = str(error)
    if "ServerSettings" in problem:  # The SDK's own advice, which nobody can follow from a config.
        problem = problem.partition(". ")[0]
    if error.reason == "insecure_server_url":
        problem += ", which is not HTTPS"
    if error.error_code == "invalid_target" or _ABOUT_RESOURCE.search(error.description or ""):
        return reasons.SET_RESOURCE(source=source, problem=problem)
    remedy = _REMEDIES.get(error.reason)
    return remedy(source=source, problem=problem) if remedy else problem
