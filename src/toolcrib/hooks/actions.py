"""From one of an agent's tool calls to what it does, under names that are the same for every agent."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.engine.catalog.agent_tools import FETCH, NATIVE, PREFIX, READ, SHELL, SUBJECTS, WRITE
from toolcrib.hooks.agents import Agent, Event
from toolcrib.tools.arguments.secrets import masked_by_name

_PATHS = ("file_path", "notebook_path", "absolute_path", "filePath", "dir_path", "path")
_FILTERS = ("glob", "include", "include_pattern")
_WRITTEN = ("content", "new_string", "edits")
_PATCHED = re.compile(r"^\s*\*\*\* (?:Add File|Update File|Delete File|Move to): (.*\S)", re.MULTILINE)
_RUNS_PATCH = re.compile(r"\bapply_?patch\b")
_CHANGES_FOLDER = re.compile(r"\s*cd +(.+?) *&&")
_MOST_ACTIONS = 200


class Action(NamedTuple):
    tool: str
    arguments: dict[str, Any]

    @property
    def subject(self) -> str:
        """Its command, path or address. Empty for any other tool."""
        return str(self.arguments[SUBJECTS[self.tool]]) if self.tool in SUBJECTS else ""


def absolute(cwd: Path, path: str) -> Path:
    return cwd / os.path.expanduser(path)  # noqa: PTH111 - that of `Path` raises for an unknown user


def commands_in(line: str) -> list[dict[str, Any]]:
    with needs_extra("policy"):
        from toolcrib.policy.shell.commands import commands  # Only a shell line pays for the parser.

    return commands(line)


class ToolUse:
    """One call of the agent's, as an event has it."""

    def __init__(self, agent: Agent, event: Event, project: Path) -> None:
        given = event.get("tool_input")
        if not isinstance(name := event.get("tool_name"), str) or not name:
            raise ToolcribError("The event names no tool.")
        self.name, self.cwd = name, Path(project, event.get("cwd") or "")
        self._agent, self._project = agent, project
        given = given if isinstance(given, dict) else {} if given is None else {"input": given}
        # No schema says which arguments are secret, so they go by their names.
        self.scrub: Callable[[str], str] | None
        self.input, self.scrub = masked_by_name(given)

    def actions(self) -> list[Action]:
        found = list(dict.fromkeys(self._subjects()))
        if len(found) > _MOST_ACTIONS:
            raise ToolcribError(
                f"It has over {_MOST_ACTIONS} paths or addresses. Split it into several calls."
            )
        # Ours come last, so that no argument of the model's can stand in for them.
        own = {"cwd": os.path.realpath(self.cwd), "project": str(self._project)}
        return [
            Action(tool, {**self.input, SUBJECTS[tool]: subject, **own} if tool in SUBJECTS else self.input)
            for tool, subject in found
        ]

    def _subjects(self) -> Iterator[tuple[str, str]]:
        """A known tool is what it does. Another is itself, and also whatever its arguments suggest."""
        kind, found = NATIVE.get(self.name), list(self._suggested())
        if kind is None:
            yield f"{PREFIX}{self.name}", ""
        elif not found:
            raise ToolcribError(f"The call to {self.name} has no {SUBJECTS[kind]} that could be judged.")
        yield from found

    def _suggested(self) -> Iterator[tuple[str, str]]:
        kind, given = NATIVE.get(self.name), self.input
        command, paths = self._texts("command", "cmd"), self._texts(*_PATHS, "paths", "file_paths")
        if self.name == "apply_patch" or any(map(_RUNS_PATCH.search, command)):
            patches = "\n".join(self._texts("command", "cmd", "input", "patch"))
            folder = Path(found[1].strip("'\"") if (found := _CHANGES_FOLDER.match(patches)) else "")
            yield from self._files(WRITE, [str(folder / each) for each in _PATCHED.findall(patches)])
        if kind in (SHELL, None):
            yield from ((SHELL, each) for each in command)
        if kind is WRITE or (kind is None and not given.keys().isdisjoint(_WRITTEN)):
            yield from self._files(WRITE, paths)
        elif kind is READ:
            folders = paths or ["."]
            # A search that is narrowed to some names reads files with those names.
            narrowed = [f"{folder}/{each}" for folder in folders for each in self._texts(*_FILTERS)]
            yield from self._files(READ, folders + narrowed + self._searched(folders))
        elif kind is None:
            yield from self._files(READ, self._texts("file_path", "filePath", "file_paths"))
        socket = given["ws"].get("url") if isinstance(given.get("ws"), dict) else None
        words = [*self._texts("url", "urls"), *([str(socket)] if socket else [])]
        if kind is FETCH and not words:  # Gemini CLI takes each such word of its prompt for an address.
            words = " ".join(self._texts("prompt")).split()
        yield from ((FETCH, each) for each in words if "://" in each or (kind and each == given.get("url")))

    def _searched(self, folders: list[str]) -> list[str]:
        if self.name not in ("Grep", "grep_search"):
            return []
        from toolcrib.hooks.searches import credentials_shown

        pattern, names = str(self.input.get("pattern")), self._texts(*_FILTERS)
        places = [Path(path) for _, path in self._files(READ, folders)]
        return [file for each in dict.fromkeys(places) for file in credentials_shown(each, pattern, names)]

    def _texts(self, *names: str) -> list[str]:
        values = [self.input.get(name) for name in names]
        items = [item for each in values for item in (each if isinstance(each, list) else [each])]
        return [each for each in items if isinstance(each, str)]

    def _files(self, tool: str, paths: list[str]) -> Iterator[tuple[str, str]]:
        """Where a path has several readings, each is judged."""
        for written in (reading for path in paths for reading in self._readings(path)):
            # A program may drop `..` before it follows links, or after.
            for each in (whole := absolute(self.cwd, written), os.path.normpath(whole)):
                yield tool, os.path.realpath(each)

    def _readings(self, path: str) -> list[str]:
        """Gemini CLI rewrites a path after its hooks have seen it."""
        if self._agent.name != "gemini":
            return [path]
        if self.name == "replace" and self.input.get("old_string") and not (self.cwd / path).exists():
            raise ToolcribError(f"There is no file {path}. Give its whole path.")  # It would search for one.
        readings = [path, path.removeprefix("@").lstrip("/\\")] if path.startswith("@") else [path]
        for each in readings:
            if (decoded := unquote(each)) != each:
                readings.append(decoded)
        return readings
