"""Our hooks in an agent's settings file. The rest of its text stays as it is, comments too."""

import json
import re
from pathlib import Path
from typing import Any

import json5

from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import read_text
from toolcrib.hooks.agents import Agent

TIMEOUT_SECONDS = 330
"""Time enough for an approval's usual five minutes."""

_TOKEN = re.compile(r'//[^\n]*|/\*.*?\*/|("hooks"\s*:\s*)|"(?:\\.|[^"\\])*"|[{}]', re.DOTALL)
_OFF = re.compile(
    r'"disableAllHooks"\s*:\s*true|"hooksConfig"\s*:\s*\{[^}]*"enabled"\s*:\s*false|^(features\.)?hooks\s*=\s*false',
    re.MULTILINE,
)
_BLOCK = " || { echo 'toolcrib could not check this call, so it must not run.' >&2; exit 2; }"
"""If the hook cannot start, or is killed. It is the one failure that stops a call in every agent."""


def mark_of(agent: Agent) -> str:
    """What tells a line that `install` wrote from any of the user's own."""
    return f"-P -m toolcrib hook {agent.name} "


def with_hooks(text: str, agent: Agent, command: str | None) -> str:
    """With `command` in place of any hooks of ours; or with None, without them."""
    parse = json5.loads if agent.takes_comments else json.loads
    try:
        settings = parse(text := text.strip() or "{}")
        hooks = _without_ours(settings.get("hooks", {}), agent)
    except (ValueError, TypeError, AttributeError) as error:
        raise ToolcribError(f"it is not JSON settings with a table of hooks ({error}).") from None
    for event in agent.events if command else ():
        hook = {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS * agent.ticks_per_second}
        if event == agent.events[0]:
            hook |= {"command": f"{command}{_BLOCK}", **agent.extras}
        hooks.setdefault(event, []).append({"hooks": [hook]})
    changed = _spliced(text, hooks, has_members=bool(settings))
    if {"hooks": {}, **parse(changed)} != {**settings, "hooks": hooks}:
        raise ToolcribError(
            'its "hooks" cannot be told from the rest. Write that key once, in double quotes.'
        )
    return f"{changed}\n"


def switched_off_in(agent: Agent, project: Path) -> Path | None:
    """A file of the agent's that keeps it from running any hook."""
    for folder in (project, Path.home()):
        for name in ("settings.json", "settings.local.json", "config.toml"):
            file = (folder / agent.settings).with_name(name)
            if file.is_file() and _OFF.search(read_text(file)):
                return file
    return None


def _without_ours(hooks: dict[str, Any], agent: Agent) -> dict[str, list[Any]]:
    kept: dict[str, Any] = {}
    for event, groups in hooks.items():
        if event not in agent.events:
            kept[event] = groups
            continue
        for group in groups:
            others = [e for e in group.get("hooks", ()) if mark_of(agent) not in str(e.get("command"))]
            if others or not group.get("hooks"):
                kept.setdefault(event, []).append(group | {"hooks": others} if others else group)
    return kept


def _spliced(text: str, hooks: dict[str, Any], *, has_members: bool) -> str:
    member = '"hooks": ' + json.dumps(hooks, ensure_ascii=False, indent=2).replace("\n", "\n  ")
    depth, opening, start = 0, 0, None
    for token in _TOKEN.finditer(text):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        opening = opening or (token.end() if token[0] == "{" else 0)
        if token[1] and depth == 1:
            start = token.start()
        elif start is not None and token[0].startswith("/"):
            raise ToolcribError('a comment inside its "hooks" would be lost. Move it above them.')
        elif start is not None and token[0] == "}" and depth == 1:
            before, after = text[:start], text[token.end() :]
            if hooks or not (after.lstrip().startswith(",") or before.rstrip().endswith("{")):
                return before + member + after
            return before.rstrip() + after.lstrip().removeprefix(",")
    if not hooks:
        return text
    return text[:opening] + f"\n  {member}" + ("," if has_members else "\n") + text[opening:]
