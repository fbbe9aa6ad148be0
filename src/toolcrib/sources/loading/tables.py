"""The parts of a config that can be checked only beside its tools or its code."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from inspect import iscoroutinefunction, signature, unwrap
from typing import Any

from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import did_you_mean
from toolcrib.engine.call.view import Middleware
from toolcrib.engine.catalog.agent_tools import PREFIX, SOURCE
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.engine.catalog.scenes import Scenes
from toolcrib.engine.registrar import Source
from toolcrib.policy.checking import Problem, problems
from toolcrib.policy.coverage import CompiledPolicy, names_tool
from toolcrib.policy.entries import names_in
from toolcrib.policy.names import Unknown, names_of
from toolcrib.sources.config import Config
from toolcrib.sources.environment import expand
from toolcrib.sources.modules import import_from
from toolcrib.tools.definitions.overrides import may_name
from toolcrib.tools.definitions.tool import ToolVersion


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
    catalog: Catalog,
) -> tuple[Unknown, list[Problem]]:
    """A misspelt name would leave a tool without the guards that were meant for it.

    Raises for what is surely a mistake. Returns the names that are still to come, and what may be one.
    """
    if config.has_tools == "some":  # Any other name may be that of a tool which was left out.
        labels = tuple(name for name in names_of(policy) if name.is_label)
        return Unknown(labels, catalog.everything).after(served.values()), []
    down = [source.name for source in sources if source.may_have_more]
    absent = tuple(f"{name}__" for name in down)
    upstreams = tuple(f"{source.name}__" for source in sources)

    def was_offered(name: str) -> bool:
        """An upstream that drops a tool must not keep every other tool from starting."""
        return name.startswith(upstreams) and catalog.has_had(name)

    coming = [config.table("sources")[name] for name in down]
    renamed = [name for name, options in config.table("tools").items() if options.get("name") in served]
    for name, options in config.table("tools").items():
        final = options.get("name", name)
        if any(may_name(name, source) for source in down) or _is_for_agents(config, name):
            coming.append(options)
        elif not any(names_tool(final, each) for each in (*served, *renamed)) and not (
            name.startswith(upstreams) and catalog.has_had(final)
        ):
            skipped = [f"{each.name}__{tool}" for each in sources for tool in each.summary()["skipped"]]
            raise config.error(f"[tools.{name}] names no tool.{did_you_mean(name, [*served, *skipped])}")
    # Only the config labels or renames an upstream's tools, so that much is known while it is down.
    promised = {
        text for table in coming for key in ("labels", "name") for text in names_in(expand(table.get(key)))
    }
    names = tuple(
        name
        for name in names_of(policy)
        if name.written not in promised
        and not (_is_excluded(config, name.written) or _is_for_agents(config, name.written))
    )
    prefixes = tuple(
        f"{name}__"
        for name, table in config.table("sources").items()
        if table.keys().isdisjoint(("module", "file"))
    )
    unknown = Unknown(names, served.values, prefixes).after(served.values())
    found = list(dict.fromkeys(problems(policy, unknown, served.values(), absent, was_offered)))
    # With no source and no tool, all are left to code.
    if (
        (served or prefixes)
        and config.is_strict
        and (fatal := [each.message for each in found if each.is_fatal])
    ):
        raise config.error("\n".join(fatal))
    return replace(unknown, tools=catalog.everything), found


def _is_for_agents(config: Config, name: str) -> bool:
    """A coding agent may have tools of any name."""
    return name.startswith(PREFIX) and SOURCE not in config.table("sources")


def _is_excluded(config: Config, name: str) -> bool:
    """An entry may guard an upstream's tool that is also left out, against the day when it is not."""
    source, _, own = name.partition("__")
    table = config.table("sources").get(source, {})
    patterns = () if "builtin" in table else expand(table.get("exclude", ()))
    return any(fnmatchcase(each, pattern) for each in (name, own) for pattern in patterns)
