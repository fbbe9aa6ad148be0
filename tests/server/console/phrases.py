"""Every phrase that the console can show, found in its source."""

import ast
from pathlib import Path

from jinja2 import nodes

from toolcrib.base.messages import Phrase
from toolcrib.server.console import labels
from toolcrib.server.console.rendering import environment

FOLDER = Path(labels.__file__).parent


def phrases():
    found = [text for kind in labels.LABELS.values() for text in kind.values()]
    found += [notice.value for notice in labels.Notice]
    for path in sorted(FOLDER.glob("templates/*.html")):
        for call in environment().parse(path.read_text(encoding="utf-8")).find_all(nodes.Call):
            if getattr(call.node, "name", "") == "_":
                found.append(Phrase(*(each.value for each in call.args)))
    for path in sorted(FOLDER.rglob("*.py")):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(
                ("request.translate", "self.translate")
            ):
                found.append(Phrase(*(each.value for each in call.args)))
    return list(dict.fromkeys(found))
