"""The tools of the `email` toolkit."""

from collections.abc import Callable
from email.message import Message
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from toolcrib.base.errors import ToolcribError, ToolError, log, needs_extra
from toolcrib.base.validation import AnyText
from toolcrib.toolkits.factory import GRACE_SECONDS, Location, Seconds, Toolkit, factory
from toolcrib.toolkits.mail import messages
from toolcrib.toolkits.mail.contacts import find, read_contacts
from toolcrib.toolkits.mail.mailboxes import Mailbox, Maildir
from toolcrib.toolkits.mail.servers import Server
from toolcrib.toolkits.mail.smtp import deliver
from toolcrib.toolkits.results import fitting, page
from toolcrib.tools.definitions.marking import tool


def _one_address(text: str) -> str:
    messages.read_address(text)
    return text


Line = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f\x7f]*$")]
Recipient = Annotated[str, Field(max_length=320), AfterValidator(_one_address)]


@factory
def email(
    *,
    address: AnyText | None = None,
    maildir: Location | None = None,
    imap: AnyText | None = None,
    smtp: AnyText | None = None,
    username: AnyText | None = None,
    password: AnyText | None = None,
    sent_folder: AnyText | None = None,
    contacts: Location | None = None,
    timeout_seconds: Seconds = 30,
) -> Toolkit:
    """`list_emails`, `read_email`, `send_email` and `search_contacts`. Sending needs approval.

    Args:
        address: Whom mail is from, bare or as `Name <address>`. Needed with a server.
        maildir: The local mailbox, used unless `imap` is given. By default, `mail` in the working folder.
        imap: `imaps://host`, or `imap://host` for STARTTLS.
        smtp: `smtps://host`, or `smtp://host` for STARTTLS. Without it nothing leaves the machine: a Maildir
            keeps what is sent in its Sent folder, and an IMAP mailbox has no `send_email`.
        username: The login for both servers. By default, `address`.
        password: The password for both servers.
        sent_folder: The IMAP folder for copies of sent mail, if the provider does not keep them itself.
        contacts: A vCard or CSV file.
        timeout_seconds: How long to wait for a server's answer.

    Raises:
        ToolcribError: The options do not go together, or `contacts` cannot be read. No server is contacted
            until a call.
    """
    if (imap or smtp) and not address:
        raise ToolcribError("The email toolkit needs address, the account's own, to use a server.")
    try:
        sender = messages.read_address(address or "me@localhost")
    except ValueError as error:
        raise ToolcribError(f"The email toolkit, option address: {error}.") from None
    login = (username or sender.addr_spec, password, timeout_seconds)
    outgoing = Server.at("smtp", smtp, *login) if smtp else None
    box = _mailbox(maildir, Server.at("imap", imap, *login) if imap else None, sent_folder)
    backstop = 2 * timeout_seconds + GRACE_SECONDS

    @tool(
        labels="untrusted",
        read_only=True,
        idempotent=True,
        timeout_seconds=backstop,
        examples=[{"limit": 1}, {"query": "invoice"}],
    )
    def list_emails(
        query: Line = "",
        unread_only: bool = False,
        limit: Annotated[int, Field(ge=1, le=50)] = 10,
        offset: Annotated[int, Field(ge=0)] = 0,
    ) -> dict[str, Any]:
        """List the inbox (收件箱邮件), latest first: ids, senders, subjects and dates, but not the text.

        Args:
            query: Text that the sender or subject must contain. Leave it out to list all.
            unread_only: Whether to leave out emails that have been read.
            limit: The most emails to return.
            offset: How many of the latest to skip.
        """
        found = box.newest(query.strip(), unread_only, offset, limit + 1)
        emails, more = fitting(
            ({"id": e.id, **_summary(e.headers), "unread": e.unread} for e in found), limit
        )
        return {"emails": emails, "next_offset": offset + len(emails)} if more else {"emails": emails}

    @tool(
        labels="untrusted",
        read_only=True,
        idempotent=True,
        timeout_seconds=backstop,
        examples=[{"email_id": "1700000000-42"}],
    )
    def read_email(email_id: Line, offset: Annotated[int, Field(ge=0)] = 0) -> dict[str, Any]:
        """Read one email's text and recipients (阅读邮件). It does not open attachments or mark it read.

        Args:
            email_id: The id that list_emails gave.
            offset: Where to read on, as given at the end of a long text.
        """
        message = box.read(email_id)
        details = {
            "reply_to": messages.addresses(message, "Reply-To"),
            "to": messages.addresses(message, "To"),
            "cc": messages.addresses(message, "Cc"),
            "attachments": messages.attachments(message),
        }
        present = {key: value for key, value in details.items() if value}
        text = page(messages.body(message), offset, 8000)  # Leaves room for the headers and JSON's escapes.
        return {"id": email_id, **_summary(message), **present, "body": text}

    @tool(
        risk="medium",
        labels="outbound",
        timeout_seconds=backstop,
        examples=[{"to": ["ann@example.com"], "subject": "Lunch", "body": "Is noon on Friday good for you?"}],
    )
    def send_email(
        to: Annotated[list[Recipient], Field(min_length=1, max_length=50)],
        body: Annotated[str, Field(min_length=1, max_length=200_000)],
        subject: Line = "",
        cc: Annotated[list[Recipient], Field(max_length=50)] = [],  # noqa: B006
        reply_to_id: Line = "",
    ) -> str:
        """Send a plain-text email or reply (发送、回复邮件). It cannot be recalled, and cannot attach files.

        Args:
            to: The recipients' addresses, one an item. Look a name up with search_contacts; never guess.
            body: The text of the email.
            subject: The subject line. Leave it out of a reply, which takes the original's.
            cc: Addresses that get a copy.
            reply_to_id: For a reply, the id of the email being answered.
        """
        original = box.read(reply_to_id) if reply_to_id else None
        main, copied = ([messages.read_address(text) for text in group] for group in (to, cc))
        data = messages.compose(sender, main, copied, subject, body, original).as_bytes()
        recipients = list(dict.fromkeys(person.addr_spec for person in main + copied))
        named = ", ".join(recipients)
        if outgoing is None:
            box.keep_sent(data)
            return f"Saved the email to {named} in the local Sent folder. No server is set up to deliver it."
        deliver(outgoing, sender.addr_spec, recipients, data)
        try:
            box.keep_sent(data)
        except (OSError, ToolcribError):  # To fail now would invite sending it twice.
            log.exception("The email toolkit could not keep a copy of a sent message")
            return f"Sent to {named}, but no copy could be kept in the Sent folder."
        return f"Sent to {named}."

    sending = [send_email] if outgoing or not imap else []
    return [list_emails, read_email, *sending, _contact_search(contacts)]


