"""From one of an agent's tool calls to what it does, under names that are the same for every agent."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from toolcrib.base.errors import ToolcribError
from toolcrib.engine.catalog.agent_tools import (
    FETCH,
    GUESSED_FROM,
    NATIVE,
    PREFIX,
    READ,
    SHELL,
    SUBJECTS,
    WRITE,
)
from toolcrib.hooks.agents import Agent, Event
from toolcrib.hooks.credentials import is_credential, shown_by_search
from toolcrib.hooks.lines import absolute, addresses_in, commands_in, paths_in, writes_in
from toolcrib.policy.cel.values import UndecidedError
from toolcrib.store.db.database import digest
from toolcrib.tools.arguments.secrets import masked_by_name

_COMMANDS = ("command", "cmd")
_PATHS = (
    *("file_path", "file_paths", "filePath", "path", "paths"),
    *("notebook_path", "absolute_path", "dir_path", "local_path", "scriptPath"),
)
_ADDRESSES = ("url", "urls", "uri")
_FILTERS = ("glob", "include", "include_pattern")
_SEARCHES = ("Grep", "grep_search", "read_many_files")
_WRITTEN = ("content", "new_string", "edits")
_RUNS_LINES = re.compile(r"shell|bash|terminal|_command|process|exec$", re.IGNORECASE)
_RUNS_PATCH = re.compile(r"(?:\s*cd +(.+?) *&&)?(?s:.*?)\bapply_?patch\b")
_SECTION = re.compile(r"^(?=[ \t]*\*\*\* (?:Add|Update|Delete) File: )", re.MULTILINE)
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)", re.MULTILINE)
_MOST_ACTIONS = 200


class Action(NamedTuple):
    tool: str
    arguments: dict[str, Any]

    @property
    def subject(self) -> str:
        """Its command, path or address. Empty for any other tool."""
        return str(self.arguments[SUBJECTS[self.tool]]) if self.tool in SUBJECTS else ""


class ToolUse:
    """One call of the agent's, as an event has it."""

    def __init__(self, agent: Agent, event: Event, project: Path) -> None:
        given = event.get("tool_input")
        if not isinstance(name := event.get("tool_name"), str) or not name:
            raise ToolcribError("The event names no tool.")
        self.name, self._kind = name, NATIVE.get(name)
        self.tool = self._kind or f"{PREFIX}{name}"
        self._agent, self._event, self._project = agent, event, project
        given = given if isinstance(given, dict) else {} if given is None else {"input": given}
        self._input = {name: value for name, value in given.items() if name != GUESSED_FROM}
        self._masked, self.scrub = masked_by_name(self._input)
        folders = self._texts("dir_path", "directory", "workdir") if self._kind is SHELL else []
        self.cwd = Path(project, event.get("cwd") or "", *folders)

    def references(self) -> list[str]:
        """The first is the same in the events before and after the call. An id alone may be used again."""
        if not (id := self._event.get("tool_use_id")):
            return [digest(self.name, self._masked)]
        subjects = [
            each for each in self._texts(*_COMMANDS, *_PATHS, *_ADDRESSES) if not _PATCHED.search(each)
        ]
        # Codex announces a patch in a shell line as both, and tells only how the patch has ended.
        parent = self.name == "apply_patch" and self._event.get("parent_tool_use_id")
        return [digest(id, self.name, subjects), *([digest(parent, "Bash", [])] if parent else [])]

    def actions(self) -> list[Action]:
        """A known tool is what it does. Another is itself, and also whatever its arguments suggest."""
        found = [*self._lines(), *self._patched(), *self._files(), *self._addresses()]
        if self._kind is None:
            found.insert(0, Action(self.tool, self._input))
        elif not found:
            raise ToolcribError(
                f"The call to {self.name} has no {SUBJECTS[self._kind]} that could be judged."
            )
        if len(found := [*{(each.tool, each.subject): each for each in found}.values()]) > _MOST_ACTIONS:
            raise ToolcribError(
                f"It has over {_MOST_ACTIONS} paths or addresses. Split it into several calls."
            )
        return found

    def _lines(self) -> Iterator[Action]:
        for line in self._texts(*_COMMANDS) if self._kind in (SHELL, None) else ():
            try:
                commands_in(line)
            except UndecidedError:  # Another tool's `command` may be SQL, or plain words.
                if self._kind or _RUNS_LINES.search(self.name):
                    yield self._action(SHELL, line, paths=[], writes=[], credentials=[])
            else:
                paths, writes = paths_in(line, self.cwd), writes_in(line, self.cwd)
                yield self._action(
                    SHELL, line, paths=paths, writes=writes, credentials=self._credentials(*paths)
                )
                yield from (self._action(FETCH, each) for each in addresses_in(line))

    def _patched(self) -> Iterator[Action]:
        """Each file's action has its own part of the patch."""
        for text in self._texts(*_COMMANDS, "input", "patch"):
            if (running := _RUNS_PATCH.match(text)) or self.name == "apply_patch":
                folder = Path((running[1] or "").strip("'\"") if running and self._kind is not WRITE else "")
                sections: dict[str, str] = {}
                for section in _SECTION.split(text):
                    for path in _PATCHED.findall(section):
                        sections[path] = sections.get(path, "") + section
                for path, section in sections.items():
                    yield from self._on_file(WRITE, str(folder / path), command=section)

    def _files(self) -> Iterator[Action]:
        if self._kind in (SHELL, FETCH):
            return
        writes = self._kind is WRITE or (not self._kind and not self._input.keys().isdisjoint(_WRITTEN))
        for path in self._texts(*_PATHS) or ["."] * (self._kind is READ):
            for action in self._on_file(WRITE if writes else READ, path):
                yield action
                yield from self._searched(Path(action.subject)) if self.name in _SEARCHES else ()

    def _searched(self, folder: Path) -> Iterator[Action]:
        pattern, globs = str(self._input.get("pattern", "")), self._texts(*_FILTERS)
        for file in shown_by_search(folder, pattern, globs, self._input.get("type")):
            yield from self._on_file(READ, file)

    def _addresses(self) -> Iterator[Action]:
        socket = self._input.get("ws")
        words = self._texts(*_ADDRESSES) + ([str(socket.get("url"))] if isinstance(socket, dict) else [])
        if self._kind is FETCH and not words:  # Gemini CLI takes each such word of its prompt for an address.
            words = [each for each in " ".join(self._texts("prompt")).split() if "://" in each]
        for word in words:
            if word.lower().startswith("file:"):
                yield from self._on_file(READ, unquote(urlsplit(word).path))
            elif self._kind or re.match(r"(?i)\s*(https?|wss?|ftps?):", word):
                yield self._action(FETCH, word)

    def _action(self, tool: str, subject: str, **more: object) -> Action:
        # Ours come last, so that no argument of the model's can stand in for them.
        own = {SUBJECTS[tool]: subject, "cwd": os.path.realpath(self.cwd), "project": str(self._project)}
        return Action(tool, self._input | more | own | ({} if self._kind else {GUESSED_FROM: self.name}))

    def _texts(self, *names: str) -> list[str]:
        values = [self._input.get(name) for name in names]
        items = [item for each in values for item in (each if isinstance(each, list) else [each])]
        return [each for each in items if isinstance(each, str)]

    def _on_file(self, tool: str, path: str, **more: object) -> Iterator[Action]:
        """A program may drop `..` before it follows links, or after. Each reading is judged."""
        for whole in (absolute(self.cwd, each) for each in self._readings(path)):
            named = os.path.normpath(whole)
            for real in (os.path.realpath(whole), os.path.realpath(named)):
                yield self._action(tool, real, credentials=self._credentials(named, real), **more)

    def _credentials(self, *paths: str) -> list[str]:
        return [each for each in dict.fromkeys(paths) if is_credential(each, self._project)]

    def _readings(self, path: str) -> list[str]:
        """Gemini CLI rewrites a path after its hooks have seen it."""
        if self._agent.name != "gemini":
            return [path]
        if self.name == "replace" and self._input.get("old_string") and not (self.cwd / path).exists():
            raise ToolcribError(f"There is no file {path}. Give its whole path.")  # It would search for one.
        readings = [path, path.removeprefix("@").lstrip("/\\")] if path.startswith("@") else [path]
        for each in readings:
            if (decoded := unquote(each)) != each:
                readings.append(decoded)
        return readings
