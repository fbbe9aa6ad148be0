"""The `[console]` table, which is also `create_app(console={...})`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from toolcrib.base.validation import Flag, Must, Text, check_fields


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsoleSettings:
    enabled: Flag = True
    session_hours: Annotated[float, Must("above 0, up to 2160", gt=0, le=2160, quote=True)] = 12
    sso: Annotated[Mapping[str, Any], Must("a table")] | None = field(default=None, repr=False)
    """See `SignOnSettings`."""

    def __post_init__(self) -> None:
        check_fields(ConsoleSettings, self)


@dataclass(frozen=True, slots=True, kw_only=True)
class SignOnSettings:
    """`[console.sso]`. The issuer and the claims are those of `[server.jwt]`, unless they are given."""

    issuer: Text
    client_id: Text
    client_secret: Text | None = field(default=None, repr=False)
    scopes: Annotated[Sequence[Text], Must("a list of scopes", quote=True)] = ("profile", "email")
    subject_claim: Text = "sub"
    roles_claim: Text = "roles"
    tenant_claim: Text | None = None

    def __post_init__(self) -> None:
        check_fields(SignOnSettings, self)
