"""The ways in which bash itself turns a value into code. A variable's name is one, as in `a[$(x)]`."""

import re
from itertools import pairwise, takewhile

from toolcrib.policy.shell.options import split_options
from toolcrib.policy.shell.words import EVALUATED, GAP, Word, need

# The shell runs or expands these variables' values, or works them out as arithmetic.
_LIVE = re.compile(r"BASH\w*|PS[0-4]|PROMPT_COMMAND|SHELLOPTS|ZDOTDIR|S?RANDOM|OPTIND|HISTCMD|SECONDS")
_BINDING = {"alias", "bind", "compgen", "complete", "enable", "fc", "hash", "jobs", "let", "trap"}
"""These run a text, or bind one to a name or an event."""
_HARMLESS = {"-l", "-p", "-r"}
_ARITHMETIC = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_NAMING = {
    **dict.fromkeys(("declare", "typeset", "local", "export", "readonly"), "-g -p -r -x"),
    **dict.fromkeys(("mapfile", "readarray"), "-t -d= -n= -s= -u="),
    "read": "-r -s -a= -d= -n= -N= -p= -t= -u=",
    "unset": "-f -v",
}
"""The options of those whose operands name variables."""


def check_variable(name: str) -> None:
    need(re.fullmatch(r"\w+", name) and not _LIVE.fullmatch(name), EVALUATED)


def check_builtin(name: str, args: list[Word]) -> None:
    if name in _BINDING:
        need(name not in ("fc", "let") and all(each.shape in _HARMLESS for each in args), EVALUATED)
    elif name in ("test", "["):
        check_test(args, is_keyword=False)
    elif name in ("set", "shopt"):
        for each in takewhile(lambda word: name == "shopt" or word.shape != "--", args):
            # These turn arguments into assignments, and `!` into earlier text.
            need(each.is_known and not re.match(r"-\w*[kH]|keyword|hist", each.shape), EVALUATED)
    elif name in ("printf", "wait") and not all(each.is_number for each in args):
        is_text = args[0].shape.startswith("--")  # As in printf '--- a ---'.
        for option, value in [] if is_text else split_options(args, "-v= -n -f")[0]:
            if option == "-v":
                check_variable(value.shape)
    elif name == "getopts":
        for each in split_options(args, "")[1][1:2]:
            check_variable(each.shape)
    elif name in _NAMING:
        options, operands = split_options(args, _NAMING[name])
        for each in operands + [value for option, value in options if option == "-a"]:
            variable, _, assigned = each.shape.partition("=")
            check_variable(variable.removesuffix("+"))
            # If the variable is an array, a value in brackets is expanded again.
            need(name == "export" or not assigned.startswith(("(", GAP)), EVALUATED)


def check_test(words: list[Word], *, is_keyword: bool) -> None:
    """`-v` reads a subscript, and `[[` compares numbers as arithmetic. `[` finds its operators only late."""
    for left, right in pairwise(words):
        if left.written == "-v" if is_keyword else left.may_be("-v"):
            need(right.is_known and "[" not in right.shape, EVALUATED)
        if is_keyword and (left.written in _ARITHMETIC or right.written in _ARITHMETIC):
            need(left.is_number or right.is_number, EVALUATED)
    is_split = not is_keyword and any(each.is_open and each.may_be("-v") for each in words)
    need(not is_split, "the shell line tests a value that may become several words. Put it in double quotes")
