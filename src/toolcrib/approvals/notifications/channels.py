"""Sending through Apprise: email, SMS gateways and chat services."""

from apprise import Apprise, NotifyFormat

from toolcrib.approvals.notifications.wording import Message
from toolcrib.errors import NotReachedError


class Channel:
    def __init__(self, address: str) -> None:
        """Raises `ValueError` for an address that Apprise cannot use. No error repeats the address."""
        service = Apprise.instantiate(address)
        if service is None:
            raise ValueError("Apprise cannot use this address. Write it like 'mailtos://user:password@host'.")
        self._service = service
        self.address = address
        self.name = str(service.service_name)

    def send(self, message: Message) -> None:
        """Raises `NotReachedError` unless the service took it."""
        if not Apprise(self._service).notify(message.body, message.title, body_format=NotifyFormat.TEXT):
            raise NotReachedError(f"{self.name} did not take the message; the log 'apprise' says why")
