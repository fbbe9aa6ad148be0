"""The forms that try a call or change one: from their fields to arguments, and back."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from toolcrib.base.text import is_hidden, visible
from toolcrib.server.console.rendering import as_json
from toolcrib.server.console.schemas import Parameter
from toolcrib.tools.arguments.repairing import repair
from toolcrib.tools.arguments.rules import TYPE_NAMES, Rules
from toolcrib.tools.definitions.tool import ToolVersion

_ESCAPE = re.compile(r"\\u\{((?:10|[0-9A-F])?[0-9A-F]{4})\}")


def arguments_from(form: Mapping[str, str], parameters: list[Parameter]) -> dict[str, Any]:
    """What the fields say. An empty one is left out, and judging the rest is the pipeline's business."""
    return {
        each.path: _value(text, each)
        for each in parameters
        if each.control and (text := _unix(form.get(each.key, "")))
    }


def form_from(arguments: object, parameters: list[Parameter]) -> dict[str, str]:
    """The fields that would make these arguments. A secret's is never to be shown."""
    given = arguments if isinstance(arguments, Mapping) else {}
    return {
        each.key: _text(value, each)
        for each in parameters
        if each.control and (value := given.get(each.path)) is not None
    }


def fits_form(arguments: object, parameters: list[Parameter]) -> bool:
    """Whether the fields can send just these. They cannot say null, empty text or an undeclared name."""
    form = form_from(arguments, parameters)
    again = arguments_from({key: text for key, text in form.items() if "\0" not in text}, parameters)
    return json.dumps(again, sort_keys=True) == json.dumps(arguments, sort_keys=True)


def spelt_form_from(shown: Mapping[str, Any], parameters: list[Parameter]) -> dict[str, str]:
    """`form_from` for someone else's arguments. What a field would hide or alter is spelt out."""
    controls = {each.key: each.control for each in parameters}
    return {key: _spelt(text, controls[key]) for key, text in form_from(shown, parameters).items()}


def changes_from(
    form: Mapping[str, str], shown: Mapping[str, Any], parameters: list[Parameter]
) -> dict[str, Any]:
    """The arguments whose fields no longer say what was `shown`. An emptied one is empty text, or null."""
    before, changes = form_from(shown, parameters), dict[str, Any]()
    for each in parameters:
        if each.key in form and (text := _unspelt(form[each.key], each.control)) != before.get(each.key, ""):
            changes[each.path] = _value(text, each) if text or each.control == "text" else None
    return changes


def wrong_names(tool: ToolVersion, arguments: dict[str, Any], most_depth: int) -> set[str]:
    """The parameters for which a call was `invalid`. Its refusal names them only in prose."""
    rules, handler = Rules(tool.spec.definition.parameters), tool.spec.handler
    with suppress(Exception):  # Whatever else is raised, the refusal has told of, and it is no one field's.
        with rules.trial(len(as_json(arguments))):
            arguments = repair(rules.root, arguments, most_depth)[0]
            if not rules.root.accepts(arguments):
                parts = rules.root.parts_for(arguments)
                required: set[str] = {name for part in parts for name in part.schema.get("required", ())}
                return required.difference(arguments) | {
                    name
                    for name, value in arguments.items()
                    if not all(node.accepts(value) for part in parts for node in part.inside(name))
                }
        try:
            if handler and handler.build:
                handler.build(arguments)
        except ValidationError as error:
            return {str(problem["loc"][0]) for problem in error.errors() if problem["loc"]}
    return set()


def _unix(text: str) -> str:
    """A browser sends every line break as CR LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _spelt(text: str, control: str) -> str:
    if control == "choice":
        return text
    # Text that only looks like an escape has its backslash spelt out, so that it is read back as it was.
    return visible(_ESCAPE.sub(lambda found: r"\u{005C}" + found[0][1:], text))


def _unspelt(text: str, control: str) -> str:
    def character(escape: re.Match[str]) -> str:
        meant = chr(int(escape[1], 16))
        return meant if is_hidden(meant) or meant in "\\\n" else escape[0]

    return text if control == "choice" else _ESCAPE.sub(character, _unix(text))


def _text(value: object, parameter: Parameter) -> str:
    """As JSON, but text goes without quotes wherever `_value` would still read it as that text."""
    if not isinstance(value, str) or parameter.control == "choice":
        return as_json(value)
    is_whole = value and _unix(value) == value and not (parameter.control == "line" and "\n" in value)
    return (
        value
        if parameter.control == "text" or (is_whole and _value(value, parameter) == value)
        else as_json(value)
    )


def _value(text: str, parameter: Parameter) -> Any:
    if parameter.control in ("text", "secret") and parameter.type == "string":
        return text
    try:
        value = json.loads(text, parse_float=_number, parse_constant=str)
    except (ValueError, ArithmeticError, RecursionError):
        return text
    if not parameter.takes_text or text.startswith('"'):
        return value
    # Where text is welcome too, it stays text unless reading it as another type changes nothing.
    is_same = isinstance(value, dict | list) or (not isinstance(value, str) and as_json(value) == text)
    return value if is_same and TYPE_NAMES[type(value)] in parameter.types else text


def _number(text: str) -> float | str:
    """As text if a float would lose digits. A `Decimal` takes that whole, and a `float` has it repaired."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else text
