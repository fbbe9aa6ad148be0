"""A frame that can read shell lines. The parser is loaded when the first is read."""

from functools import cached_property
from typing import Any

from toolcrib.base.errors import needs_extra
from toolcrib.policy.cel.frame import Frame
from toolcrib.policy.cel.values import BAD_TYPE, UndecidedError

_PARSING_STEPS = 100


class ShellFrame(Frame):
    @cached_property
    def _commands(self) -> dict[str, list[dict[str, Any]]]:
        return {}

    def commands(self, text: Any) -> list[dict[str, Any]]:
        with needs_extra("policy"):
            from toolcrib.policy.shell.commands import commands

        if not isinstance(text, str):
            raise UndecidedError(BAD_TYPE)
        if text not in self._commands:
            self.spend(_PARSING_STEPS + len(text))
            self._commands[text] = commands(text)
        return self._commands[text]
