"""A call's valid arguments."""

import json
from typing import Any

from toolcrib.base.calls import Principal, identity
from toolcrib.base.decimals import Path
from toolcrib.base.messages import Reason
from toolcrib.engine.call.plan import Plan
from toolcrib.engine.call.resolving import decimals_in, resolve
from toolcrib.store.db.database import digest

Json = dict[str, Any]


class Prepared:
    """What follows from them is worked out when it is first asked for."""

    __slots__ = ("_resolved", "_sent", "plan", "repairs", "revision", "text", "values")

    def __init__(
        self,
        plan: Plan,
        values: Json,
        text: str,
        repairs: tuple[Reason, ...],
        revision: int = 0,
        resolved: Json | None = None,
    ) -> None:
        self.plan = plan
        self.values = values
        """The handler's own, which it may change."""
        self.text = text
        """As they were sent, in JSON, secrets included."""
        self.repairs = repairs
        self.revision = revision
        """Which form of a stored call they were made from."""
        self._resolved = resolved
        self._sent: Json | None = None

    @property
    def sent(self) -> Json:
        if self._sent is None:
            self._sent = json.loads(self.text)
        return self._sent

    @property
    def resolved(self) -> Json:
        """What defaults and validators changed. Ask before the handler runs."""
        if self._resolved is None:
            self._resolved = self._resolve(reveal=True)
        return self._resolved

    def effective(self) -> Json:
        """The arguments as the handler gets them."""
        return self.sent | self.resolved

    def masked(self) -> Json:
        """`effective`, without their secrets."""
        return self.masked_sent() | self.masked_changes()

    def masked_sent(self) -> Json:
        return self.plan.secrets.mask(self.sent) if self.plan.secrets else self.sent

    def masked_changes(self) -> Json:
        changes = self._resolve(reveal=False) if self.resolved else {}
        return self.plan.secrets.mask(changes) if self.plan.secrets else changes

    def decimal_paths(self) -> list[Path]:
        """Where the handler gets a `Decimal`."""
        handler = self.plan.handler
        return decimals_in(handler, self.values) if handler and (handler.build or handler.defaults) else []

    def fingerprint(self, caller: Principal) -> str:
        """What an approval is bound to."""
        return digest(identity(caller), self.plan.tool.name, self.plan.tool.version, self.sent)

    def scrub(self, text: str) -> str:
        return self.plan.secrets.scrub(text, self.sent) if self.plan.secrets and text else text

    def _resolve(self, *, reveal: bool) -> Json:
        definition, handler, _ = self.plan.spec
        assert handler is not None
        return resolve(handler, definition.parameters, self.sent, self.values, reveal=reveal)
