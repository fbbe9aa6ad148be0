"""A call as the policy sees it."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from toolcrib.base.calls import Principal
from toolcrib.base.decimals import by_value
from toolcrib.base.scope import Scope
from toolcrib.policy.conditions import Arguments, value_at
from toolcrib.policy.coverage import Coverage
from toolcrib.tools.arguments.secrets import masked_by_name
from toolcrib.tools.definitions.tool import ToolVersion

Scrub = Callable[[str], str]


class ProposedCall(NamedTuple):
    id: str
    tool: ToolVersion
    coverage: Coverage
    scope: Scope
    arguments: Arguments
    """What the handler will get, as read-only JSON data."""
    args: Arguments
    """The same, except that a `Decimal` is still one."""
    caller: Principal
    moment: datetime
    masked: Callable[[], Arguments]
    """Gives `arguments` without their secrets."""
    scrub: Scrub | None
    """Takes those, and the caller's, out of a text. None if there are none."""
    masked_caller: Principal | None
    """None if conditions can read no secret of theirs."""

    @property
    def now(self) -> float:
        return self.moment.timestamp()

    @property
    def remembered_since(self) -> float:
        """How far back a call with no conversation looks."""
        return self.now - self.coverage.policy.memory_seconds

    def values(self, names: Iterable[str]) -> dict[str, Any] | None:
        """These arguments, in a form that is equal for equal values. None if one is missing."""
        try:
            return {name: canonical(value_at(self.args, name)) for name in names}
        except (LookupError, TypeError):
            return None

    def described(self, names: Iterable[str]) -> str:
        """These arguments for the model to read: "order_id A7"."""

        def shown(name: str) -> str:
            masked = self.masked()
            value = masked.get(name.partition(".")[0])
            value = value if name not in masked and isinstance(value, str) else value_at(masked, name)
            return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:200]

        return ", ".join(f"{name} {shown(name)}" for name in names)


def without_credentials(caller: Principal, scrub: Scrub | None) -> tuple[Principal | None, Scrub | None]:
    """Nothing marks the secrets among attributes, so they go by their names. `scrub` gets to know them."""
    attributes, own = masked_by_name(caller.attributes)
    if own is None:
        return None, scrub
    return replace(caller, attributes=attributes), lambda text: own(scrub(text) if scrub else text)


def canonical(value: Any) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, Mapping):
        return {key: canonical(each) for key, each in value.items()}
    if isinstance(value, list):
        return ["list", *map(canonical, value)]
    if type(value) in (int, float, Decimal):
        return ["number", by_value(value)]
    return value
