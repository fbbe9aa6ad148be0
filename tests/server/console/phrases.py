"""Every English phrase that the console can show, found in its source."""

import ast
from pathlib import Path

from jinja2 import nodes

from toolcrib.server.console import labels
from toolcrib.server.console.rendering import environment

FOLDER = Path(labels.__file__).parent


def phrases():
    found = [text for kind in labels.LABELS.values() for text in kind.values()]
    for path in sorted(FOLDER.glob("templates/*.html")):
        for call in environment().parse(path.read_text(encoding="utf-8")).find_all(nodes.Call):
            if getattr(call.node, "name", "") == "_":
                found.append(call.args[0].value)
    for path in sorted(FOLDER.rglob("*.py")):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call):
                said = call.args[:1] if getattr(call.func, "attr", "") == "translate" else []
                said += [keyword.value for keyword in call.keywords if keyword.arg == "notice"]
                found += [each.value for each in said if isinstance(each, ast.Constant)]
    return list(dict.fromkeys(found))
