"""How each coding agent is given hooks, and how it takes their answers."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

Event = Mapping[str, Any]

BEFORE = ("PreToolUse", "BeforeTool")
AFTER = ("PostToolUse", "PostToolUseFailure", "AfterTool")
PROMPT = ("UserPromptSubmit", "BeforeAgent")


class Agent(NamedTuple):
    name: str
    settings: str
    """Its file in a project."""
    events: tuple[str, ...]
    """Those that we hook. The first comes before a call."""
    ticks_per_second: int = 1
    """For a hook's timeout."""
    takes_comments: bool = False
    """In that file. The others ignore all of it, hooks too, if it has any."""
    extras: Mapping[str, str] = {}
    """More keys for the hook that comes before a call."""
    next_step: str = "Start it again in this folder."

    def answer(self, decision: str, reason: str) -> dict[str, Any]:
        """`deny` or `ask`. A call passes in silence, since `allow` would skip the user's own prompt."""
        if self.name == "gemini":
            return {"decision": decision, "reason": reason}
        said = {"permissionDecision": decision, "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}

    def can_ask(self) -> bool:
        """Given `ask`, Codex runs the call and Gemini CLI may hang. With nobody there, the others refuse."""
        if self.name == "claude":
            return os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") != "0"
        is_headless = "QWEN_CODE_PROJECT_DIR" in os.environ and "QWEN_CODE_MESSAGING_SOCKET" not in os.environ
        return self.name == "qwen" and not is_headless

    def users_words(self, event: Event) -> str | None:
        """Those of a prompt event. Empty if it has none, and None if they cannot be told from a model's."""
        if self.name == "claude" and "source" in event:
            return str(event["prompt"]) if event["source"] == "user" else ""
        if self.name == "qwen" and ("submitted_prompt" in event or not event.get("prompt")):
            return str(event.get("submitted_prompt") or "")
        return None


_USUAL = ("PreToolUse", "PostToolUse", "UserPromptSubmit")
_WAITING = {"statusMessage": "toolcrib (if this waits, see: toolcrib approvals list)"}
_BLOCKING = {"onFailure": "block", **_WAITING}

AGENTS = {
    each.name: each
    for each in (
        Agent("claude", ".claude/settings.json", (*_USUAL, "PostToolUseFailure"), extras=_BLOCKING),
        Agent(
            "codex",
            ".codex/hooks.json",
            _USUAL,
            extras=_BLOCKING,
            next_step="Codex runs every call unchecked until you trust them: start it here, and use /hooks.",
        ),
        Agent(
            "gemini",
            ".gemini/settings.json",
            ("BeforeTool", "AfterTool", "BeforeAgent"),
            ticks_per_second=1000,
            takes_comments=True,
            next_step="Start it again here. It runs a project's hooks only if you trust the folder.",
        ),
        Agent(
            "qwen",
            ".qwen/settings.json",
            (*_USUAL, "PostToolUseFailure"),
            takes_comments=True,
            extras=_WAITING,
        ),
    )
}
