"""Rules and scenes that name a tool or group which nothing has. Such a rule guards nothing."""

from collections.abc import Collection
from typing import NamedTuple

from toolcrib.approvals.policy import Policy
from toolcrib.approvals.requirements import names_tool
from toolcrib.catalog.catalog import Catalog, near_names
from toolcrib.text import did_you_mean


class Dangling(NamedTuple):
    path: str
    """Where it is written, as a config would have it."""
    message: str


def dangling_references(policy: Policy, catalog: Catalog, sources_down: Collection[str]) -> list[Dangling]:
    names, scenes = [*catalog.serving, *catalog.unlisted], catalog.scenes
    absent = tuple(f"{source}__" for source in sources_down)
    found = [
        Dangling(
            "policy.rules",
            f"The rule for {rule.tool!r} guards nothing: no tool has that name."
            f"{near_names(rule.tool, names)}",
        )
        for rule in policy.rules
        if rule.tool is not None
        and not rule.tool.startswith(absent)
        and not any(names_tool(rule.tool, name) for name in names)
    ]
    return found + [
        Dangling(
            f"scenes.{scene}",
            f"The scene {scene!r} names {group!r}, which is no group.{did_you_mean(group, scenes.groups)}",
        )
        for scene, groups in list(scenes.scenes.items())
        for group in groups
        if group not in scenes.groups
    ]
