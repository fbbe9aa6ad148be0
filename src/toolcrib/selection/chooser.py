"""A model reads the groups' descriptions, and picks those that a task needs."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

from toolcrib.base.errors import log
from toolcrib.selection.endpoint import EndpointError, RemoteModel
from toolcrib.tools.definitions.tool import ToolVersion

# These keep the question short however large the catalog is.
_MAX_GROUPS = 100
_MAX_TOOLS_READ = 5000
_MAX_DESCRIPTION = 500
_SAMPLES = 5

_INSTRUCTIONS = (
    "You are given groups of tools, each with a description, and a task. Pick every group that some step "
    "of the task needs, and no others. Do not carry out the task. "
    'Answer with only a JSON list of the names of those groups, such as ["name", "other name"].'
)


def menu(ranked: Iterable[ToolVersion], descriptions: Mapping[str, str]) -> dict[str, str]:
    """The groups of the caller's tools. One that has no description is described by its best few tools."""
    names: dict[str, list[str]] = {}
    for tool in islice(ranked, _MAX_TOOLS_READ):
        for group in tool.groups:
            if group in descriptions:
                names.setdefault(group, []).append(tool.name)
    return {
        group: descriptions[group][:_MAX_DESCRIPTION] or f"Tools such as {', '.join(names[group][:_SAMPLES])}"
        for group in islice(names, _MAX_GROUPS)
    }


def choose(model: RemoteModel, task: str, groups: Mapping[str, str]) -> list[str]:
    """The groups that the model picked; none if it failed or its answer is of no use."""
    if len(groups) < 2:
        return []
    try:
        answer = model.answer(_INSTRUCTIONS, json.dumps({"groups": groups, "task": task}, ensure_ascii=False))
    except EndpointError:
        return []
    # Models think aloud and fence their JSON. The last list that names a group is the conclusion.
    for found in reversed(re.findall(r"\[[^\[\]]*\]", answer)):
        with suppress(ValueError, RecursionError):
            if picked := [name for name in json.loads(found) if isinstance(name, str) and name in groups]:
                return picked
    log.warning("The choosing model named no group, so all tools are ranked. It said: %.200r", answer)
    return []
