"""A folder as Monty's file system. Monty's own mounts cannot leave a file out."""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any, NoReturn

from pydantic_monty import AbstractOS, MontyFileHandle, StatResult
from pydantic_monty.os_access import path_from_arg

from toolcrib.base.errors import ToolError
from toolcrib.toolkits.folder.root import Root
from toolcrib.toolkits.sandbox.runs import WORKSPACE

File = PurePosixPath | MontyFileHandle


class Workspace(AbstractOS):
    """Read-only."""

    def __init__(self, root: Root, most_bytes: int) -> None:
        self._root = root
        self._most_bytes = most_bytes

    def path_stat(self, path: PurePosixPath) -> StatResult:
        with _within(path) as name:
            status = self._root.status(name)
        if stat.S_ISDIR(status.st_mode):
            return StatResult.dir_stat(mtime=status.st_mtime)
        return StatResult.file_stat(status.st_size, mtime=status.st_mtime)

    def path_exists(self, path: PurePosixPath) -> bool:
        return self._is(path, bool)

    def path_is_file(self, path: PurePosixPath) -> bool:
        return self._is(path, stat.S_ISREG)

    def path_is_dir(self, path: PurePosixPath) -> bool:
        return self._is(path, stat.S_ISDIR)

    def path_is_symlink(self, path: PurePosixPath) -> bool:
        with suppress(OSError), _within(path) as name:
            return self._root.resolved(name) != name and (self._root.path / name).is_symlink()
        return False

    def path_iterdir(self, path: PurePosixPath) -> list[PurePosixPath]:
        with _within(path) as name:
            return [path / posixpath.basename(each) for each, _ in self._root.walk(name, deep=False)]

    def path_open(self, path: PurePosixPath, mode: str) -> MontyFileHandle:
        if not set(mode) <= set("rbt"):
            self._refuse(path)
        with _within(path) as name, self._root.reading(name):
            return MontyFileHandle(str(path), mode)

    def path_read_bytes(self, path: File) -> bytes:
        with _within(path_from_arg(path)) as name, self._root.reading(name) as file:
            if os.fstat(file.fileno()).st_size > self._most_bytes:
                raise MemoryError(f"{name} is larger than the memory limit")
            return file.read()

    def path_read_text(self, path: File) -> str:
        return self.path_read_bytes(path).decode()

    def path_absolute(self, path: PurePosixPath) -> Any:
        """The base class asks for text, which the code would get in place of a path."""
        return WORKSPACE / path

    def path_resolve(self, path: PurePosixPath) -> Any:
        return PurePosixPath(posixpath.normpath(WORKSPACE / path))

    def getenv(self, key: str, default: str | None = None) -> str | None:
        return default

    def get_environ(self) -> dict[str, str]:
        return {}

    def _refuse(self, path: Any, *_: Any, **__: Any) -> NoReturn:
        raise PermissionError(errno.EROFS, "The files are read-only")

    path_write_text = path_write_bytes = path_mkdir = path_unlink = path_rmdir = path_rename = _refuse

    def _is(self, path: PurePosixPath, test: Callable[[int], bool]) -> bool:
        with suppress(OSError):
            return test(self.path_stat(path).st_mode)
        return False


@contextmanager
def _within(path: PurePosixPath) -> Iterator[str]:
    """The path from the root. What the root refuses becomes the error that Python code expects."""
    whole = PurePosixPath(posixpath.normpath(WORKSPACE / path))
    if not whole.is_relative_to(WORKSPACE):
        raise PermissionError(f"Only {WORKSPACE} can be read")
    try:
        yield str(whole.relative_to(WORKSPACE))
    except ToolError as error:
        if isinstance(cause := error.__cause__, OSError):
            raise OSError(cause.errno, cause.strerror, str(path)) from None
        raise (PermissionError if error.status == "denied" else IsADirectoryError)(str(error)) from None
