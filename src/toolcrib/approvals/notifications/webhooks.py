"""Telling an outside approval system, signed as Standard Webhooks asks."""

import json

import httpx2
from standardwebhooks import Webhook

from toolcrib.approvals.approval import Approval
from toolcrib.base import clock
from toolcrib.base.errors import NotReachedError
from toolcrib.base.shapes import to_data

_TIMEOUT_SECONDS = 15


class Receiver:
    name = "the webhook"

    def __init__(self, url: str, secret: str) -> None:
        self.address = url
        self._signer = Webhook(secret)

    def announce(self, approval: Approval, link: str, message_id: str) -> None:
        event = {
            "type": "approval.requested",
            "timestamp": approval.created_at.isoformat(),
            "data": to_data(approval) | {"url": link},
        }
        body, now = json.dumps(event).encode(), clock.moment()
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body),
        }
        try:
            # Streamed, so that the answer's body is never waited for. A redirect is not followed.
            with httpx2.stream(
                "POST", self.address, content=body, headers=headers, timeout=_TIMEOUT_SECONDS
            ) as response:
                if not response.is_success:
                    raise NotReachedError(f"it answered {response.status_code}")
        except httpx2.HTTPError as error:
            raise NotReachedError(f"{type(error).__name__}: {error}") from error
