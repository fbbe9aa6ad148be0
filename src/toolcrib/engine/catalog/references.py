"""Scenes that name a group which nothing has, and so do not do what was meant."""

from toolcrib.base.text import did_you_mean
from toolcrib.engine.catalog.scenes import Scenes
from toolcrib.policy.checking import Problem


def dangling_scenes(scenes: Scenes) -> list[Problem]:
    return [
        Problem(
            f"scenes.{scene}",
            f"The scene {scene!r} names {group!r}, which is no group.{did_you_mean(group, scenes.groups)}",
        )
        for scene, groups in list(scenes.scenes.items())
        for group in groups
        if group not in scenes.groups
    ]
