"""Rules about parameters: described, typed, constrained, and shown by examples that are valid."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from toolcrib.base.limits import Limits
from toolcrib.base.messages import Reason
from toolcrib.review import prose, reasons
from toolcrib.review.fields import Field
from toolcrib.review.findings import Flaw
from toolcrib.review.words import length, substance, words
from toolcrib.tools.arguments.explaining import Explainer
from toolcrib.tools.arguments.parsing import encode, parse
from toolcrib.tools.arguments.refusals import InvalidArguments, clip
from toolcrib.tools.arguments.rules import Node, Rules
from toolcrib.tools.arguments.secrets import find_secrets
from toolcrib.tools.definitions.tool import ToolVersion

_PLACEHOLDER = re.compile(
    r"(?:arg|args|param|params|var|val|foo|bar|baz|tmp|p|参数)_?\d+|foo|baz|tmp|arg|param"
)
_SYNTAX = re.compile(
    r"\b(?:syntax|DSL|cron|JSONPath|XPath|JSON[- ](?:string|encoded))\b|语法|表达式", re.IGNORECASE
)


def check_parameters(
    tool: ToolVersion, entry: Mapping[str, Any], rules: Rules, fields: list[Field], limits: Limits
) -> Iterator[Flaw]:
    examples = {key: entry[key] for key in ("examples", "input_examples") if entry.get(key)}
    if "examples" in rules.schema:
        examples["parameters.examples"] = rules.schema["examples"]
    shown = bool(examples) or bool(
        re.search(r"examples?\b|e\.g\b|示例|例如", tool.description, re.IGNORECASE)
    )
    for field in fields:
        if _PLACEHOLDER.fullmatch(field.name.casefold()):
            yield Flaw("meaningless-name", field.path, reasons.MEANINGLESS_PARAMETER_NAME())
        yield from _described(field, tool.description)
        yield from _typed(field)
        yield from _constrained(field)
        yield from _own_values(field, rules, limits)
        if not shown:
            yield from _exemplified(field)
    for key, listed in examples.items():
        for index, example in enumerate(listed if isinstance(listed, list | tuple) else [listed]):
            if problem := _problem(rules.root, example, rules, limits, tool.spec.options.redact):
                yield Flaw("invalid-example", f"{key}[{index}]", reasons.INVALID_EXAMPLE(problem=problem))


def _described(field: Field, about_tool: str) -> Iterator[Flaw]:
    text = field.description
    if (
        text
        and (substance(text) or length(text) > 2)
        and text.casefold().strip(".。") != field.name.casefold()
    ):
        return
    members = list(field.members())
    if field.all("enum", "const") or (members and all(member.description for member in members)):
        return
    if not text and _speaks_for_itself(field):
        return
    # An inner field leans on what is said round it, and its outermost silent owner is reported for it.
    if len(field.lineage) > 2:
        return
    if re.search(
        rf"""['"`]{re.escape(field.name)}['"`]|^\W{{0,8}}{re.escape(field.name)}\s*[:：(]""", about_tool, re.M
    ):
        return
    reason = reasons.ADDS_NOTHING(text=text) if text else reasons.UNDESCRIBED()
    yield Flaw("undescribed-parameter", field.path, reason)


def _speaks_for_itself(field: Field) -> bool:
    """Free text has no form or unit to state; nor has a full name with a format or a default beside it."""
    if field.name in ("content", "message", "title", "body"):
        return field.node.types <= {"string", "null"}
    shown = field.all("format") or any(type(value) in (int, bool) for value in field.all("default"))
    return bool(shown) and length(field.name) > 1


def _typed(field: Field) -> Iterator[Flaw]:
    if re.search(r"\bany\b|任意|任何", field.description, re.IGNORECASE) or field.all("enum", "const"):
        return
    if not field.types and not field.all("properties", "items"):
        yield Flaw("untyped-parameter", field.path, reasons.UNTYPED())
    elif field.types == {"array"} and not any(field.all("items", "prefixItems")):
        yield Flaw("untyped-parameter", field.path, reasons.UNTYPED_ITEMS())


