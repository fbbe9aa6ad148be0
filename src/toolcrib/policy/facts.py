"""What a function condition is given."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Any

from toolcrib.base.calls import Principal
from toolcrib.base.misspelling import is_pattern
from toolcrib.base.serialization import load_json, to_text
from toolcrib.policy.cel.arithmetic import to_decimal
from toolcrib.policy.cel.frame import Frame, Part
from toolcrib.policy.cel.values import OpenList, UndecidedError
from toolcrib.tools.definitions.tool import Tool


class Earlier:
    """The latest `ok` call that an entry's `after` and `same` find. Using a masked value of it raises."""

    __slots__ = ("_on_use", "_result", "args")

    def __init__(self, args: Mapping[str, Any], result: Any, _on_use: Callable[[], object] = tuple) -> None:
        self.args, self._result, self._on_use = args, result, _on_use

    @property
    def result(self) -> Any:
        """A requirement or a rule that reads this makes its call use the read up."""
        self._on_use()
        return self._result

    def __repr__(self) -> str:
        return f"Earlier(args={self.args!r}, result={self.result!r})"


class Called(dict[str, Any]):
    """One of `calls` or `commands`. Its keys are attributes too, as those of `earlier` are."""

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self else super().__getattribute__(name)


class Facts:
    """The second argument of a function condition: all that CEL can read.

    Reading a tool, a variable, `user_messages` or `trusted` that the entry's `uses` does not list raises,
    and so does a value that is masked or not known. Let that pass: the condition is then undecided.
    """

    def __init__(self, frame: Frame, uses: Collection[str]) -> None:
        self._frame, self._uses = frame, uses
        self.args: Mapping[str, Any] = frame.args
        """As the handler will get them: JSON data, except that a `Decimal` is still one."""
        self.caller: Principal = frame.caller
        self.tool: Tool = frame.tool
        self.earlier: Earlier | None = frame.earlier
        self.now: datetime = frame.now

    def lookup(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """The result of a `read_only` tool, which the policy calls itself, as JSON data.

        The function is stopped here while the lookup is made, and then called again from its start.
        """
        _check_listed(tool, self._uses, is_tool=True)
        return _copy(self._frame.lookup(tool, load_json(to_text(arguments or {}))))

    def calls(self, tools: str | Sequence[str]) -> list[Called]:
        """This conversation's `ok` calls, oldest first, each with `tool`, `args`, `result` and `turn`."""
        tools = (tools,) if isinstance(tools, str) else tuple(tools)
        for each in tools:
            _check_listed(each, self._uses, is_tool=True)
        found = self._frame.read[Part(f"calls({', '.join(tools)})")] = self._frame.calls(tools)
        return [Called(_copy(each)) for each in found]

    def trusted(self, value: Any) -> bool:
        """Whether each text and number in it stands whole in a user message or a trusted field."""
        _check_listed("trusted", self._uses)
        return self._frame.trusted(value)

    def links(self, text: str) -> list[str]:
        """The URLs, bare domains and email addresses in a text."""
        return self._frame.links(text)

    def commands(self, text: str) -> list[Called]:
        """The commands in a shell line, each with `name`, `args`, `redirects` and `words`."""
        return [Called(_copy(each)) for each in self._frame.commands(text)]

    @property
    def user_messages(self) -> list[str]:
        """What the user has said in this conversation, oldest first."""
        _check_listed("user_messages", self._uses)
        return list(self._frame.user_messages)

    @property
    def variables(self) -> Mapping[str, Any]:
        """The policy's variables that `uses` lists, by name."""
        return _Variables(self._frame, self._uses)


class _Variables(Mapping[str, Any]):
    def __init__(self, frame: Frame, uses: Collection[str]) -> None:
        self._frame, self._names = frame, [name for name in frame.definitions if name in uses]

    def __getitem__(self, name: str) -> Any:
        _check_listed(name, self._names)
        value = self._frame.read[Part(name, lambda frame: frame.variable(name))] = self._frame.variable(name)
        return _copy(value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _check_listed(name: str, uses: Collection[str], *, is_tool: bool = False) -> None:
    is_matched = is_tool and not is_pattern(name) and any(fnmatchcase(name, each) for each in uses)
    if name not in uses and not is_matched:
        raise UndecidedError(f"its function reads {name[:100]}, which its `uses` does not list")


def _copy(value: Any) -> Any:
    """Its own, so that it cannot change what other conditions read."""
    if isinstance(value, dict):
        return {key: _copy(each) for key, each in value.items()}
    if isinstance(value, list) and type(value) is not OpenList:
        return list(map(_copy, value))
    return to_decimal(value) if type(value) is Fraction else value
