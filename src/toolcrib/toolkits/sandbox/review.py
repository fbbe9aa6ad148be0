"""A review of code for the approver, made without running it.

The review informs a person. It is easy to mislead, and nothing depends on it: the sandbox is the guard.
"""

import ast
import io
import re
import shlex
from collections.abc import Iterable, Iterator

from toolcrib.base.text import is_hidden, visible
from toolcrib.toolkits.results import shortened
from toolcrib.toolkits.sandbox.runs import UNPARSABLE

_PYTHON_RISKS = {
    "runs generated code": r"(builtins\.)?(eval|exec|compile|__import__)"
    r"|(importlib|pickle|marshal|runpy)\..+",
    "starts or stops programs": r"(subprocess|pty|multiprocessing)\..+"
    r"|os\.(system|popen|fork|kill|exec|spawn)\w*",
    "uses the network": r"(socket|urllib\.request|http|requests|httpx\d?|aiohttp|smtplib|ftplib)\..+",
    "uses files": r"(io\.|os\.)?open|shutil\..+|os\.(remove|rename|chmod)"
    r"|.*\.(unlink|rmdir|(read|write)_(text|bytes))",
    "reads the environment": r"os\.(environ(\..+)?|getenv)",
    "reaches into the interpreter": r"ctypes\..+|globals|.*\.__(subclasses|globals|builtins|bases|code)__",
}
_BASH_RISKS = {
    "runs generated code": r"eval|source|exec|(ba|da|z)?sh|python[\d.]*|perl|node|base64",
    "uses the network": r"curl|wget|nc|ncat|ssh|scp|rsync|telnet|pip\d?|npm|apt(-get)?",
    "removes or alters files": r"rm|rmdir|shred|dd|mkfs.*|truncate|mv|chmod|chown",
    "acts on privileges or processes": r"sudo|su|mount|chroot|unshare|nsenter|kill|pkill|killall",
    "reads the environment": r"env|printenv",
}
# Words after which another command starts.
_LEADS = re.compile(r"[!{]|do|elif|else|env|exec|if|nohup|sudo|then|time|timeout|until|while|xargs")
_KEYWORDS = re.compile(r"[!{}]|do|done|elif|else|fi|for|if|then|until|while")


def review_python(code: str) -> str:
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except UNPARSABLE as error:
        return f"Not reviewed: the code cannot be parsed ({visible(str(error))})."
    modules: list[str] = []
    meanings: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
            meanings |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            modules += [f"{node.module}.*" if node.names[0].name == "*" else node.module or "."]
            meanings |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    used = [node for node in nodes if isinstance(node, ast.Name | ast.Attribute)]
    names = [(_dotted(node, meanings), node.lineno) for node in used]
    return _report("Imports", modules, _risks(names, _PYTHON_RISKS), code)


def _dotted(node: ast.expr, meanings: dict[str, str]) -> str:
    attributes: list[str] = []
    while isinstance(node, ast.Attribute) and len(attributes) < 8:
        attributes.insert(0, node.attr)
        node = node.value
    return ".".join([meanings.get(node.id, node.id) if isinstance(node, ast.Name) else "(...)", *attributes])


def review_bash(command: str) -> str:
    try:
        programs = list(_programs(command))
    except ValueError as error:
        return f"Not reviewed: the command cannot be parsed ({error})."
    return _report("Programs", [name for name, _ in programs], _risks(programs, _BASH_RISKS), command)


def _programs(command: str) -> Iterator[tuple[str, int]]:
    stream = io.StringIO(re.sub(r"(?m)^\s*?#.*|\\(?=\n)", "", command))
    words = shlex.shlex(stream, posix=True, punctuation_chars=";&|()`\n")
    words.whitespace, words.commenters, words.whitespace_split = " \t\r", "", True
    starting, line = True, 1
    for word in words:
        if re.fullmatch(r"[;&|()`\n]+", word):
            starting = True
        elif starting and not re.match(r"\w+=|-|\d+$", word):
            if not _KEYWORDS.fullmatch(word):
                yield word.rpartition("/")[2], line
            starting = bool(_LEADS.fullmatch(word))
        yield from ((inner, line) for inner in re.findall(r"(?:\$\(|`)\s*([\w.-]+)", word))
        line += word.count("\n")


def _risks(names: Iterable[tuple[str, int]], patterns: dict[str, str]) -> list[str]:
    found = dict.fromkeys(
        f"line {line}: {name} {risk}"
        for name, line in sorted(names, key=lambda pair: pair[1])
        for risk, pattern in patterns.items()
        if re.fullmatch(pattern, name)
    )
    return list(found)


def _report(title: str, names: list[str], risks: list[str], source: str) -> str:
    if any(map(is_hidden, source.replace("\r\n", "\n"))):
        risks.insert(0, "invisible or direction-changing characters")
    lines = [f"{title}: {shortened(', '.join(dict.fromkeys(names)), 500) or 'none'}."]
    lines += [f"Risky: {shortened(risk, 200)}." for risk in risks[:20]] or ["No risky calls found."]
    if len(risks) > 20:
        lines.append(f"And {len(risks) - 20} more.")
    return visible("\n".join(lines))
