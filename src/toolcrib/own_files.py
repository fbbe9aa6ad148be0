"""The files that this process's registries are made from or keep. No toolkit reaches them.

The list is the process's, because a toolkit is made apart from any registry. It only ever grows.
"""

import os
from os import PathLike

_own: set[str] = set()
"""Real paths in folded case, since some file systems ignore it."""


def protect(path: str | PathLike[str]) -> None:
    _own.add(os.path.realpath(path).casefold())


def is_own(real_path: str) -> bool:
    """Also true of a companion, such as a SQLite file's log: the same name, a dash, and more."""
    folded = real_path.casefold()
    dashes = (place for place in range(folded.rfind(os.sep) + 1, len(folded)) if folded[place] == "-")
    return folded in _own or any(folded[:place] in _own for place in dashes)
