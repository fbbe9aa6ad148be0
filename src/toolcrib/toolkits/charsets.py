"""Text that arrives over the network, with a label that names its encoding."""

from contextlib import suppress

from toolcrib.text import encoding_of

# What senders mean by these labels, as browsers and mail programs read them.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "x-gbk": "gb18030", "iso-8859-1": "cp1252"}


def decode(data: bytes, label: str | None = None) -> str:
    """Never raises: a message or a page with a few bad bytes is still worth reading."""
    if label and (label := label.lower()) not in ("us-ascii", "unknown-8bit"):
        with suppress(LookupError, ValueError):
            return data.decode(_SUPERSETS.get(label, label), "replace").removeprefix("\ufeff")
    with suppress(UnicodeError):
        return data.decode(encoding_of(data)).removeprefix("\ufeff")
    return data.decode(errors="replace")
