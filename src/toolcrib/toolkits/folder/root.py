"""A folder that no path or link can lead out of."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from toolcrib.base.errors import ToolcribError, ToolError
from toolcrib.base.own_files import is_own
from toolcrib.toolkits.folder.exclusions import Exclusions
from toolcrib.toolkits.folder.names import look, spelt

_MAX_DEPTH = 64


class Root:
    """Links are resolved first, and the result is checked. It is then opened one name at a time with links
    refused, so a link that is swapped in after the check leads nowhere."""

    def __init__(self, path: str | Path, exclude: tuple[str, ...], option: str = "root") -> None:
        if os.open not in os.supports_dir_fd:
            raise ToolcribError("The files and search toolkits need Linux or macOS to confine paths.")
        self._given = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 - it keeps links
        self.path = Path(path).expanduser().resolve()
        if not str(path) or not self.path.is_dir():
            raise ToolcribError(f"{option} must be a folder, and there is none at {str(path)!r}.")
        if self._given.resolve() != self.path:
            self._given = self.path
        self._exclusions = Exclusions(exclude)

    def resolved(self, path: str) -> str:
        """The path that would be opened, with no link or `..` in it. One that is refused stays as it is."""
        try:
            names = self._names(path)
        except (ToolError, UnicodeError):
            return path
        return str(Path(self._given if path.startswith("/") else "", *names))

    def require_resolved(self, path: str) -> None:
        """The policy and the approver judged this path, so it must not lead to any other."""
        if self.resolved(path) != os.path.normpath(path):
            raise ToolError(f"{path!r} now leads through a link. Make the call again.", status="denied")
        if alike := ", ".join(spelt(each, but="") for each in self._look_alikes(self._names(path))[:10]):
            raise ToolError(
                f"There is nothing at {path!r}, but a name looks the same. Send this: {alike}",
                status="invalid",
            )

    def _look_alikes(self, names: tuple[str, ...]) -> list[str]:
        """The paths that have one in place of the first name that is not there."""
        for at, name in enumerate(names):
            if not os.path.lexists(self.path.joinpath(*names[: at + 1])):
                with suppress(OSError), self._folder(names[:at]) as folder:
                    plain, entries = look(name), os.listdir(folder)  # noqa: PTH208
                    alike = sorted((*names[:at], each) for each in entries if look(each) == plain)
                    return ["/".join(each + names[at + 1 :]) for each in alike if not self._is_excluded(each)]
                break
        return []

    def _is_excluded(self, names: tuple[str, ...]) -> bool:
        return names[-1] in self._exclusions or is_own(os.sep.join((str(self.path).rstrip(os.sep), *names)))  # noqa: PTH118

    def _names(self, path: str) -> tuple[str, ...]:
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.", status="invalid")
        real = Path(os.path.realpath(self.path / path))
        if not real.is_relative_to(self.path):
            raise ToolError(
                f"{path!r} leads outside the folder. Give a path relative to it.", status="denied"
            )
        names = real.relative_to(self.path).parts
        is_linked_name = names and Path(path).name in self._exclusions  # As .env often is.
        if is_linked_name or any(self._is_excluded(names[: end + 1]) for end in range(len(names))):
            raise ToolError(f"{path!r} is excluded from the files that may be used.", status="denied")
        return names

    @contextmanager
    def _folder(self, names: tuple[str, ...], *, create: bool = False) -> Iterator[int]:
        folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in names:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                outer, folder = (
                    folder,
                    os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder),
                )
                os.close(outer)
            yield folder
        finally:
            os.close(folder)

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.path.joinpath(*self._names(path)))

    def status(self, path: str) -> os.stat_result:
        names = self._names(path) or (".",)
        with _explained(path), self._folder(names[:-1]) as folder:
            return os.stat(names[-1], dir_fd=folder, follow_symlinks=False)

    @contextmanager
    def reading(self, path: str) -> Iterator[BinaryIO]:
        names = self._names(path) or (".",)
        with _explained(path), self._folder(names[:-1]) as folder:
            # Looked at before it is opened, since opening a device can have effects, and again after.
            _check_plain(path, os.stat(names[-1], dir_fd=folder, follow_symlinks=False))
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(names[-1], flags, dir_fd=folder), "rb") as file:
                _check_plain(path, os.fstat(file.fileno()))
                yield file

    def write(self, path: str, data: bytes) -> None:
        """Replace the file in one step. A reader, or a crash, finds the old content or the new."""
        names = self._names(path) or (".",)
        with _explained(path), self._folder(names[:-1], create=True) as folder:
            old = None
            with suppress(FileNotFoundError):
                old = os.stat(names[-1], dir_fd=folder, follow_symlinks=False)
                _check_plain(path, old)
                if not old.st_mode & 0o222 or not os.access(names[-1], os.W_OK, dir_fd=folder):
                    raise ToolError(f"{path!r} is read-only.", status="denied")
            draft = f".toolcrib-{uuid.uuid4().hex}.tmp"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            try:
                with os.fdopen(os.open(draft, flags, 0o600 if old else 0o666, dir_fd=folder), "wb") as file:
                    file.write(data)
                    file.flush()
                    if old:
                        with suppress(PermissionError):  # Only root can give a file away.
                            os.fchown(file.fileno(), old.st_uid, old.st_gid)
                        os.fchmod(file.fileno(), old.st_mode & 0o777)
                    os.fsync(file.fileno())
                os.replace(draft, names[-1], src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    def walk(self, path: str = ".", *, deep: bool) -> Iterator[tuple[str, os.stat_result]]:
        """Paths from the root, in order, with their status. Links are given, never followed."""
        names = self._names(path)
        with _explained(path):
            yield from self._walk(names, deep)

    def _walk(self, names: tuple[str, ...], deep: bool) -> Iterator[tuple[str, os.stat_result]]:
        with self._folder(names) as folder:
            for name in sorted(os.listdir(folder)):  # noqa: PTH208
                if self._is_excluded((*names, name)):
                    continue
                with suppress(OSError):  # One entry that has gone, or is closed to us, does not end the walk.
                    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    yield "/".join((*names, name)), status
                    if deep and stat.S_ISDIR(status.st_mode) and len(names) < _MAX_DEPTH:
                        yield from self._walk((*names, name), deep)

    def hidden(self) -> list[Path]:
        """What a sandbox that mounts the whole folder must cover up, hard links to those files included."""
        found: set[Path] = set()
        files: list[os.DirEntry[str]] = []
        folders: list[tuple[str, ...]] = [()]
        for names in folders:
            try:
                entries = list(os.scandir(self.path.joinpath(*names)))
            except OSError:  # What cannot be listed may still be opened by name.
                found.add(self.path.joinpath(*names))
                continue
            for entry in entries:
                if self._is_excluded((*names, entry.name)):
                    found.add(Path(os.path.realpath(entry)))
                elif entry.is_dir(follow_symlinks=False):
                    folders.append((*names, entry.name))
                elif entry.is_file(follow_symlinks=False):
                    files.append(entry)
                elif not entry.is_symlink():  # A socket may be a database's.
                    found.add(Path(entry))
        found = {each for each in found if each.is_relative_to(self.path) and os.path.lexists(each)}
        inodes = {each.lstat().st_ino for each in found}
        found |= {Path(entry) for entry in files if entry.inode() in inodes}
        return sorted(each for each in found if found.isdisjoint(each.parents))


def _check_plain(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path!r} is a folder, not a file.", status="invalid")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path!r} is not a regular file.", status="denied")
    if status.st_nlink > 1:
        raise ToolError(f"{path!r} has other hard links, which may be outside the folder.", status="denied")


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """The system's errors in the caller's terms, without the root's place on this machine."""
    try:
        yield
    except FileNotFoundError as error:
        raise ToolError(f"There is nothing at {path!r}. See list_files.", status="invalid") from error
    except NotADirectoryError as error:
        raise ToolError(f"{path!r} uses a file as if it were a folder.", status="invalid") from error
    except PermissionError as error:
        raise ToolError(f"The system does not permit access to {path!r}.", status="denied") from error
    except OSError as error:
        raise ToolError(f"Cannot use {path!r}: {error.strerror}.") from error
