"""What an agent may not do under any policy, since it could switch its own guard off."""

import os
import re
import site
from pathlib import Path

import toolcrib
from toolcrib.base import reasons
from toolcrib.base.messages import Reason
from toolcrib.base.own_files import is_own, protect
from toolcrib.engine.catalog.agent_tools import READ, SHELL, WRITE
from toolcrib.hooks.actions import Action
from toolcrib.hooks.agents import Agent
from toolcrib.hooks.lines import OPEN_NOTHING, absolute, commands_in
from toolcrib.policy.cel.values import UndecidedError

_SETTINGS = (
    *(".claude/settings.json", ".claude/settings.local.json", ".claude.json", ".mcp.json"),
    *(".codex/hooks.json", ".codex/config.toml"),
    *(".gemini/settings.json", ".gemini/trustedFolders.json", ".gemini/.env"),
    *(".qwen/settings.json", ".qwen/trustedFolders.json", ".qwen/.env"),
)
_ENDINGS = tuple(f"/{each}".casefold() for each in _SETTINGS)
_FOLDERS = ("/.claude", "/.codex", "/.gemini", "/.qwen")
_RUNS_US = re.compile(r"(^|[^\w.-]|-m)toolcrib(\.cli|[@=\[]\S*)?\s+[a-z$]", re.IGNORECASE)
_IMPORTS_US = re.compile(r"\b(import|from) toolcrib\b")
_RUN_NO_ARGUMENT = OPEN_NOTHING | {"cat", "grep", "rg", "git", "gh", "cp", "mv"}
_PROSE = ("query", "pattern", "prompt", "description")


def protect_settings(agent: Agent, project: Path) -> None:
    """Also where they lead, if they are links."""
    for folder in (project, Path.home()):
        # A variable in a plain .env switches the hooks of Qwen Code off.
        for each in (*_SETTINGS, *([".env"] if agent.name == "qwen" else ())):
            protect(folder / each)
    for moved in filter(None, map(os.environ.get, ("CLAUDE_CONFIG_DIR", "CODEX_HOME"))):
        for each in _SETTINGS:
            protect(Path(moved, Path(each).name))


def objection(action: Action, cwd: Path) -> Reason | None:
    paths = [action.subject] if action.tool in (READ, WRITE) else []
    if action.tool == SHELL:
        try:
            if _runs_us(action.subject):
                return reasons.RUNS_TOOLCRIB()
        except UndecidedError as error:
            return reasons.LINE_UNREADABLE(why=str(error).rstrip("."))
        paths = action.arguments["paths"] + action.arguments["writes"]
    elif not action.subject:  # Nothing says which of another tool's arguments are paths.
        texts = [each for name, each in action.arguments.items() if name not in _PROSE and type(each) is str]
        paths = [
            os.path.realpath(absolute(cwd, each)) for each in texts if each.isprintable() and len(each) < 1000
        ]
    found = next((each for each in paths if _is_guarded(each, action.tool)), None)
    return reasons.GUARDS_OWN_FILE(path=found) if found else None


def _runs_us(line: str) -> bool:
    """Also through a program that `commands` does not see through, such as tmux."""
    for command in commands_in(line):
        name = command["name"].lower()
        if name == "toolcrib" or (name.startswith("python") and _IMPORTS_US.search(line)):
            return True
        if name not in _RUN_NO_ARGUMENT and _RUNS_US.search(" ".join(command["words"])):
            return True
    return False


def _is_guarded(path: str, tool: str) -> bool:
    if tool == READ and path.endswith(("/.env", ".py")):  # Only writing these can switch hooks off.
        return False
    if path.casefold().endswith(_ENDINGS) or any(map(is_own, (path, *map(str, Path(path).parents)))):
        return True
    return _is_our_code(path) if tool == WRITE else tool != READ and path.casefold().endswith(_FOLDERS)


def _is_our_code(real_path: str) -> bool:
    """The hook's own environment may lie inside the project."""
    folders = [*toolcrib.__path__, *site.getsitepackages()]
    return any(Path(real_path).is_relative_to(os.path.realpath(each)) for each in folders)
