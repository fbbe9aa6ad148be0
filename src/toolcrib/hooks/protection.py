"""What an agent may not do under any policy, since it could switch its own guard off."""

import os
import re
import site
from collections.abc import Iterator
from pathlib import Path

import toolcrib
from toolcrib.base import reasons
from toolcrib.base.messages import Reason
from toolcrib.base.own_files import is_own, protect
from toolcrib.engine.catalog.agent_tools import READ, SHELL, WRITE
from toolcrib.hooks.actions import Action, absolute, commands_in
from toolcrib.hooks.agents import Agent
from toolcrib.policy.cel.values import UndecidedError

_SETTINGS = (
    *(".claude/settings.json", ".claude/settings.local.json", ".claude.json", ".mcp.json"),
    *(".codex/hooks.json", ".codex/config.toml"),
    *(".gemini/settings.json", ".gemini/trustedFolders.json", ".gemini/.env"),
    *(".qwen/settings.json", ".qwen/trustedFolders.json", ".qwen/.env"),
)
_ENDINGS = tuple(f"/{each}".casefold() for each in _SETTINGS)
_FOLDERS = re.compile(r"(^|/)\.(claude|codex|gemini|qwen)(/[^/]*[*?][^/]*|/)?$", re.IGNORECASE)
_USUAL_NAMES = re.compile(r"(^|/)toolcrib(\.(toml|keys|db)[^/]*|\.?\*)$", re.IGNORECASE)
"""A line may `cd` first, so that where its paths lead is not known."""
_PROGRAM = re.compile(r"(^|/|^-m)toolcrib([.@=\[][^/]*)?$|\b(import|from) toolcrib\b", re.IGNORECASE)
_OPEN_NOTHING = ("echo", "printf", "ls", "cd", "test", "[", "mkdir")
_RUN_NO_ARGUMENT = (*_OPEN_NOTHING, "cat", "grep", "rg", "git", "find", "which")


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
    if action.tool == SHELL:
        try:
            return next(_in_line(action.subject, cwd), None)
        except UndecidedError as error:
            return reasons.LINE_UNREADABLE(why=str(error).rstrip("."))
    # Only writing a .env can switch hooks off. Reading it is for the policy to judge.
    is_guarded = action.tool == WRITE or (action.tool == READ and Path(action.subject).name != ".env")
    is_ours = is_guarded and _is_ours(action.subject)
    if is_ours or (action.tool == WRITE and _is_our_code(action.subject)):
        return reasons.GUARDS_OWN_FILE(path=action.subject)
    paths = (each for each in action.arguments.values() if isinstance(each, str) and len(each) < 1000)
    found = None if action.subject else next((each for each in paths if _is_ours(_real(cwd, each))), None)
    return reasons.GUARDS_OWN_FILE(path=found) if found else None


def _in_line(line: str, cwd: Path) -> Iterator[Reason]:
    for command in commands_in(line):
        name, words, files = command["name"], command["words"], command["redirects"]
        are_known = type(files) is list and all(type(each) is str for each in files)
        for word in files if name in _OPEN_NOTHING and are_known else words:
            path = word.rpartition("=")[2].removeprefix("@")
            if _is_ours(_real(cwd, path)) or _USUAL_NAMES.search(path) or _FOLDERS.search(path):
                yield reasons.GUARDS_OWN_FILE(path=path)
        for word in filter(_PROGRAM.search, [name] if name in _RUN_NO_ARGUMENT else words):
            if "/" not in word or not absolute(cwd, word).is_dir():
                yield reasons.RUNS_TOOLCRIB()


def _real(cwd: Path, path: str) -> str:
    return os.path.realpath(absolute(cwd, path.replace("\0", "")))


def _is_ours(real_path: str) -> bool:
    return is_own(real_path) or real_path.casefold().endswith(_ENDINGS)


def _is_our_code(real_path: str) -> bool:
    """The hook's own environment may lie inside the project."""
    folders = [*toolcrib.__path__, *site.getsitepackages()]
    return any(Path(real_path).is_relative_to(os.path.realpath(each)) for each in folders)
