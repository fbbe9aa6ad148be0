"""The credential files that a search of a folder would show lines of, though its call does not name them."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import translate
from itertools import islice
from pathlib import Path

from toolcrib.base.own_files import CREDENTIAL_FILES

_MOST_FILES = 200_000
_MOST_BYTES = 1_000_000


def credentials_shown(folder: Path, pattern: str, filters: Sequence[str]) -> Iterator[str]:
    """A search skips what git ignores, unless it has `filters` for names."""
    is_credential = re.compile("|".join(map(translate, CREDENTIAL_FILES)), re.IGNORECASE).match
    for name in islice(_files(folder, with_ignored=bool(filters)), _MOST_FILES):
        if not any(map(is_credential, name.split("/"))):
            continue
        if all(_may_admit(each, name) for each in filters) and _matches(folder / name, pattern):
            yield str(folder / name)


def _files(folder: Path, *, with_ignored: bool) -> Iterator[str]:
    listing = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--exclude-standard"]
    try:
        for more in (["--cached"], ["--ignored", "--directory"])[: 1 + with_ignored]:
            listed = subprocess.run([*listing, *more], cwd=folder, capture_output=True, check=True)
            yield from os.fsdecode(listed.stdout).split("\0")
    except (OSError, subprocess.CalledProcessError):  # It is no repository, so nothing is ignored.
        for parent, _, names in os.walk(folder):
            yield from (f"{parent}/{name}".removeprefix(f"{folder}/") for name in names)


def _may_admit(glob: str, name: str) -> bool:
    """Only a plain ending, as in `src/*.py` or `*.{ts,tsx}`, is known to keep a file out."""
    endings = re.fullmatch(r"[\w./*-]*\*\.(\w+|\{[\w,]+\})", glob)
    return not endings or name.lower().rpartition(".")[2] in endings[1].lower().strip("{}").split(",")


def _matches(file: Path, pattern: str) -> bool:
    if not file.is_file():
        return False
    with suppress(re.error, OSError), file.open(encoding="utf-8", errors="replace") as text:
        # Python would read some of the agents' own syntax as other text.
        is_foreign = "[:" in pattern or "\\<" in pattern
        return is_foreign or bool(re.search(pattern, text.read(_MOST_BYTES), re.IGNORECASE | re.MULTILINE))
    return True
