"""The `[server.notifications]` table, and sending for as long as the server lives."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from toolcrib.approvals.notifications.channels import Channel
from toolcrib.approvals.notifications.notifier import Notifier, Target
from toolcrib.approvals.notifications.webhooks import Receiver
from toolcrib.approvals.notifications.wording import LANGUAGES
from toolcrib.checks import is_url, make
from toolcrib.errors import ToolcribError
from toolcrib.server.service import Service
from toolcrib.validation import Must, OptionalText, Text, check_fields

_TABLE = "[server.notifications]"
_SECRET = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3}={0,2})?")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class NotificationSettings:
    to: Annotated[Sequence[Text], Must("a list of Apprise addresses")] = ()
    language: Annotated[str, Must("'en' or 'zh'", lambda name: name in LANGUAGES, quote=True)] = "en"
    webhook_url: OptionalText = None
    webhook_secret: OptionalText = None

    def __post_init__(self) -> None:
        check_fields(NotificationSettings, self)
        if (self.webhook_url or self.webhook_secret) and not is_url(self.webhook_url):
            raise ToolcribError("webhook_url must be like 'https://approvals.example.com/hook'.")
        if self.webhook_url and not _SECRET.fullmatch(self.webhook_secret or ""):
            raise ToolcribError(
                "webhook_secret must be 24 or more random bytes in Base64, with or without 'whsec_' before "
                "them. `openssl rand -base64 32` makes one."
            )


def notify_from(service: Service) -> None:
    targets = _targets(make(NotificationSettings, _TABLE, service.settings.notifications or {}))
    if not (url := service.console_url):
        raise ToolcribError("Notifications carry a link, so they need public_url.")

    @asynccontextmanager
    async def sending() -> AsyncIterator[None]:
        notifier = Notifier(service.runtime.store.database, service.runtime.calls.approvals, targets, url)
        try:
            yield
        finally:
            await asyncio.to_thread(notifier.stop, min(service.settings.drain_seconds, 3))

    service.lifespans.append(sending)


def _targets(settings: NotificationSettings) -> list[Target]:
    targets: list[Target] = []
    for number, address in enumerate(settings.to, 1):
        try:
            targets.append(Channel(address, settings.language))
        except ValueError as error:  # An address holds a credential, so it goes by its number.
            raise ToolcribError(f"{_TABLE}: address {number} of to: {error}") from error
    if settings.webhook_url and settings.webhook_secret:
        targets.append(Receiver(settings.webhook_url, settings.webhook_secret))
    return targets
