"""Which files may hold credentials, and which of them a search would show lines of without naming them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch, translate
from functools import cache
from itertools import islice
from pathlib import Path

from toolcrib.base.own_files import CREDENTIAL_FILES
from toolcrib.hooks.lines import unbraced

_OF_PROGRAMS = ("/.codex/auth.json", "/oauth_creds.json", "/gh/hosts.yml", "/credentials.toml")
_LIBRARIES = (".git", "node_modules", "site-packages")
_TYPES_OF_SETTINGS = (None, "all", "config", "json", "sh", "tf", "toml", "yaml")
_NOT_PYTHONS = re.compile(r"\\[pP]\{\w+\}|\[\[:\w+:\]\]|\\[<>]")
_MOST_FILES = 200_000
_MOST_BYTES = 1_000_000


def is_credential(path: str, project: Path) -> bool:
    """By its name, or that of a folder which it is in."""
    return path.endswith(_OF_PROGRAMS) or any(
        map(_names().match, path.removeprefix(f"{project}/").split("/"))
    )


def shown_by_search(folder: Path, pattern: str, globs: Sequence[str], kind: object) -> Iterator[str]:
    """A search skips what git ignores, unless it is given `globs`. `kind` is ripgrep's type of file."""
    if kind not in _TYPES_OF_SETTINGS:
        return
    for name in islice(_files(folder, with_ignored=bool(globs)), _MOST_FILES):
        path = f"{folder}/{name}"
        if is_credential(path, folder) and _is_among(name, globs) and _matches(Path(path), pattern):
            yield path


@cache
def _names() -> re.Pattern[str]:
    return re.compile("|".join(map(translate, CREDENTIAL_FILES)), re.IGNORECASE)


def _files(folder: Path, *, with_ignored: bool) -> Iterator[str]:
    import subprocess

    listing, listed = (
        ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--exclude-standard"],
        b"",
    )
    with suppress(OSError):
        for more in (["--cached"], ["--ignored", "--directory"])[: 1 + with_ignored]:
            listed += subprocess.run([*listing, *more], cwd=folder, capture_output=True, check=False).stdout
    yield from os.fsdecode(listed).split("\0")
    if listed in (b"", b"./\0"):  # It is in no repository, or is itself ignored.
        for parent, folders, names in os.walk(folder):
            folders[:] = [each for each in folders if each not in _LIBRARIES]
            yield from (f"{parent}/{name}".removeprefix(f"{folder}/") for name in names)


def _is_among(name: str, globs: Sequence[str]) -> bool:
    """In doubt, it is."""
    patterns = [part for text in globs for each in unbraced(text) for part in re.split(r"[\s,]+", each)]
    tails = ["*" + each.lstrip("./*").replace("**/", "*") + "*" * ("*" not in each) for each in patterns]
    return not globs or any(each.startswith("!") for each in patterns) or any(fnmatch(name, e) for e in tails)


def _matches(file: Path, pattern: str) -> bool:
    """In doubt, it does."""
    if not file.is_file():
        return False
    wider = re.sub(r"\(\?<(?=\w)", "(?P<", _NOT_PYTHONS.sub("(?:.?)", pattern))
    with suppress(re.error, OSError), file.open(encoding="utf-8", errors="replace") as text:
        return bool(re.search(wider, text.read(_MOST_BYTES), re.IGNORECASE | re.MULTILINE))
    return True
