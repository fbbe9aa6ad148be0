"""Every phrase that the console can show, found in its source."""

import ast
import re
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
            name = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            if re.fullmatch(r"(self|.*request)\.(translate|refusal)", name):
                texts = [each.value for each in call.args[-2:] if isinstance(each, ast.Constant)]
                found += [Phrase(*texts)] if texts else []
    return list(dict.fromkeys(found))
