"""Entries and scenes that name something which nothing has, and so do not do what was meant."""

from collections.abc import Collection, Mapping

from toolcrib.catalog.scenes import Scenes
from toolcrib.definitions.tool import ToolVersion
from toolcrib.policy.checking import Problem, problems
from toolcrib.policy.coverage import CompiledPolicy
from toolcrib.text import did_you_mean


def dangling_references(
    policy: CompiledPolicy, tools: Mapping[str, ToolVersion], scenes: Scenes, sources_down: Collection[str]
) -> list[Problem]:
    absent = tuple(f"{source}__" for source in sources_down)
    return [
        *problems(policy, tools.values(), absent, lambda name: did_you_mean(name, tools)),
        *(
            Problem(
                f"scenes.{scene}",
                f"The scene {scene!r} names {group!r}, which is no group."
                f"{did_you_mean(group, scenes.groups)}",
            )
            for scene, groups in list(scenes.scenes.items())
            for group in groups
            if group not in scenes.groups
        ),
    ]
