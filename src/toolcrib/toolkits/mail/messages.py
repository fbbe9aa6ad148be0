"""Reading messages as they arrive, and writing ones that are well formed."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.errors import MessageError
from email.header import Header, decode_header
from email.headerregistry import Address
from email.message import EmailMessage, Message
from email.utils import formataddr, formatdate, getaddresses, make_msgid, parsedate_to_datetime

from toolcrib.base.text import decode
from toolcrib.toolkits.markup import readable
from toolcrib.toolkits.results import shortened

# Seven-bit transfer encodings pass through every server. Headers that are set raw stay as they are.
_SENDING = policy.SMTP.clone(cte_type="7bit", refold_source="none")
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_ADDRESS = re.compile(
    r"(?:(?P<name>[^<>@]*)<)?(?P<user>[\w.!#$%&'*+/=^`{|}~-]+)@(?P<domain>[\w.-]+)(?(name)>)"
)


def parse(data: bytes) -> Message:
    """The lenient parser: the strict one raises on headers that real mail is full of."""
    return message_from_bytes(data)


def header(message: Message, name: str) -> str:
    """A header as one line of text."""
    return shortened(_words(_raw(message, name)), 500)


def addresses(message: Message, name: str) -> list[str]:
    # Split before decoding, or a comma inside an encoded name would start another address.
    pairs = getaddresses([_raw(message, name)])
    return [mailbox(_words(person), address) for person, address in pairs[:20] if address]


def mailbox(name: str, address: str) -> str:
    """`Name <address>`, in the form that `read_address` takes back."""
    name = re.sub(r'[<>@"]', "", name).strip()
    return shortened(f"{name} <{address}>" if name else address, 200)


def sent_at(message: Message) -> datetime | None:
    try:
        moment = parsedate_to_datetime(_raw(message, "Date"))
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def body(message: Message) -> str:
    """The plain text, or else the HTML made readable."""
    for kind in ("text/plain", "text/html"):
        parts = [part for part in message.walk() if part.get_content_type() == kind and not _attached(part)]
        text = "\n".join(_text(part.get_payload(decode=True), part.get_content_charset()) for part in parts)
        if text.strip():
            return readable(text) if kind == "text/html" else text.replace("\r\n", "\n").strip()
    return ""


def attachments(message: Message) -> list[str]:
    names = [part.get_filename() or part.get_content_type() for part in message.walk() if _attached(part)]
    return [shortened(_words(name), 100) for name in names[:20]]


def _attached(part: Message) -> bool:
    return part.get_content_disposition() == "attachment" or part.get_filename() is not None


def _raw(message: Message, name: str) -> str:
    value = ", ".join(value for key, value in message.raw_items() if key.lower() == name.lower())
    unfolded = re.sub(r"[\r\n]", "", value[:20_000])
    return decode(unfolded.encode(errors="surrogateescape"), errors="replace")


def _words(value: str) -> str:
    """Decode RFC 2047 words. A run of them goes together, since senders split characters between words."""

    def decoded(run: re.Match[str]) -> str:
        with suppress(MessageError):
            return "".join(_text(data, charset) for data, charset in decode_header(run[0]))
        return run[0]

    word = r"=\?[\w*-]+\?[bBqQ]\?[ ->@-~]*\?="
    return " ".join(re.sub(rf"{word}(?:\s*{word})*", decoded, value).split())


def _text(data: object, charset: str | None) -> str:
    return decode(data, charset, errors="replace") if isinstance(data, bytes) else ""


def read_address(text: str) -> Address:
    """One recipient, bare or as `Name <address>`. Raises `ValueError` for anything else."""
    match = _ADDRESS.fullmatch(text.strip())
    if match and text.replace("\u3000", " ").isprintable() and match["user"].isascii() and "=?" not in text:
        with suppress(ValueError, MessageError):
            spec = f"{match['user']}@{match['domain'].encode('idna').decode()}"
            return Address((match["name"] or "").strip().strip('"'), addr_spec=spec)
    raise ValueError(f"{text[:100]!r} is not one address like ann@example.com or Ann Lee <ann@example.com>")


def compose(
    sender: Address, to: list[Address], cc: list[Address], subject: str, text: str, original: Message | None
) -> EmailMessage:
    """A new message, or a reply that threads under `original`."""
    message = EmailMessage(_SENDING)
    for name, people in (("From", [sender]), ("To", to), ("Cc", cc)):
        if people:  # One a line: the library's own folding can drop the quotes around a name with a comma.
            written = (formataddr((person.display_name[:100], person.addr_spec)) for person in people)
            message.set_raw(name, ",\n ".join(written))
    if original is not None:
        if not subject:
            subject = header(original, "Subject")
            subject = subject if re.match(r"(?i)(re|回复|答复) ?[:：]", subject) else f"Re: {subject}"
        parent = _MESSAGE_ID.findall(_raw(original, "Message-ID"))[:1]
        earlier = _MESSAGE_ID.findall(_raw(original, "References") or _raw(original, "In-Reply-To"))
        for name, ids in (("In-Reply-To", parent), ("References", earlier[:1] + earlier[1:][-20:] + parent)):
            if ids:
                message.set_raw(name, "\n ".join(ids))
    # Set raw, because the library decodes `=?...?=` in what it is given, and that could spell a line break.
    plain = subject.isascii() and subject.isprintable() and "=?" not in subject
    message.set_raw("Subject", Header(subject, "ascii" if plain else "utf-8", header_name="Subject").encode())
    message["Date"] = formatdate(localtime=True)
    message.set_raw("Message-ID", make_msgid(domain=sender.domain))
    message.set_content(text)
    return message
