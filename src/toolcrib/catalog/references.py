"""Entries and scenes that name something which nothing has, and so do not do what was meant."""

from collections.abc import Collection

from toolcrib.catalog.catalog import Catalog, near_names
from toolcrib.policy.checking import Problem, problems
from toolcrib.policy.coverage import CompiledPolicy
from toolcrib.text import did_you_mean


def dangling_references(
    policy: CompiledPolicy, catalog: Catalog, sources_down: Collection[str]
) -> list[Problem]:
    tools, scenes = dict(catalog.serving), catalog.scenes
    absent = tuple(f"{source}__" for source in sources_down)
    return [
        *problems(policy, tools.values(), absent, lambda name: near_names(name, list(tools))),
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
