"""Random shell lines made of stub programs, and what real bash does with them."""

import os
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

# One write for each run, since stubs in a pipe share the log.
_STUB = """#!/bin/sh
line="${0##*/}"; for each; do line="$line\037$each"; done
printf '%s\036' "$line" >>"$LOG"
echo p3
"""
PROGRAMS = ("bash", "sh", "cat", "env", "find", "nice", "nohup", "stdbuf", "timeout", "xargs")
_VARIABLES = {"P": "p4", "TWO": "u v", "NONE": "", "CODE": "a[$(p5)]", "TEST": "-v a[$(p5)]"}

# Each <kind> is replaced by one of its forms. The second group of forms is tried less often.
_FORMS = {
    "line": (
        [
            *["<simple>"] * 8,
            *(f"<line>{joint}<line>" for joint in (" && ", "; ", "\n", " | ", " || ", " |& ", " # p5\n")),
            *(
                "( <line> )",
                "{ <line>; } <redirect>",
                "(<line>) <redirect>",
                "! <simple>",
                "A=<word>; <line>",
            ),
            *("if <line>; then <line>; else <line>; fi", "for A in <word> <word>; do <line>; done"),
            *(
                "while <line>; do break; done <redirect>",
                "case <word> in a|<word>) <line>;; *) <line>;; esac",
            ),
            *("[ -n <word> ] && <line>", "[[ <word> == <word> ]] || <line>", "export A=<word>; <line>"),
            *("<simple> <<'E'\n<body>\nE\n<line>", "<simple> <<E | <simple>\n<body>\nE\n<line>"),
            *("<simple> <<-E && <simple>\n\t<body>\n\tE\n<line>", "bash <<'E'\n<line>\nE\n<line>"),
            *("sh -c <script>", "bash -ec <script> <word>", "eval <script>", "bash <<< <script>"),
        ],
        [
            *("echo p5 | sh", "((CODE))", "[[ CODE -eq <word> ]]", "[ $TEST ]", "let CODE", "OPTIND=$CODE"),
            *('read "$CODE" <<< a', 'printf -v "$CODE" a', "declare -i A=CODE", "trap p5 EXIT", "coproc p5"),
            *("f() { <line>; }; f", "PS4='$(p5)'; set -x; :", "BASH_ENV='$(p5)' bash -c :", ". <(echo p5)"),
            *("bash <<E\n<line>\nE\n", "<simple> <<E\n<body>\nE\\\n\np5\nE\n", "sh -c '[[ a || p5 ]]'"),
            *("time <line>", "<line> &\n<line>", "<simple>\n\\p5", "<simple> &>o1 p5", "<redirect>"),
            *("A=(<word> <word>); <line>", "[[ <word> -eq <word> ]]", "[ <word> <word> ]", "unset <word>"),
        ],
    ),
    "simple": (
        [
            *["<name> <word>", "<name> <word> <word>", "<name>"] * 3,
            *("<name> <word> <redirect> <word>", "<redirect> <name>", "A=<word> <name> \\\n  <word>"),
            *["<wrapper> <name> <word>", "<wrapper> <wrapper> <name> <word>"] * 2,
            *("find . -name a.x -exec <name> {} <word> \\;", "find a.x -exec <name> <word> {} +"),
        ],
        ["find <word> <word> <name> <word>", "<wrapper> <word> <name>", "<word> <word>"],
    ),
    "wrapper": (
        [
            *("env", "env -u B A=1", "nice -n 1", "nohup", "timeout 9", "stdbuf -oL", "command", "time -p"),
            *("xargs", "xargs -n1", "xargs -I{}", "env -S 'p2 a'", "env --", "eval"),
        ],
        ["xargs -I p1", "env -Snice", "xargs -i", "builtin eval", "exec", "env A=$TWO", "env -S '' "],
    ),
    "name": (
        ["p1", "p2", "\\p1", "'p2'", 'p"1"', "../bin/p2"],
        [
            "$P",
            '"$P"',
            "$(p1)",
            "`p1`",
            "p{1,2}",
            "../bin/p[5]",
            "p\\\n5",
            "$'\\x705'",
            "$NONE p5",
            "~/bin/p1",
        ],
    ),
    "word": (
        [
            *(
                "a",
                "-b",
                "--c=d",
                "文件",
                "'e f'",
                '"g; p5"',
                "'$(p5)'",
                "h\\ i",
                "''",
                "j#k",
                "{}",
                '"\\$\\a"',
            ),
            *("$TWO", '"$TWO"', "$NONE", "${P%4}", '"$@"', "*.x", "{l,m}", "~", "A=~/n", "$((1+2))", "$?"),
            *("<word><word>", '"$(<line>)"', "$(<line>)", "`<name> a`", "<(<simple>)", "$'a\\tb'"),
            "\"$(cat <<'E'\n<body>\nE\n)\"",
        ],
        [
            *(
                "${NONE:-`p5`}",
                "${NONE:-$(p5)}",
                "$((CODE))",
                "$[CODE]",
                "${P:CODE}",
                "${P[CODE]}",
                "${!CODE}",
            ),
            *(
                "${CODE@P}",
                "a\\\nb",
                '"$\\\n(p5)"',
                "\"${NONE:-'$(p5)'}\"",
                "`p1 \\`p5\\``",
                "CODE",
                '"$CODE"',
            ),
            *("-exec", "\\;", "-v", "[ab].x", "{1..2}", "$", "a\rb", "\\ ", "!", "]]", "}", "=~", "~+"),
        ],
    ),
    "redirect": (
        [">o1", ">> o2", "2>&1", "2>'o 3'", "<a.x", '>"$P"', "<<< <word>", ">|o4", "3<>o5"],
        [">&o6", ">&'$(p5)'", "{A}>o7", ">o<word>", "&>o8", "2>&-", ">&-p5"],
    ),
    "body": (
        ["p5 a", "it's (", "$(<simple>)", "`p5`", "\\$(p5)", '"$TWO"', "中文", "<body>\n<body>"],
        [" E", "E ", "E)", "a\\", "\tE", "'$(p5)'", "# `p5`", ""],
    ),
}
_SLIPS = [*" \n\t;&|()'\"\\`#{}$!=-", "\\\n", "$(", " p5 ", "<<", "\r"]


