"""The files and addresses that a shell line names. It goes by the words, so a script can hide any."""

import glob
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, pairwise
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
_LOOPBACK = re.compile(r"(https?://)?(localhost|127\.0\.0\.1|\[::1\])(:(\d+|\$\w+))?(/|$)")
_TAKES_VALUE = re.compile(r"-[doFHXuw]|--(data[\w-]*|form|header|json|output|request|user|write-out)")
_CHANGE_OPERANDS = ("rm", "rmdir", "mv", "tee", "touch", "truncate", "mkdir")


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
    found = (path for cwd in _folders(line, cwd) for each in commands_in(line) for path in _paths(each, cwd))
    if len(paths := list(islice(found, _MOST_PATHS + 1))) > _MOST_PATHS:
        raise ToolcribError(f"The line names over {_MOST_PATHS:,} files. Name their folder instead.")
    return sorted({_printable(form(each)) for each in paths for form in (os.path.normpath, os.path.realpath)})


def writes_in(line: str, cwd: Path) -> list[str]:
    """Where its redirections and the usual file commands lead. One that starts with a variable stays so."""
    words = [_HOME.sub("~", each) for command in commands_in(line) for each in _written(command)]
    known = [each for word in words for each in unbraced(word) if not each.startswith("/dev/")]
    return sorted(
        {
            each if each.startswith(("$", "`")) else _printable(os.path.realpath(absolute(folder, each)))
            for folder in _folders(line, cwd)
            for each in known
        }
    )


def addresses_in(line: str) -> Iterator[str]:
    """What curl and wget fetch from other machines. One that is not written out is given as it stands."""
    for words in (each["words"] for each in commands_in(line) if each["name"] in ("curl", "wget")):
        operands = [each for before, each in pairwise(words) if not _TAKES_VALUE.fullmatch(before)]
        hosts = [each for each in operands if not each.startswith("-") and _MAY_BE_ADDRESS.match(each)]
        outside = [each for each in hosts if not _LOOPBACK.match(each)]
        is_hidden = not hosts and not {"--help", "--version"}.issuperset(words[1:])
        yield from (
            [each for each in outside if "://" in each] or outside[-1:] or [" ".join(words)] * is_hidden
        )


def _folders(line: str, cwd: Path) -> list[Path]:
    folders = [cwd]
    for words in (each["words"] for each in commands_in(line) if each["name"] in ("cd", "pushd")):
        given = next((each for each in words[1:] if not each.startswith("-")), "~")
        folders.append(absolute(folders[-1], _HOME.sub("~", given)))
    return list(dict.fromkeys(folders))


def _written(command: Command) -> list[str]:
    args, files = _split(command)
    operands, name = [each for each in args if not each.startswith("-")], command["name"]
    if name in ("cp", "ln", "mv"):  # The last may be a folder, into which the others go.
        files += (f"{operands[-1]}/{Path(each).name}" for each in operands[:-1])
    is_in_place = name == "sed" and any(each.startswith(("-i", "--in-place")) for each in args)
    return files + (operands[-1:] if is_in_place else operands * (name in _CHANGE_OPERANDS))


def _split(command: Command) -> tuple[list[str], list[str]]:
    """Its arguments and its redirections, as they are written."""
    words, files = command["words"][1:], command["redirects"]
    count = sum(1 for _ in files) if isinstance(files, list) else 1
    return words[: len(words) - count], words[len(words) - count :]


def _paths(command: Command, cwd: Path) -> Iterator[Path]:
    (args, files), literals = _split(command), _known(command["args"]) | _known(command["redirects"])
    for word in files if command["name"] in OPEN_NOTHING else args + files:
        if word.startswith(("--exclude", "--ignore")) or "://" in word.removeprefix("file://"):
            continue
        # A path may follow a name, as in `--file=a`, `-d@a` and `HEAD:a`.
        for name in {word, re.split(r"[=@:]", word)[-1]}:
            for each in [name] if word in literals else unbraced(_HOME.sub("~", name)):
                yield from _matching(cwd, each, is_pattern=word not in literals, is_file=word in files)


def _matching(cwd: Path, name: str, *, is_pattern: bool, is_file: bool) -> Iterator[Path]:
    """A word that is no file yet counts only if it looks like a path."""
    path, has_wildcard = absolute(cwd, name), _WILDCARD.search(name)
    if has_wildcard and is_pattern:
        yield from (cwd / each for each in glob.iglob(str(absolute(Path(), name)), root_dir=cwd))  # noqa: PTH207 - that of `Path` matches hidden files
    looks_like_one = not has_wildcard and re.fullmatch(r"\S*/\S*|\.env\S*", name)
    if name and len(name) < 1000 and (is_file or looks_like_one or os.path.lexists(path)):
        yield path


def _printable(path: str) -> str:
    """A file's name need not be UTF-8."""
    return path.encode(errors="replace").decode()


def _known(values: Any) -> set[str]:
    return {each for each in values if type(each) is str} if isinstance(values, list) else set()


def unbraced(word: str) -> Iterator[str]:
    if not (braces := _BRACES.search(word)):
        yield word
        return
    for choice in braces[1].split(","):
        yield from unbraced(word[: braces.start()] + choice + word[braces.end() :])
