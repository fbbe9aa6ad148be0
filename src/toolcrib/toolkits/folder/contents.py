"""A text file's content: read a page at a time, and written back in the form that it had."""

import codecs
import os
from typing import BinaryIO, NamedTuple

from toolcrib.base.errors import ToolError
from toolcrib.base.text import encoding_of
from toolcrib.toolkits.results import PAGE_CHARS

LINE_END = r"(?:\r\n|\r(?!\n)|\n)"
_SAMPLE_BYTES = 2 * PAGE_CHARS  # Read again for every page, so it is kept small.
_NOT_ASCII = bytes(range(0x80, 0x100))
_WITHIN_CHARACTERS = bytes(range(0x30, 0x100))  # No lower byte is ever part of a longer character.
# Not "utf-16": that writes this machine's byte order, which need not be the file's. Longer marks come first.
_MARKS = {
    codec: "\ufeff".encode(codec) for codec in ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")
}


class Form(NamedTuple):
    """How text is laid down as bytes."""

    codec: str = "utf-8"
    mark: bytes = b""
    line_end: str = "\n"

    def decode(self, data: bytes, errors: str = "strict") -> str:
        return data.removeprefix(self.mark).decode(self.codec, errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec)


def form_of(data: bytes) -> Form:
    """Raises `UnicodeError` if `data` is not text."""
    marked = (Form(codec, mark) for codec, mark in _MARKS.items() if data.startswith(mark))
    form = next(marked, None) or Form(encoding_of(data))
    start = form.decode(data[:_SAMPLE_BYTES], "replace")
    if "\0" in start:
        raise UnicodeError("binary data")
    pairs = start.count("\r\n")
    ends = {"\n": start.count("\n") - pairs, "\r\n": pairs, "\r": start.count("\r") - pairs}
    return form._replace(line_end=max(ends, key=ends.__getitem__))


def plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def sample(file: BinaryIO, offset: int = 0) -> bytes:
    """Enough of a file to tell its encoding: a small one whole, or its start and the part at `offset`."""
    file.seek(0)
    head = file.read(_SAMPLE_BYTES)
    if len(head) < _SAMPLE_BYTES or b"\0" in head:
        return head
    file.seek(max(offset - 1, 0))  # From the line end before the page, so that its first line counts.
    near = file.read(_SAMPLE_BYTES).lstrip(_WITHIN_CHARACTERS)
    return _whole(head) + (near if file.tell() == os.fstat(file.fileno()).st_size else _whole(near))


def _whole(data: bytes) -> bytes:
    """`data` without a character that is cut in two, in UTF-8 and in GBK alike."""
    start = len(data.rstrip(_NOT_ASCII))
    # After an ASCII byte, GBK characters start at even distances, and UTF-8 ones with a byte from C0 up.
    starts = reversed(range(start, len(data), 2))
    return data[: next((place for place in starts if data[place] >= 0xC0), start)]


def read_page(file: BinaryIO, offset: int, line: int) -> str:
    """Text from `line` lines after byte `offset`, counting from 1, and how to read on."""
    size = os.fstat(file.fileno()).st_size
    if offset and offset >= size:
        raise ToolError(f"offset {offset} is past the end: the file has {size} bytes.", status="invalid")
    form = form_of(sample(file, offset))
    newline = form.line_end[-1].encode(form.codec)
    start = max(offset - offset % len(newline), len(form.mark))
    if line > 1:
        start = _after_lines(file, start, line - 1, newline)
        form = form_of(sample(file, start))
    file.seek(start)
    data = file.read(PAGE_CHARS)
    if start + len(data) >= size:
        return plain(data.decode(form.codec, "replace"))
    # End with a line, unless that would waste most of the page.
    end = data.rfind(newline, len(data) // 2)
    if end >= 0 and end % len(newline) == 0:
        data = data[: end + len(newline)]
    elif form.line_end == "\r\n":
        data = data.removesuffix("\r".encode(form.codec))
    decoder = codecs.getincrementaldecoder(form.codec)("replace")
    text = plain(decoder.decode(data))
    onward = start + len(data) - len(decoder.getstate()[0])
    return f"{text}\n[{size - onward} more bytes. Read on with offset={onward}.]"


def _after_lines(file: BinaryIO, start: int, count: int, newline: bytes) -> int:
    import numpy as np

    width, left = len(newline), count
    unit = np.dtype(f"u{width}")
    file.seek(start)
    while chunk := file.read(1 << 20):
        ends = np.flatnonzero(np.frombuffer(chunk, unit, len(chunk) // width) == np.frombuffer(newline, unit))
        if len(ends) >= left:
            return start + (int(ends[left - 1]) + 1) * width
        start, left = start + len(chunk), left - len(ends)
    raise ToolError(
        f"line {count + 1} is past the end: there are {count - left + 1} at most.", status="invalid"
    )
