"""The tools of the `files` toolkit."""

import os
import stat
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from toolcrib.base.errors import ToolError
from toolcrib.base.validation import Flag
from toolcrib.toolkits.factory import Location, Names, Seconds, Toolkit, factory
from toolcrib.toolkits.folder.contents import read_page, sample
from toolcrib.toolkits.folder.editing import EDIT_BYTES, edited, rewritten
from toolcrib.toolkits.folder.names import look, look_of_pattern, spelt, unspelt
from toolcrib.toolkits.folder.root import Root
from toolcrib.toolkits.results import fitting
from toolcrib.tools.definitions.marking import tool

RelativePath = Annotated[str, Field(max_length=1024)]
Offset = Annotated[int, Field(ge=0)]


@factory
def files(
    root: Location,
    *,
    read_only: Flag = False,
    exclude: Names = (),
    timeout_seconds: Seconds = 30,
) -> Toolkit:
    """`list_files`, `read_file`, `write_file` and `edit_file`, inside one folder. Changes need approval.

    Args:
        root: The folder. No path or link leads out of it.
        read_only: Leave out the two tools that write.
        exclude: Patterns for names of files and folders that stay out of reach, at any depth. They add
            to the usual credential files, and "!name" lets one of those through.
        timeout_seconds: The time limit of each tool.

    Raises:
        ToolcribError: `root` is not a folder, or the system is neither Linux nor macOS.
    """
    folder = Root(root, exclude)
    changing = threading.Lock()  # Two edits in one reply run side by side, and one would undo the other.
    # So the policy and the approver see what will be opened.
    resolved = AfterValidator(lambda path: folder.resolved(unspelt(path)))

    @tool(
        read_only=True,
        idempotent=True,
        timeout_seconds=timeout_seconds,
        examples=[{"path": "src", "pattern": "*.py"}],
    )
    def list_files(
        path: Annotated[RelativePath, resolved] = ".",
        pattern: Annotated[str, Field(max_length=200), AfterValidator(unspelt)] = "",
        offset: Offset = 0,
    ) -> str:
        """List a folder's entries, or find files by name (列出文件). It does not look inside files.

        Args:
            path: The folder, relative to the working folder.
            pattern: A wildcard pattern such as *.md, to find matching files at any depth.
            offset: Where to read on, as given at the end of a long list.
        """
        folder.require_resolved(path)
        exact, plain = _anywhere(pattern), _anywhere(look_of_pattern(pattern))
        found = (
            _listed(name, status)
            for name, status in folder.walk(path, deep=bool(pattern))
            if not pattern
            or fnmatchcase(f"/{name}".casefold(), exact)
            or fnmatchcase(f"/{look(name)}".casefold(), plain)
        )
        lines, more = fitting(islice(found, offset, None), 500)
        if more:
            lines.append(f"[There are more. Read on with offset={offset + len(lines)}.]")
        return "\n".join(lines) or "No files."

    @tool(
        read_only=True,
        idempotent=True,
        timeout_seconds=timeout_seconds,
        examples=[{"path": "notes/plan.md"}],
        approval_note=partial(_note, folder),
    )
    def read_file(
        path: Annotated[RelativePath, resolved], offset: Offset = 0, line: Annotated[int, Field(ge=1)] = 1
    ) -> str:
        """Read a text file, a page at a time (读取文件). It cannot read images, PDFs or other binary files.

        Args:
            path: The file, relative to the working folder.
            offset: Where to read on, in bytes, as given at the end of the page before.
            line: The number of the line to start at. Leave it out when giving offset.
        """
        if offset and line > 1:
            raise ToolError("Give offset or line, not both.", status="invalid")
        folder.require_resolved(path)
        with _as_text(path), folder.reading(path) as file:
            return read_page(file, offset, line)

    @tool(
        risk="medium",
        timeout_seconds=timeout_seconds,
        examples=[{"path": "notes/todo.md", "content": "- Book the room\n"}],
        approval_note=partial(_note, folder, is_write=True),
    )
    def write_file(path: Annotated[RelativePath, resolved], content: str) -> str:
        """Create a text file, or overwrite all of one (写入文件). To change only a part, use edit_file.

        Args:
            path: The file, relative to the working folder. Missing folders are created.
            content: The whole text that the file will hold.
        """
        with changing:
            folder.require_resolved(path)
            old = b""
            if folder.exists(path):
                with folder.reading(path) as file:
                    old = sample(file)
            data = rewritten(old, content)
            folder.write(path, data)
        return f"Wrote {len(data)} bytes to {spelt(path)}."

    @tool(
        risk="medium",
        timeout_seconds=timeout_seconds,
        examples=[{"path": "app.py", "old_text": "retries = 1", "new_text": "retries = 3"}],
        approval_note=partial(_note, folder),
    )
    def edit_file(
        path: Annotated[RelativePath, resolved],
        old_text: Annotated[str, Field(min_length=1)],
        new_text: str,
        replace_all: bool = False,
    ) -> str:
        """Replace an exact passage in a text file (修改文件). Read the file first; it cannot create one.

        Args:
            path: The file, relative to the working folder.
            old_text: The passage exactly as it stands, with enough around it to occur only once.
            new_text: What takes its place. Empty text removes it.
            replace_all: Whether to replace every occurrence, when there are several.
        """
        with changing, _as_text(path):
            folder.require_resolved(path)
            with folder.reading(path) as file:
                data = file.read(EDIT_BYTES + 1)
            if len(data) > EDIT_BYTES:
                raise ToolError(
                    f"{path!r} is too big to edit: the limit is {EDIT_BYTES >> 20} MiB.", status="invalid"
                )
            data, count = edited(data, old_text, new_text, replace_all)
            folder.write(path, data)
        return f"Replaced {count} occurrence{'s' * (count != 1)} in {spelt(path)}."

    return [list_files, read_file] if read_only else [list_files, read_file, write_file, edit_file]


@contextmanager
def _as_text(path: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ToolError(f"{path!r} is binary, or not text in a known encoding.", status="invalid") from error


def _anywhere(pattern: str) -> str:
    """A star crosses folders here, so `**/` adds nothing."""
    return "*/" + pattern.casefold().replace("**/", "*").removeprefix("./")


def _listed(name: str, status: os.stat_result) -> str:
    # Decomposed Korean cannot be read once it is spelt out.
    shown, reading = spelt(name), "" if unicodedata.is_normalized("NFC", name) else f" [{spelt(look(name))}]"
    if stat.S_ISDIR(status.st_mode):
        return f"{shown}/{reading}"
    return f"{shown} ({'link' if stat.S_ISLNK(status.st_mode) else f'{status.st_size} bytes'}){reading}"


def _note(folder: Root, arguments: dict[str, Any], *, is_write: bool = False) -> str:
    """For the approver, to whom two names may look the same."""
    path, lines = arguments["path"], []
    try:
        folder.require_resolved(path)
        if is_write:
            lines.append("Overwrites an existing file." if folder.exists(path) else "Creates a new file.")
    except ToolError as error:
        return f"Will be refused: {error}"
    if (shown := spelt(path)) != path:
        lines.append(f"Its exact name is {shown}")
    return " ".join(lines)
