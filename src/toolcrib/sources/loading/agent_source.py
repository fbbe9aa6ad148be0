"""A coding agent's tools, for a config that names any. They need no table of their own."""

from fnmatch import fnmatchcase

from toolcrib.base.misspelling import is_pattern, looks_like
from toolcrib.engine.catalog.agent_tools import NATIVE, PREFIX, SOURCE, SUBJECTS, agent_tool
from toolcrib.policy.coverage import CompiledPolicy
from toolcrib.policy.names import names_of
from toolcrib.sources.config import Config
from toolcrib.sources.loading.sources import Local
from toolcrib.tools.definitions.overrides import Tables


def agent_tables(config: Config) -> Tables | None:
    """See `Catalog.agent_tables`."""
    return None if SOURCE in config.table("sources") else config.table("tools")


def agent_source(config: Config, policy: CompiledPolicy) -> dict[str, Local]:
    """Those that are named are registered, so that the entries can be checked against them."""
    tables = agent_tables(config)
    written = [*(name.written for name in names_of(policy) if name.key != "value"), *config.table("tools")]
    named = [each for each in written if each.startswith(PREFIX)]
    if tables is None or not named or config.has_tools == "none":
        return {}
    for name in named:
        if not any(fnmatchcase(each, name) for each in SUBJECTS) and (meant := _meant_by(name)):
            raise config.error(f"no call has the name {name!r}, so it would guard nothing. Write {meant!r}.")
    others = [name for name in dict.fromkeys(named) if name not in SUBJECTS and not is_pattern(name)]
    return {SOURCE: Local(None, None, None, [agent_tool(name, tables) for name in (*SUBJECTS, *others)])}


def _meant_by(name: str) -> str | None:
    own = name.removeprefix(PREFIX).strip("*").casefold()
    native = (tool for each, tool in NATIVE.items() if each.casefold() == own)
    alike = (each for each in SUBJECTS if not is_pattern(name) and looks_like(name, each))
    return next(native, None) or next(alike, None)
