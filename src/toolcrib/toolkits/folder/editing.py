"""Changing a file's text, and nothing else about it."""

import re
from contextlib import suppress

from toolcrib.base.errors import ToolError
from toolcrib.toolkits.folder.contents import LINE_END, Form, form_of, plain

EDIT_BYTES = 16 << 20


def edited(data: bytes, old_text: str, new_text: str, replace_all: bool) -> tuple[bytes, int]:
    """The new content, and the number of replacements. Every byte outside them is kept."""
    form = form_of(data)
    text = form.decode(data)
    if form.encode(text) != data:
        raise UnicodeError("decoding loses bytes")
    pattern = LINE_END.join(map(re.escape, plain(old_text).split("\n")))
    replacement = plain(new_text).replace("\n", form.line_end)
    count = sum(1 for _ in re.finditer(pattern, text))
    if not count:
        raise ToolError(
            "old_text is not in the file. Copy it exactly from read_file, with its indentation.",
            status="invalid",
        )
    if count > 1 and not replace_all:
        raise ToolError(
            f"old_text occurs {count} times. Add the text around the one to change, or set replace_all.",
            status="invalid",
        )
    if count * len(replacement) > EDIT_BYTES:
        raise ToolError(f"{count} such replacements would add over {EDIT_BYTES >> 20} MiB.", status="invalid")
    text = re.sub(pattern, lambda _: replacement, text)
    try:
        return form.encode(text), count
    except UnicodeEncodeError as error:
        raise ToolError(
            f"The file is in {form.codec}, which has no {text[error.start]!r}. Rewrite it with write_file.",
            status="invalid",
        ) from error


def rewritten(old: bytes, content: str) -> bytes:
    """`content` in the form of the file that began with `old`, or as UTF-8 if that cannot hold it."""
    form = Form()
    with suppress(UnicodeError):
        form = form_of(old)
    if "\r" not in content:
        content = content.replace("\n", form.line_end)
    with suppress(UnicodeError):
        return form.encode(content)
    return content.encode()
