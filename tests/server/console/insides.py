"""What the console's tests need of its insides: its routes and phrases, and states that are slow to reach."""

import ast
import re
from pathlib import Path

from jinja2 import nodes

from toolcrib.base.messages import Phrase
from toolcrib.review.findings import RULES
from toolcrib.server.console import labels
from toolcrib.server.console.app import PAGES
from toolcrib.server.console.labels import LABELS
from toolcrib.server.console.language import Translator
from toolcrib.server.console.pages import sign_on
from toolcrib.server.console.passwords import hashed
from toolcrib.server.console.rendering import environment
from toolcrib.store.history import spending
from toolcrib.store.log.counts import OUTCOMES, count_calls
from toolcrib.store.log.records import CallRow, first_id_at
from toolcrib.store.writer import save_rows
from toolcrib.tools.definitions.building import build_tool

__all__ = ["LABELS", "OUTCOMES", "PAGES", "RULES", "Translator", "hashed", "sign_on", "spending"]

FOLDER = Path(labels.__file__).parent


def phrases():
    """Every one that the console can show, found in its source."""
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


def past_call(at, number=0, *, tool="t", principal="a", status="ok", ms=1, arguments="", repairs=""):
    id = f"{first_id_at(at)}{number:012x}"
    return CallRow(id, tool, "1", "low", principal, status, ms, arguments, repairs, *[""] * 4)


def put_on_record(registry, *calls):
    save_rows(registry._runtime.store.database, list(calls))


def counts_between(registry, start, end):
    return count_calls(registry._runtime.store.database, start, end)


def offer(registry, description):
    """The tool `crm`, as from an upstream: a change to it is held for review."""
    definition = {"name": "crm", "description": description, "parameters": {"type": "object"}}
    tool = build_tool(definition, lambda: 1, {}, registry._runtime.limits)
    registry._runtime.registrar.add([tool], replace=True, hold=lambda *_: True)