def _constrained(field: Field) -> Iterator[Flaw]:
    text = field.description[:4000]
    kinds = field.types - {"array"}
    numeric = bool(kinds) and kinds <= {"integer", "number"}
    if not text or field.all("enum", "const"):
        return
    free = (numeric or kinds == {"string"}) and not field.all("pattern", "format" if not numeric else "")
    if free and (choices := prose.choices_in(text, numeric=numeric)):
        listed = clip(", ".join(choices), 120)
        yield Flaw("prose-choices", field.path, reasons.PROSE_CHOICES(choices=listed))
        return
    missing = []
    for end, (number, unit) in prose.bounds_in(text).items():
        if kinds == {"string"} and re.match("char|字|个字", unit) and not field.all("pattern"):
            keywords = [f"{end}Length"]
        elif "array" in field.types:
            keywords = [f"{end}Items", f"{end}imum"] if unit else []
        else:
            keywords = [f"{end}imum", f"exclusive{end.title()}imum"] if numeric else []
        if keywords and not field.all(*keywords):
            missing.append(f"{keywords[0]}: {number.replace(',', '')}")
    if missing:
        reason = reasons.PROSE_BOUNDS(keywords=reasons.joined(reasons.AND, missing))
        yield Flaw("prose-bounds", field.path, reason)
    if free and field.types == {"string"} and (wanted := prose.format_in(text)):
        yield Flaw("prose-format", field.path, reasons.PROSE_FORMAT(format=wanted))


def _own_values(field: Field, rules: Rules, limits: Limits) -> Iterator[Flaw]:
    for node in field.nodes:
        schema = node.schema
        # A null default is the usual way to write "may be left out".
        if schema.get("default") is not None and (
            problem := _problem(node, schema["default"], rules, limits)
        ):
            yield Flaw("invalid-default", field.path, reasons.INVALID_DEFAULT(problem=problem))
        for example in [*schema.get("examples", ()), *([schema["example"]] if "example" in schema else ())]:
            if problem := _problem(node, example, rules, limits):
                yield Flaw("invalid-example", field.path, reasons.INVALID_PARAMETER_EXAMPLE(problem=problem))


def _problem(
    node: Node, value: object, rules: Rules, limits: Limits, redact: tuple[str, ...] = ()
) -> Reason | str:
    """Why a value is not valid as it stands. An example that needs repair teaches the mistake."""
    try:
        data = encode([value])
        [value] = parse(data, limits.argument_depth + 1)[0]
    except InvalidArguments:
        return reasons.NOT_JSON()
    with rules.trial(len(data)):
        if node.accepts(value):
            return ""
        arguments = value if node is rules.root and isinstance(value, dict) else {}
        explainer = Explainer(arguments, find_secrets(rules.schema, redact) if arguments else None)
        return clip(next(explainer.problems(node, value)).removeprefix("arguments: ").rstrip("."), 200)


def _exemplified(field: Field) -> Iterator[Flaw]:
    if len(field.lineage) > 2 or field.all("examples", "example", "enum", "pattern"):
        return
    if prose.has_example(field.description) or any(field.all("default")):
        return
    if field.types == {"string"} and _SYNTAX.search(field.description):
        yield Flaw("no-examples", field.path, reasons.SYNTAX_WITHOUT_EXAMPLE())
    elif "object" in field.types and not any(field.all("properties", "patternProperties")):
        described = any(isinstance(rest, dict) and rest for rest in field.all("additionalProperties"))
        lists_text = {"array", "string"} <= field.types
        if not described and not lists_text and field.description and "any" not in words(field.description):
            yield Flaw("no-examples", field.path, reasons.UNDECLARED_FIELDS())
