"""The files and addresses that a shell line names. It goes by the words, so a script can hide any."""

import glob
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from toolcrib.base.errors import ToolcribError, needs_extra

Command = dict[str, Any]

OPEN_NOTHING = frozenset(("echo", "printf", "ls", "cd", "test", "[", "mkdir", "du", "wc", "stat", "which"))
_MOST_PATHS = 5000
_BRACES = re.compile(r"(?<!\$)\{([^{}]*,[^{}]*)\}")
_HOME = re.compile(r"^\$(HOME|\{HOME\})(?=/|$)")
_WILDCARD = re.compile(r"[*?[]")
_MAY_BE_ADDRESS = re.compile(r"\w+://|[\w-]+(\.[\w-]+)+(:\d+)?(/|$)|localhost|.*[$`]")
_LOOPBACK = re.compile(r"(https?://)?(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)")


@lru_cache
def commands_in(line: str) -> list[Command]:
    """Raises `UndecidedError`."""
    with needs_extra("policy"):
        from toolcrib.policy.shell.commands import commands  # Only a shell line pays for the parser.

    return commands(line)


def absolute(cwd: Path, path: str) -> Path:
    return cwd / os.path.expanduser(path)  # noqa: PTH111 - that of `Path` raises for an unknown user


def paths_in(line: str, cwd: Path) -> list[str]:
    """Each as it is named and with its links resolved, from any folder that the line changes to."""
    folders = [cwd]
    for command in commands_in(line):
        if command["name"] in ("cd", "pushd"):
            folders.append(absolute(folders[-1], _HOME.sub("~", command["words"][-1])))
    found = (
        path for each in commands_in(line) for cwd in dict.fromkeys(folders) for path in _paths(each, cwd)
    )
    paths = list(islice(found, _MOST_PATHS + 1))
    if len(paths) > _MOST_PATHS:
        raise ToolcribError(f"The line names over {_MOST_PATHS:,} files. Name their folder instead.")
    return sorted({form(each) for each in paths for form in (os.path.normpath, os.path.realpath)})


def addresses_in(line: str) -> Iterator[str]:
    """What curl and wget fetch from other machines. One that is not written out is given as it stands."""
    for command in commands_in(line):
        if command["name"] in ("curl", "wget") and not {"--help", "--version"}.issuperset(
            command["words"][1:]
        ):
            words = [each for each in command["words"][1:] if not each.startswith("-")]
            urls = [each for each in words if re.match(r"\w+://", each)]
            hosts = list(filter(_MAY_BE_ADDRESS.match, words))
            outside = [each for each in urls if not _LOOPBACK.match(each)]
            guessed = [each for each in hosts if not _LOOPBACK.match(each)][-1:]
            yield from outside or guessed or ([] if hosts else [" ".join(command["words"])])


def _paths(command: Command, cwd: Path) -> Iterator[Path]:
    args, files = (_known(command[key]) for key in ("args", "redirects"))
    words, redirects = command["words"], command["redirects"]
    if command["name"] in OPEN_NOTHING and type(redirects) is list:
        words = words[len(words) - len(redirects) :] if redirects else []
    for word in words:
        is_literal = word in args or word in files
        if word.startswith(("--exclude", "--ignore")) or "://" in word.removeprefix("file://"):
            continue
        # A path may follow a name, as in `--file=a`, `-d@a` and `HEAD:a`.
        for name in {word, re.split(r"[=@:]", word)[-1]}:
            for each in [name] if is_literal else _unbraced(_HOME.sub("~", name)):
                yield from _matching(cwd, each, is_pattern=not is_literal, is_file=word in files)


def _matching(cwd: Path, name: str, *, is_pattern: bool, is_file: bool) -> Iterator[Path]:
    """A word that is no file yet counts only if it looks like a path."""
    path, has_wildcard = absolute(cwd, name), _WILDCARD.search(name)
    if has_wildcard and is_pattern:
        yield from (cwd / each for each in glob.iglob(str(absolute(Path(), name)), root_dir=cwd))  # noqa: PTH207 - that of `Path` matches hidden files
    looks_like_one = not has_wildcard and re.fullmatch(r"\S*/\S*|\.\w\S*", name)
    if name and len(name) < 1000 and (is_file or looks_like_one or os.path.lexists(path)):
        yield path


def _known(values: Any) -> set[str]:
    return {each for each in values if type(each) is str} if isinstance(values, list) else set()


def _unbraced(word: str) -> Iterator[str]:
    if not (braces := _BRACES.search(word)):
        yield word
        return
    for choice in braces[1].split(","):
        yield from _unbraced(word[: braces.start()] + choice + word[braces.end() :])
