"""The `search` toolkit."""

import stat
import threading
from pathlib import PurePosixPath
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from toolcrib.base.errors import ToolError
from toolcrib.toolkits.factory import Location, Names, Seconds, Toolkit, factory
from toolcrib.toolkits.folder.contents import form_of, plain
from toolcrib.toolkits.folder.names import spelt
from toolcrib.toolkits.folder.passages import Passage, passages
from toolcrib.toolkits.folder.root import Root
from toolcrib.toolkits.markup import readable
from toolcrib.toolkits.results import fitting
from toolcrib.tools.definitions.marking import tool

SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".rst", ".adoc", ".html", ".htm", ".csv", ".tsv")
_HTML = (".html", ".htm")
_MARKDOWN = (".md", ".markdown", ".mdx", *_HTML)
# Documents that people expect to be searched, so the result says that they were not.
_UNREADABLE = (".pdf", ".doc", ".docx", ".ppt", ".pptx", ".xls", ".xlsx")
_DOCUMENT_BYTES = 8 << 20


@factory
def search(
    root: Location,
    *,
    suffixes: Names = SUFFIXES,
    exclude: Names = (),
    timeout_seconds: Seconds = 60,
) -> Toolkit:
    """`search`: ranked passages, with their sources, from a folder of Chinese and English documents.

    Args:
        root: The folder. It is indexed at the first search, and changed files at each later one.
        suffixes: The kinds of file to index.
        exclude: Patterns for names of files and folders to leave out, as for `files`.
        timeout_seconds: The time limit. Indexing goes on past it, ready for the next search.

    Raises:
        ToolcribError: `root` is not a folder, or the system is neither Linux nor macOS.
    """
    library = _Library(Root(root, exclude), {f".{suffix.lstrip('*.').lower()}" for suffix in suffixes})

    @tool(
        read_only=True,
        idempotent=True,
        timeout_seconds=timeout_seconds,
        examples=[{"query": "refund policy"}],
    )
    def search(
        query: Annotated[str, Field(min_length=1, max_length=1000)],
        limit: Annotated[int, Field(ge=1, le=20)] = 5,
    ) -> dict[str, Any]:
        """Search local documents (搜索文档) for the best passages and their sources. Not for web search.

        Args:
            query: Key words, in the language of the documents.
            limit: The most passages to return.
        """
        return library.search(query, limit)

    return [search]


class _Document(NamedTuple):
    stamp: tuple[int, ...]
    passages: list[Passage]
    fault: str | None = None


class _Library:
    def __init__(self, root: Root, suffixes: set[str]) -> None:
        from toolcrib.selection.lexical import TextIndex

        self._root = root
        self._suffixes = suffixes
        self._index: TextIndex[tuple[str, int]] = TextIndex()
        self._documents: dict[str, _Document] = {}
        self._lock = threading.Lock()

    def search(self, query: str, limit: int) -> dict[str, Any]:
        with self._lock:
            self._refresh()
            found = [self._shown(*key) for key, _ in self._index.search(query, limit)]
            faults = [f"{spelt(path)}: {d.fault}" for path, d in self._documents.items() if d.fault]
        result: dict[str, Any] = {"passages": fitting(found, limit)[0]}
        if faults:
            result["not_searched"] = faults[:5] + [f"and {len(faults) - 5} more"] * (len(faults) > 5)
        return result

    def _shown(self, path: str, place: int) -> dict[str, Any]:
        passage = self._documents[path].passages[place]
        line = None if _suffix(path) in _HTML else passage.line  # Converting HTML loses its lines.
        fields = {"source": spelt(path), "line": line, "heading": passage.heading, "text": passage.text}
        return {key: value for key, value in fields.items() if value}

    def _refresh(self) -> None:
        stamps = {
            path: (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for path, status in self._root.walk(deep=True)
            if stat.S_ISREG(status.st_mode)
            and (_suffix(path) in self._suffixes or _suffix(path) in _UNREADABLE)
        }
        for path in [
            path for path, document in self._documents.items() if document.stamp != stamps.get(path)
        ]:
            for place in range(len(self._documents.pop(path).passages)):
                self._index.remove((path, place))
        for path, stamp in stamps.items():
            if path not in self._documents:
                document = self._documents[path] = self._read(path, stamp)
                title = path.removesuffix(PurePosixPath(path).suffix)
                for place, passage in enumerate(document.passages):
                    self._index.put((path, place), [(passage.text, 1), (passage.heading, 1), (title, 0.5)])

    def _read(self, path: str, stamp: tuple[int, ...]) -> _Document:
        if _suffix(path) in _UNREADABLE:
            return _Document(stamp, [], "only text formats can be read")
        try:
            with self._root.reading(path) as file:
                data = file.read(_DOCUMENT_BYTES + 1)
            if len(data) > _DOCUMENT_BYTES:
                return _Document(stamp, [], f"over {_DOCUMENT_BYTES >> 20} MiB")
            text = plain(form_of(data).decode(data))
            text = readable(text) if _suffix(path) in _HTML else text
        except UnicodeError:
            return _Document(stamp, [], "not text in a known encoding")
        except ToolError as error:
            return _Document(stamp, [], str(error))
        return _Document(stamp, list(passages(text, markdown=_suffix(path) in _MARKDOWN)))


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()
