"""The `[server.notifications]` table, and sending for as long as the server lives."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from toolcrib.approvals.notifications.channels import Channel
from toolcrib.approvals.notifications.notifier import Target
from toolcrib.approvals.notifications.webhooks import Receiver
from toolcrib.base.calls import checked_id
from toolcrib.base.checks import is_url, make
from toolcrib.base.errors import ToolcribError
from toolcrib.base.messages import LANGUAGES
from toolcrib.base.validation import Must, OptionalText, Text, check_fields
from toolcrib.server.service import Service

_TABLE = "[server.notifications]"
_SECRET = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3}={0,2})?")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class NotificationSettings:
    to: Annotated[Sequence[Text], Must("a list of Apprise addresses")] = ()
    language: Annotated[str, Must("'en' or 'zh'", lambda name: name in LANGUAGES, quote=True)] = "en"
    webhook_url: OptionalText = None
    webhook_secret: OptionalText = None
    tenants: Annotated[Mapping[str, Mapping[str, Any]], Must("a table for each tenant")] = field(
        default_factory=dict
    )
    """The keys above, for those who hear only of one tenant's calls."""

    def __post_init__(self) -> None:
        check_fields(NotificationSettings, self)
        if (self.webhook_url or self.webhook_secret) and not is_url(self.webhook_url):
            raise ToolcribError("webhook_url must be like 'https://approvals.example.com/hook'.")
        if self.webhook_url and not _SECRET.fullmatch(self.webhook_secret or ""):
            raise ToolcribError(
                "webhook_secret must be 24 or more random bytes in Base64, with or without 'whsec_' before "
                "them. `openssl rand -base64 32` makes one."
            )


def read_targets(notifications: Mapping[str, Any]) -> list[tuple[Target, str | None]]:
    """Each with the one tenant that it hears of, if any."""
    settings = make(NotificationSettings, _TABLE, notifications)
    targets: list[tuple[Target, str | None]] = [(each, None) for each in _targets(settings, _TABLE)]
    for tenant, given in settings.tenants.items():
        table = f"[server.notifications.tenants.{checked_id('A tenant', tenant, 200)}]"
        own = make(NotificationSettings, table, {"language": settings.language, **given})
        if own.tenants:
            raise ToolcribError(f"{table}: a tenant has no tenants of its own.")
        targets += [(each, tenant) for each in _targets(own, table)]
    return targets


def notify_from(service: Service) -> None:
    targets = read_targets(service.settings.notifications or {})
    if not (url := service.console_url):
        raise ToolcribError("Notifications carry a link, so they need public_url.")

    @asynccontextmanager
    async def sending() -> AsyncIterator[None]:
        notifier = service.host.start_notifier(targets, url)
        try:
            yield
        finally:
            await asyncio.to_thread(notifier.stop, min(service.settings.drain_seconds, 3))

    service.lifespans.append(sending)


def _targets(settings: NotificationSettings, table: str) -> list[Target]:
    targets: list[Target] = []
    for number, address in enumerate(settings.to, 1):
        try:
            targets.append(Channel(address, settings.language))
        except ValueError as error:  # An address holds a credential, so it goes by its number.
            raise ToolcribError(f"{table}: address {number} of to: {error}") from error
    if settings.webhook_url and settings.webhook_secret:
        targets.append(Receiver(settings.webhook_url, settings.webhook_secret))
    return targets
