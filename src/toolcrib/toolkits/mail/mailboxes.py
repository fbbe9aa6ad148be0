"""What the tools ask of a mailbox, and the local one: a Maildir."""

import mailbox
from collections.abc import Iterator
from email.message import Message
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, Protocol

from toolcrib.base.errors import ToolcribError, ToolError
from toolcrib.toolkits.mail import messages

# The text of a message comes before its attachments, so the start of a huge one is enough.
MESSAGE_BYTES = 32 << 20


class Entry(NamedTuple):
    id: str
    unread: bool
    headers: Message


class Mailbox(Protocol):
    def newest(self, query: str, unread_only: bool, offset: int, limit: int) -> list[Entry]: ...

    def read(self, id: str) -> Message:
        """The whole message, which stays unread if it was."""

    def keep_sent(self, data: bytes) -> None: ...


def no_such_email(id: str) -> ToolError:
    return ToolError(f"There is no email with the id {id!r}. Take an id from list_emails.", status="invalid")


class Maildir:
    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().resolve()
        if self._path.is_file():
            raise ToolcribError(f"The email toolkit: maildir must be a folder, and {path} is a file.")

    def _files(self) -> dict[str, Path]:
        # The standard library's Maildir shows a message's flags only by parsing all of it.
        found = (path for folder in ("new", "cur") for path in self._path.glob(f"{folder}/[!.]*"))
        return {path.name.partition(mailbox.Maildir.colon)[0]: path for path in found if path.is_file()}

    def newest(self, query: str, unread_only: bool, offset: int, limit: int) -> list[Entry]:
        found = sorted(self._matching(query.casefold(), unread_only), key=lambda pair: pair[0], reverse=True)
        return [entry for _, entry in found[offset : offset + limit]]

    def _matching(self, query: str, unread_only: bool) -> Iterator[tuple[tuple[float, float], Entry]]:
        for id, path in self._files().items():
            flags = path.name.partition(f"{mailbox.Maildir.colon}2,")[2]
            if "T" in flags or (unread_only and "S" in flags):
                continue
            try:
                arrived = path.stat().st_mtime
                with path.open("rb") as file:
                    lines = list(takewhile(lambda line: line not in (b"\n", b"\r\n"), file))
                headers = messages.parse(b"".join(lines))
            except FileNotFoundError:  # A mail program has just moved it.
                continue
            if not query or any(query in messages.header(headers, n).casefold() for n in ("From", "Subject")):
                # A date in the future must not keep a message on top.
                sent = messages.sent_at(headers)
                moment = min(sent.timestamp(), arrived) if sent else arrived
                yield (moment, sent.timestamp() if sent else 0), Entry(id, "S" not in flags, headers)

    def read(self, id: str) -> Message:
        if (path := self._files().get(id)) is None:
            raise no_such_email(id)
        with path.open("rb") as file:
            return messages.parse(file.read(MESSAGE_BYTES))

    def keep_sent(self, data: bytes) -> None:
        for folder in ("tmp", "new", "cur"):
            (self._path / folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        mailbox.Maildir(self._path).add_folder("Sent").add(data.replace(b"\r\n", b"\n"))
