"""Sending through Apprise: email, SMS gateways and chat services."""

from apprise import Apprise, NotifyFormat

from toolcrib.approvals.approval import Approval
from toolcrib.approvals.notifications.wording import Message, request_message
from toolcrib.base.errors import NotReachedError


class Channel:
    def __init__(self, address: str, language: str = "en") -> None:
        """Raises `ValueError` for an address that Apprise cannot use, without repeating it."""
        service = Apprise.instantiate(address)
        if service is None:
            raise ValueError("Apprise cannot use this address. Write it like 'mailtos://user:password@host'.")
        self._service, self._language = service, language
        self.address = address
        self.name = str(service.service_name)

    def announce(self, approval: Approval, link: str, message_id: str) -> None:
        self.send(request_message(self._language, approval, link))

    def send(self, message: Message) -> None:
        """Raises `NotReachedError` unless the service took it."""
        if not Apprise(self._service).notify(message.body, message.title, body_format=NotifyFormat.TEXT):
            raise NotReachedError("the service did not take the message; the log 'apprise' says why")
