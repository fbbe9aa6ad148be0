"""What a program that runs other commands will run."""

import re
from collections.abc import Iterator

from toolcrib.policy.shell.builtins import check_variable
from toolcrib.policy.shell.options import UNKNOWN, split_options
from toolcrib.policy.shell.words import COMPUTED, GAP, Command, Word, need

APPENDED = Word("", GAP, is_open=True)
"""What xargs adds."""

_OPTIONS = {
    **dict.fromkeys(("builtin", "busybox", "eval", "noglob", "nocorrect", "nohup"), ""),
    "caffeinate": "-d -i -m -s -u -t= -w=",
    "command": "-p -v -V",
    "doas": "-n -u=",
    "env": "- -0 -i -C= -S= -u= --chdir= --ignore-environment --split-string= --unset=",
    "exec": "-c",
    "flock": "-n -o -s -u -x -E= -w= --nonblock --timeout=",
    "ionice": "-t -c= -n=",
    "nice": "-n= --adjustment= -0 -1 -2 -3 -4 -5 -6 -7 -8 -9",
    "setsid": "-c -f -w --fork --wait",
    "stdbuf": "-e= -i= -o= --error= --input= --output=",
    "sudo": "-b -E -H -k -n -S -v -g= -p= -u= --group= --non-interactive --preserve-env --user=",
    "taskset": "-c",
    "time": "-a -l -p -v -f= -o= --format= --verbose",
    "timeout": "-v -k= -s= --foreground --kill-after= --preserve-status --signal=",
    "watch": "-b -c -d -e -g -t -n= --interval=",
    "xargs": "-0 -r -t -x -a= -d= -I= -L= -n= -P= -s= --delimiter= --max-args= --max-procs= "
    "--no-run-if-empty --null",
}
"""Of each program whose operands are a command."""
_ONE_OPERAND_FIRST = {"flock", "taskset", "timeout"}
_ASSIGNING = {"env", "sudo", "time"}
_RUNNERS = {"uv", "poetry", "pdm", "pipenv", "hatch", "bundle"}
_SHELLS = {"sh", "bash", "rbash", "dash", "ash", "ksh", "zsh"}
_UNREAD = {"su", "runuser", "chroot", "nsenter", "unshare", "script", "parallel", "fish", "csh", "tcsh"}
"""These run commands too, by rules that are not known here."""
_SHELL_OPTION = re.compile(r"[-+][abcefhlmnsuvxCE]*o?|--(?:login|noprofile|norc|posix|version|help)")
_STREAM = re.compile(r"\d+|std(?:in|out|err)|tty|environ|cmdline")
_EXEC = ("-exec", "-execdir", "-ok", "-okdir")
_PIPED = "the shell line gives a shell a script that is not written out. Run its commands directly"


def inner(name: str, command: Command) -> Iterator[Command | str]:
    """Each command that it runs, or the text of each script."""
    args = command.words[1:]
    need(name not in _UNREAD, "the shell line runs a command through another program. Run it directly")
    if name in _OPTIONS:
        yield from _wrapped(name, args, command)
    elif name in _SHELLS:
        yield from _scripts(name, args, command.stdin)
    elif name in _RUNNERS and args[1:] and args[0].shape in ("run", "exec"):
        # Their options are too many to know, so with any it stays one command, as a script is.
        if args[1].is_known and not args[1].shape.startswith("-"):
            yield Command(args[1:], [], command.stdin)
    elif name == "find":
        yield from (Command(words, []) for words in _executed(args))
    elif name in ("source", ".") and args:
        need(not args[0].shape.startswith("-") and not _STREAM.fullmatch(args[0].base_name), _PIPED)


