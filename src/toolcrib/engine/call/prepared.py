"""A call's valid arguments."""

from typing import Any

from toolcrib.base.calls import Principal, identity
from toolcrib.base.decimals import Path
from toolcrib.base.messages import Reason
from toolcrib.base.serialization import load_json
from toolcrib.engine.call.plan import Plan
from toolcrib.engine.call.resolving import decimals_in, is_as_sent, resolve
from toolcrib.store.db.database import digest

Json = dict[str, Any]


class Prepared:
    """What follows from them is worked out when it is first asked for."""

    __slots__ = ("_is_as_sent", "_resolved", "_sent", "plan", "repairs", "revision", "text", "values")

    def __init__(
        self,
        plan: Plan,
        values: Json,
        text: str,
        repairs: tuple[Reason, ...],
        revision: int = 0,
        resolved: Json | None = None,
        is_as_sent: bool | None = None,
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
        self._is_as_sent = is_as_sent

    @property
    def sent(self) -> Json:
        if self._sent is None:
            self._sent = load_json(self.text)
        return self._sent

    @property
    def resolved(self) -> Json:
        """What defaults and validators changed. Ask before the handler runs."""
        if self._resolved is None:
            self._resolved = {} if self.is_as_sent else self._resolve(reveal=True)
        return self._resolved

    @property
    def is_as_sent(self) -> bool:
        if self._is_as_sent is None:
            handler, defaulted = self.plan.handler, self.plan.defaulted
            has_all = defaulted is not None and self.sent.keys() >= defaulted
            self._is_as_sent = bool(handler and has_all and is_as_sent(handler, self.sent, self.values))
        return self._is_as_sent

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
        return [] if not handler or self.is_as_sent else decimals_in(handler, self.values)

    def fingerprint(self, caller: Principal) -> str:
        """What an approval is bound to."""
        tool = self.plan.tool
        return digest(identity(caller), tool.name, tool.version, self.sent, *self.manner)

    @property
    def manner(self) -> tuple[str, ...]:
        """For digests, so that a call which its caller runs is never taken for one that a handler runs."""
        return ("elsewhere",) if self.plan.runs_elsewhere else ()

    def scrub(self, text: str) -> str:
        return self.plan.secrets.scrub(text, self.sent) if self.plan.secrets and text else text

    def _resolve(self, *, reveal: bool) -> Json:
        definition, handler, _ = self.plan.spec
        assert handler is not None
        return resolve(handler, definition.parameters, self.sent, self.values, reveal=reveal)
