"""Groups of tools, and scenes over several groups."""

from collections.abc import Iterable

from toolcrib.base.errors import NotFoundError, ToolcribError
from toolcrib.base.text import did_you_mean


class Scenes:
    def __init__(self) -> None:
        self.groups: dict[str, str] = {}
        """Descriptions by name. A group stays known when its last tool goes."""
        self.scenes: dict[str, tuple[str, ...]] = {}
        self.removed: set[str] = set()
        """Scenes and groups that a reload took away. Clients that are connected to one get an empty list."""

    def add_scene(self, name: str, groups: Iterable[str]) -> None:
        members = (groups,) if isinstance(groups, str) else tuple(dict.fromkeys(groups))
        if not all(isinstance(each, str) and each for each in (name, *members)):
            raise ToolcribError(f"Scene {name!r}: a scene and its groups are named by non-empty text.")
        self.scenes[name] = members

    def scope(self, scene: str | None, group: str | None = None) -> frozenset[str] | None:
        """The groups that a scene or group stands for; None for every tool."""
        if scene is not None and group is not None:
            return (self.scope(scene) or frozenset()) & (self.scope(None, group) or frozenset())
        if scene in self.scenes:
            return frozenset(self.scenes[scene])
        name = group if scene is None else scene
        if name is None:
            return None
        if name not in self.groups and name not in self.removed:
            kind, known = (
                ("group", [*self.groups]) if scene is None else ("scene", [*self.scenes, *self.groups])
            )
            raise NotFoundError(f"There is no {kind} {name!r}.{did_you_mean(str(name), known)}")
        return frozenset([name])
