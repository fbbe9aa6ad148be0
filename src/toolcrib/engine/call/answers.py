"""Checking an answer against its question's schema, as arguments are checked against a tool's."""

import json
from typing import Any

from toolcrib.base.limits import Limits
from toolcrib.tools.arguments.checking import Checker
from toolcrib.tools.arguments.secrets import find_secrets
from toolcrib.tools.definitions.definition import Definition
from toolcrib.tools.definitions.schemas import normalise


def checker_for(schema: dict[str, Any], limits: Limits) -> Checker:
    """Raises `DefinitionError`."""
    schema = normalise("answer", schema, limits)
    return Checker(Definition("answer", "", schema, ""), limits, find_secrets(schema, ()))


def checked_answer(data: object, schema: dict[str, Any], limits: Limits) -> tuple[dict[str, Any], str]:
    """Its values, and their text for the record. Raises `InvalidArguments`."""
    values = checker_for(schema, limits).check(data)[0]
    secrets = find_secrets(normalise("answer", schema, limits), ())
    return values, json.dumps(secrets.mask(values) if secrets else values, ensure_ascii=False)
