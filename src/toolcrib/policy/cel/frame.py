"""What a running condition reads from, and where it notes how it went."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from toolcrib.policy.cel.values import UndecidedError, scalars

MOST_STEPS = 1_000_000
"""For one condition. A step is about one item of a list, and so many take one to four seconds."""
TEXT_PER_STEP = 200

Program = Callable[["Frame"], Any]


class Part(NamedTuple):
    """Some of a condition's text."""

    text: str
    program: Program | None = None
    """None if it has no value by itself, as a loop's variable has none."""


class Frame:
    """This one has no conversation, and makes no lookup."""

    earlier: Any = None
    is_thorough = False
    """Also run the tests that the answer does not need, to learn of every value that is not trusted."""
    is_complete = True
    """No test has failed, also among those."""

    def __init__(
        self,
        definitions: Mapping[str, Program],
        args: Mapping[str, Any],
        caller: Any,
        tool: Any,
        now: datetime,
    ) -> None:
        self.definitions, self.args, self.caller, self.tool, self.now = definitions, args, caller, tool, now
        self.arguments = args
        """As a function is given them."""
        self.steps = MOST_STEPS
        """How many are left."""
        self.locals: dict[object, Any] = {}
        self.read: dict[Part, Any] = {}
        self.looked_up: set[str] = set()
        self.deciding: list[str] = []
        """Of the tests that `&&`, `||` and `?:` join, those that gave the answer."""
        self.found_links: dict[str, list[str]] = {}
        self._variables: dict[str, tuple[Any, dict[Part, Any], set[str]]] = {}

    def variable(self, name: str) -> Any:
        """It is worked out once, but whoever reads it has read all that it was made from."""
        value, read, looked_up = self._variables.get(name) or self._work_out(name)
        self.read |= read
        self.looked_up |= looked_up
        if isinstance(value, UndecidedError):
            raise value.with_traceback(None)
        return value

    def _work_out(self, name: str) -> tuple[Any, dict[Part, Any], set[str]]:
        outer = self.read, self.looked_up
        read, looked_up = self.read, self.looked_up = dict[Part, Any](), set[str]()
        try:
            value = self.definitions[name](self)
        except UndecidedError as error:
            value = error
        finally:
            self.read, self.looked_up = outer
        if self.steps >= 0:  # Otherwise the next condition may have enough.
            self._variables[name] = value, read, looked_up
        return value, read, looked_up

    def lookup(self, tool: str, arguments: Mapping[str, Any]) -> Any:
        raise UndecidedError(f"no lookup with {tool} was made")

    def calls(self, tools: Sequence[str]) -> list[Any]:
        raise UndecidedError("the call has no conversation")

    @property
    def user_messages(self) -> list[str]:
        raise UndecidedError("the call has no conversation")

    def trusted(self, value: Any) -> bool:
        raise UndecidedError("the call has no conversation")

    def links(self, value: Any) -> list[str]:
        """In a text, or in each text of a list or map."""
        from toolcrib.policy.cel.links import MOST_CHARS, links

        texts = [each for each in scalars(value) if isinstance(each, str)]
        for text in texts:
            if text not in self.found_links:
                self.spend(len(text) * MOST_STEPS // MOST_CHARS)
                self.found_links[text] = links(text)
        return [link for text in texts for link in self.found_links[text]]

    def commands(self, text: Any) -> list[dict[str, Any]]:
        raise UndecidedError("no shell line can be read here")

    def run_anyway(self, test: Program, *, may_fail: bool = False) -> None:
        try:
            test(self)
        except UndecidedError:
            self.is_complete &= may_fail

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            self.run_out()

    def run_out(self) -> None:
        raise UndecidedError(f"it went over the budget of {MOST_STEPS:,} steps")
