import json
import threading
from contextlib import ExitStack
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

from tests.loopback import LoopbackServer, QuietHandler
from tests.support import free_port


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        self.append(
            SimpleNamespace(subject=message["subject"], text=message.get_body(["plain"]).get_content())
        )
        return "250 OK"


@pytest.fixture
def mailbox():
    """What an SMTP server on loopback has received, and its Apprise `.address`."""
    mailbox, port = Mailbox(), free_port()
    mailbox.address = f"mailto://127.0.0.1:{port}?from=crib@example.com&to=ann@example.com"
    controller = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost")
    controller.start()
    yield mailbox
    controller.stop()


class Receiver(LoopbackServer):
    def __init__(self):
        super().__init__(Handler)
        self.url += "/hook"
        self.address = self.url.replace("http", "json")
        self.posts, self.status = [], 200
        self.answering = threading.Event()
        self.answering.set()


class Handler(QuietHandler):
    def do_POST(self):
        body, status = self.read_body(), self.server.status
        post = SimpleNamespace(body=body, json=json.loads(body), headers=dict(self.headers), status=status)
        self.server.posts.append(post)
        self.server.answering.wait()
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.end_headers()


@pytest.fixture
def receivers():
    """Makes HTTP servers on loopback: a webhook's receiver by `.url`, or a gateway by Apprise `.address`."""
    with ExitStack() as stack:

        def start():
            receiver = stack.enter_context(Receiver())
            stack.callback(receiver.answering.set)
            return receiver

        yield start


@pytest.fixture
def receiver(receivers):
    return receivers()