def line(chance: random.Random, kind: str = "line", depth: int = 0) -> str:
    if kind == "script":
        return "'" + line(chance, "line", depth).replace("'", "'\\''") + "'"
    forms = _FORMS[kind][chance.random() < 0.05]
    form = chance.choice(forms[:3] if depth > 3 else forms)
    return re.sub(r"<([a-z]+)>", lambda found: line(chance, found[1], depth + 1), form)


def with_a_slip(chance: random.Random, text: str) -> str:
    place = chance.randrange(len(text))
    return text[:place] + chance.choice(["", chance.choice(_SLIPS)]) + text[place + chance.randrange(2) :]


class Bash:
    """Its PATH has only the stubs and a few programs that run others."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._work, programs = folder, folder / "work", folder / "bin"
        programs.mkdir()
        for name in ("p1", "p2", "p3", "p4", "p5"):
            (programs / name).write_text(_STUB)
            (programs / name).chmod(0o755)
        for name in PROGRAMS:
            (programs / name).symlink_to(shutil.which(name) or name)

    def run(self, text: str) -> tuple[list[list[str]], set[str]]:
        """Each stub that ran with its arguments, and the files that were made."""
        shutil.rmtree(self._work, ignore_errors=True)
        self._work.mkdir()
        for each in (given := [log := self._work / ".log", self._work / "a.x", self._work / "b.x"]):
            each.touch()
        places = {"PATH": f"{self._folder}/bin", "HOME": str(self._folder), "LOG": str(log)}
        with subprocess.Popen(
            ["bash", "-c", "--", text],
            cwd=self._work,
            env=_VARIABLES | places,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as bash:
            try:
                bash.communicate(timeout=10)
            except subprocess.TimeoutExpired:  # A slip can make a loop endless.
                os.killpg(bash.pid, signal.SIGKILL)
                raise
        runs = log.read_bytes().decode(errors="replace").split("\036")[:-1]
        return [each.split("\037") for each in runs], {e.name for e in self._work.iterdir() if e not in given}


def unforeseen(found: list[dict], runs: list[list[str]], files: set[str]) -> list:
    """What happened that the commands found do not allow for."""
    return [
        *(run for run in runs if not any(c["name"] == run[0] and _fits(c["args"], run[1:]) for c in found)),
        *(file for file in files if not any(_may_hold(c["redirects"], file) for c in found)),
    ]


def _may_hold(values, file: str) -> bool:
    return not isinstance(values, list) or any(type(e) is not str or Path(e).name == file for e in values)


def _fits(claimed, args: list[str]) -> bool:
    if not isinstance(claimed, list):
        return True
    fixed = getattr(claimed, "fixed", None)
    pattern = "".join(
        re.escape(f"{each}\037")
        if type(each) is str
        else ("[^\037]*\037" if fixed is None or place < fixed else "(?:[^\037]*\037)*")
        for place, each in enumerate(claimed)
    )
    return bool(re.fullmatch(pattern, "".join(f"{each}\037" for each in args)))