def _mailbox(maildir: str | Path | None, server: Server | None, sent_folder: str | None) -> Mailbox:
    if server is None:
        return Maildir(Path(maildir or "mail"))
    if maildir:
        raise ToolcribError("The email toolkit reads one mailbox: give maildir or imap, not both.")
    if server.password is None:
        raise ToolcribError("The email toolkit needs password to use imap.")
    with needs_extra("toolkits"):
        from toolcrib.toolkits.mail.imap import Imap
    return Imap(server, sent_folder)


def _summary(message: Message) -> dict[str, str | None]:
    sent = messages.sent_at(message)
    return {
        "from": ", ".join(messages.addresses(message, "From")),
        "subject": messages.header(message, "Subject"),
        "date": sent.isoformat() if sent else None,
    }


def _contact_search(contacts: str | Path | None) -> Callable[..., Any]:
    path = Path(contacts).expanduser().resolve() if contacts else None
    if path:
        read_contacts(path)  # A file that cannot be read is refused now, not at the first search.

    @tool(
        read_only=True,
        idempotent=True,
        timeout_seconds=30,
        trusted_fields=["contacts.name", "contacts.emails", "contacts.phones"],
        examples=[{"query": "张伟"}],
    )
    def search_contacts(query: Annotated[str, Field(min_length=1, max_length=200)]) -> dict[str, Any]:
        """Find a person's address in the address book (通讯录联系人). It does not search the inbox.

        Args:
            query: All or part of a name, company, address or phone number.
        """
        if path is None:
            raise ToolError("No address book is set up. Ask the user for the address.")
        found, more = fitting(find(read_contacts(path), query), 20)
        return {"contacts": found, "note": "More match. Narrow the query."} if more else {"contacts": found}

    return search_contacts
