"""The declared messages: their translations, their use, and the codes that are stored."""

import ast
import string
from collections import defaultdict
from pathlib import Path

import pytest

from toolcrib.base import reasons
from toolcrib.base.messages import Message
from toolcrib.review import reasons as review_reasons

SOURCE = Path(reasons.__file__).parents[1]
STORED_CODES = Path(__file__).with_name("reason_codes.txt")


def declared(module):
    """Each message of a module, with the name by which the source reaches it."""
    for name, value in vars(module).items():
        for each in value.values() if isinstance(value, dict) else [value]:
            if isinstance(each, Message):
                yield name, each


def placeholders(text):
    return {name for _, name, _, _ in string.Formatter().parse(text) if name}


@pytest.fixture(scope="module")
def names_used():
    """For each file of reasons, the names that the source reads from it."""
    used = defaultdict(set)
    for path in SOURCE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        modules = {
            alias.asname or alias.name: f"{node.module}.{alias.name}"
            for node in nodes
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for node in nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                used[modules.get(node.value.id)].add(node.attr)
        if "toolcrib.base.messages.Message" in modules.values():
            used["declaring"] |= {
                path for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Message"
            }
    return used


@pytest.mark.parametrize("module", [reasons, review_reasons])
def test_english_text_has_chinese_that_needs_no_other_values(module):
    for _, message in declared(module):
        english, chinese = message.phrase
        assert bool(english) == bool(chinese), message.code
        assert placeholders(chinese) <= placeholders(english), message.code


@pytest.mark.parametrize("module", [reasons, review_reasons])
def test_every_code_is_used(module, names_used):
    used = {message.code for name, message in declared(module) if name in names_used[module.__name__]}
    assert {message.code for _, message in declared(module)} - used == set()


def test_no_other_file_declares_messages(names_used):
    assert names_used["declaring"] == {Path(reasons.__file__), Path(review_reasons.__file__)}


def test_stored_codes_stay_as_they_are():
    codes = {message.code for _, message in declared(reasons)}
    known = set(STORED_CODES.read_text(encoding="utf-8").split())
    assert known - codes == set(), "Stores and clients hold these codes: put them back."
    assert codes - known == set(), f"Add these new codes to {STORED_CODES.name}."
