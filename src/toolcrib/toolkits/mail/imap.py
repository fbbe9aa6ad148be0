"""A mailbox on an IMAP server."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from typing import Any

from imapclient import SEEN, IMAPClient
from imapclient.exceptions import IMAPClientError, LoginError

from toolcrib.base.errors import NotReachedError, ToolError
from toolcrib.toolkits.mail import messages
from toolcrib.toolkits.mail.mailboxes import MESSAGE_BYTES, Entry, no_such_email
from toolcrib.toolkits.mail.servers import Server


class Imap:
    """An id is `UIDVALIDITY-UID`, so it never comes to mean another message while a reply awaits approval."""

    def __init__(self, server: Server, sent_folder: str | None) -> None:
        self._server = server
        self._sent_folder = sent_folder

    @contextmanager
    def _session(self) -> Iterator[IMAPClient]:
        server, client = self._server, None
        context = ssl.create_default_context() if server.implicit_tls or server.needs_starttls else None
        try:
            client = IMAPClient(
                server.host,
                server.port,
                ssl=server.implicit_tls,
                ssl_context=context,
                timeout=server.timeout_seconds,
            )
            if server.needs_starttls:
                client.starttls(context)
            client.login(server.username, server.password)
            if client.has_capability("ID"):  # NetEase's servers open no folder for a client without a name.
                client.id_({"name": "toolcrib"})
            yield client
        except LoginError as error:
            raise ToolError("The IMAP server refused the login. Check username and password.") from error
        except IMAPClientError as error:
            raise ToolError(f"The IMAP server failed: {error}") from error
        except OSError as error:
            raise NotReachedError(f"The IMAP server cannot be reached: {error}") from error
        finally:
            if client is not None:
                with suppress(OSError, IMAPClientError):
                    client.shutdown()

    def newest(self, query: str, unread_only: bool, offset: int, limit: int) -> list[Entry]:
        with self._session() as client:
            validity = _open_inbox(client)
            uids = sorted(_search(client, query, unread_only), reverse=True)[offset : offset + limit]
            found = client.fetch(uids, ["FLAGS", "BODY.PEEK[HEADER]"])
        return [
            Entry(f"{validity}-{uid}", SEEN not in found[uid][b"FLAGS"], _message(found[uid]))
            for uid in uids
            if uid in found
        ]

    def read(self, id: str) -> Message:
        if match := re.fullmatch(r"([0-9]+)-([1-9][0-9]{0,9})", id):
            uid = int(match[2])
            with self._session() as client:
                if _open_inbox(client) == int(match[1]):
                    found = client.fetch([uid], [f"BODY.PEEK[]<0.{MESSAGE_BYTES}>"])
                    if uid in found:
                        return _message(found[uid])
        raise no_such_email(id)

    def keep_sent(self, data: bytes) -> None:
        if self._sent_folder:
            with self._session() as client:
                client.append(self._sent_folder, data, flags=[SEEN])


def _open_inbox(client: IMAPClient) -> int:
    return int(client.select_folder("INBOX", readonly=True)[b"UIDVALIDITY"])


def _search(client: IMAPClient, query: str, unread_only: bool) -> Any:
    state = ["UNDELETED", "UNSEEN" if unread_only else "ALL"]
    if not query:
        return client.search(state)
    if not query.isascii():
        return client.search([*state, "OR", "FROM", query, "SUBJECT", query], "UTF-8")
    # Quoted here, since the client would send a word such as {5} or (x) bare, as IMAP syntax.
    quoted = '"' + query.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return client.search(" ".join([*state, "OR", "FROM", quoted, "SUBJECT", quoted]))


def _message(fetched: dict[bytes, Any]) -> Message:
    return messages.parse(next(data for key, data in fetched.items() if key.startswith(b"BODY[")) or b"")