def _wrapped(name: str, args: list[Word], command: Command) -> Iterator[Command | str]:
    found, rest = split_options(args, _OPTIONS[name])
    options = dict(found)
    if name == "env" and (split := options.get("-S") or options.get("--split-string")):
        need(len(found) == 1 and re.fullmatch(r"[\w ./=:,+-]*", split.shape), UNKNOWN)
        need(split.shape.strip()[:1] not in "-", UNKNOWN)
        tail = args[2 if args[0].shape in options else 1 :]
        yield from _wrapped(name, [Word(each, each) for each in split.shape.split()] + tail, command)
        return
    start = int(name in _ONE_OPERAND_FIRST)
    while name in _ASSIGNING and start < len(rest) and "=" in rest[start].shape:
        check_variable(rest[start].shape.partition("=")[0])
        start += 1
    need(not any(each.is_open for each in rest[:start]), COMPUTED)
    rest = rest[start:]
    if name in ("eval", "watch"):
        need(all(each.is_known for each in rest), COMPUTED)
        yield _portable(name, " ".join(each.shape for each in rest))
    elif name == "xargs":
        rest = rest or [Word("echo", "echo")]
        if marker := options.get("-I"):
            need(marker.is_known and marker.shape, COMPUTED)
            rest = [_replaced(each, marker.shape) for each in rest]
        is_appended = not marker or options.keys() & {"-L", "-n", "--max-args"}
        yield Command(rest + [APPENDED] * bool(is_appended), [])
    elif rest and not (name == "command" and options.keys() & {"-v", "-V"}):
        need(name not in _ASSIGNING or rest[0].is_known, COMPUTED)  # It may hold an `=`.
        yield Command(rest, [], None if name == "sudo" and "-S" in options else command.stdin)


def _replaced(word: Word, marker: str, *, is_open: bool = False) -> Word:
    if word.is_known and marker not in word.shape:
        return word
    start = word.shape.partition(marker)[0] if word.is_known else ""
    return Word(word.written, start + GAP, is_open or word.is_open)


def _scripts(name: str, args: list[Word], stdin: Word | None) -> Iterator[str]:
    letters, rest = "", args[::-1]
    while rest and rest[-1].shape.startswith(("-", "+")):
        if (option := rest.pop().shape) in ("-", "--"):
            break
        need(_SHELL_OPTION.fullmatch(option), UNKNOWN)
        if option in ("--version", "--help"):
            return
        if not option.startswith("--"):
            letters += option
            if option.endswith("o"):
                need(rest and rest.pop().shape in ("errexit", "nounset", "pipefail", "xtrace"), UNKNOWN)
    if "c" in letters:
        need(rest and rest[-1].is_known, _PIPED)
        yield _portable(name, rest[-1].shape)
        need("s" not in letters, UNKNOWN)  # dash goes on to its input.
    elif rest and "s" not in letters:
        need(not _STREAM.fullmatch(rest[-1].base_name), _PIPED)
    else:
        script = stdin.shape if stdin else GAP
        need(GAP not in script and not (rest and not rest[-1].is_known), _PIPED)
        # A command that reads part of the script changes how the shell reads the rest.
        need(not re.search(r"\b(?:read|readarray|mapfile|head|dd|exec)\b", script), _PIPED)
        yield _portable(name, script)


def _portable(name: str, script: str) -> str:
    """For dash, `[[ a || b ]]` runs `b`."""
    need(name == "bash" or name == "zsh" or "[[ " not in script, UNKNOWN)
    return script


def _executed(args: list[Word]) -> Iterator[list[Word]]:
    """By find. From the right, so that where each `-exec` would end is known."""
    end, may_end = None, False
    for place in reversed(range(len(args))):
        word = args[place]
        need(not (word.is_open and word.may_be(*_EXEC, ";", "+")), COMPUTED)
        if word.shape in _EXEC and end:
            words = args[place + 1 : end]
            yield [
                _replaced(each, "{}", is_open=args[end].shape == "+" or each.may_be(";")) for each in words
            ]
        elif may_end and word.may_be(*_EXEC):
            # Were it `-exec`, the next word would be the program.
            need(not word.is_known and re.fullmatch(r"-\w+|[()!;]", args[place + 1].shape), COMPUTED)
        if word.shape == ";" or (word.shape == "+" and "{}" in args[place - 1].shape):
            end = place
        may_end |= word.may_be(";", "+")
