"""The parts of a config that can be checked only beside its tools or its code."""

from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from inspect import iscoroutinefunction, signature, unwrap
from typing import Any

from toolcrib.catalog.references import dangling_references
from toolcrib.catalog.scenes import Scenes
from toolcrib.config import Config
from toolcrib.definitions.tool import ToolVersion
from toolcrib.errors import ToolcribError
from toolcrib.execution.call import Middleware
from toolcrib.policy.checking import Problem
from toolcrib.policy.coverage import CompiledPolicy
from toolcrib.runtime import Source
from toolcrib.sources.modules import import_from
from toolcrib.text import did_you_mean


def read_middleware(config: Config) -> list[Middleware]:
    """Outermost first."""
    layers = []
    for entry in config.data.get("middleware", ()):
        module, _, name = entry.partition(":") if isinstance(entry, str) else ("", "", "")
        if not (module and name):
            raise config.error(f'write each middleware as "module:function", not {entry!r}.')
        try:
            members = vars(import_from(config.folder, module))
        except ToolcribError as error:
            raise config.error(f"the middleware {entry!r}: {error}") from error
        if name not in members:
            raise config.error(
                f"the middleware {entry!r}: {module} has no {name!r}.{did_you_mean(name, members)}"
            )
        if not _is_middleware(members[name]):
            raise config.error(f"the middleware {entry!r} must be an async function of (call, next).")
        layers.append(members[name])
    return layers


def _is_middleware(found: Any) -> bool:
    """One that is not would fail every call."""
    try:
        signature(found).bind("call", "next")
    except (TypeError, ValueError):
        return False
    return any(map(iscoroutinefunction, (found, unwrap(found), type(found).__call__)))


def read_scenes(config: Config, tools: Iterable[ToolVersion]) -> Scenes:
    found = Scenes()
    found.groups = {
        name: str(table.get("description", "")) for name, table in config.table("sources").items()
    }
    for name, description in config.table("groups").items():
        if not isinstance(description, str):
            raise config.error(f'under [groups], write {name} = "its description".')
        found.groups[name] = description
    known = {*found.groups, *(group for tool in tools for group in tool.groups)}
    for name, groups in config.table("scenes").items():
        if not isinstance(groups, list):
            raise config.error(f'under [scenes], write {name} = ["a group", "another"].')
        for group in groups:
            if not isinstance(group, str) or group not in known:
                near = did_you_mean(str(group), sorted(known))
                raise config.error(f"the scene {name!r} names {group!r}, which is no group.{near}")
        found.add_scene(name, groups)
    return found


def check_names(
    config: Config,
    policy: CompiledPolicy,
    served: Mapping[str, ToolVersion],
    sources: Collection[Source],
    has_had: Callable[[str], bool],
) -> list[Problem]:
    """A misspelt name would leave a tool without the guards that were meant for it.

    Raises for what is surely a mistake, and returns what may be one.
    """
    down = [source.name for source in sources if source.may_have_more]
    absent = tuple(f"{name}__" for name in down)
    upstreams = tuple(f"{source.name}__" for source in sources)
    for name, options in config.table("tools").items():
        if options.get("name", name) not in served and not name.startswith(absent):
            # An upstream that drops a tool must not keep every other tool from starting.
            if name.startswith(upstreams) and has_had(options.get("name", name)):
                continue
            raise config.error(f"[tools.{name}] names no tool.{did_you_mean(name, list(served))}")
    # A rule may be for a tool that code registers later, so only a name that looks misspelt is refused.
    for name in (rule.tool for rule in policy.policy.rules if isinstance(rule.tool, str)):
        if name in served or name.startswith(absent) or not set(name).isdisjoint("*?["):
            continue
        prefixed = [each for each in served if each.endswith(f"__{name}")]
        meant = prefixed or get_close_matches(name, served, 1, 0.8)
        if meant and not has_had(name):
            raise config.error(
                f"[[policy.rules]]: there is no tool {name!r}. Did you mean {meant[0]!r}? "
                f"For a tool that is registered later, write a pattern: '{name}*'."
            )
    problems = dangling_references(policy, served, Scenes(), down)
    if fatal := next((each for each in problems if each.is_fatal), None):
        raise config.error(fatal.message)
    return problems
