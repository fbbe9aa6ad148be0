"""The `[server.notifications]` table, and sending for as long as the server lives."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from toolcrib.approvals.notifications.channels import Channel
from toolcrib.approvals.notifications.notifier import Notifier, Target
from toolcrib.approvals.notifications.webhooks import Receiver
from toolcrib.approvals.notifications.wording import LANGUAGES
from toolcrib.checks import expect, is_url, make
from toolcrib.errors import ToolcribError
from toolcrib.server.service import Service
from toolcrib.server.settings import are_texts

_SECRET = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3}={0,2})?")


def notify_from(service: Service) -> None:
    targets = make(_targets, "[server.notifications]", service.settings.notifications or {})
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


def _targets(
    *, to: Sequence[str] = (), language: str = "en", webhook_url: str = "", webhook_secret: str = ""
) -> list[Target]:
    # Addresses and secrets are never repeated in an error.
    expect(language in LANGUAGES, "language", "'en' or 'zh'", language)
    if not are_texts(to):
        raise ToolcribError("to must be a list of Apprise addresses.")
    targets: list[Target] = []
    for number, address in enumerate(to, 1):
        try:
            targets.append(Channel(address, language))
        except ValueError as error:
            raise ToolcribError(f"address {number} of to: {error}") from error
    if webhook_url or webhook_secret:
        if not is_url(webhook_url):
            raise ToolcribError("webhook_url must be like 'https://approvals.example.com/hook'.")
        if not _SECRET.fullmatch(webhook_secret):
            raise ToolcribError(
                "webhook_secret must be 24 or more random bytes in Base64, with or without 'whsec_' before "
                "them. `openssl rand -base64 32` makes one."
            )
        targets.append(Receiver(webhook_url, webhook_secret))
    return targets
