"""`lookup`: what the policy has asked a tool, and whether that still holds."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from toolcrib.policy.cel.values import UndecidedError, Unreadable
from toolcrib.policy.conditions import value_at
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.store.db.database import Reader
from toolcrib.store.history import conversations
from toolcrib.tools.definitions.tool import ToolVersion

MOST_LOOKUPS = 50
"""For one call."""


class Wanted(NamedTuple):
    tool: str
    arguments: Mapping[str, Any]
    key: str


def key_of(tool: str, arguments: Mapping[str, Any]) -> str:
    return tool + repr(sorted(map(repr, arguments.items())))


class Lookup(NamedTuple):
    """One that was made."""

    value: Any
    """An `Unreadable` if it failed."""
    shown: Any
    """The same object, unless something in it is masked."""
    things: Collection[str] = ()
    id: str = ""
    """Of its record."""


def failed(cause: str, things: Collection[str] = (), id: str = "") -> Lookup:
    return Lookup(value := Unreadable(UndecidedError, cause), value, things, id)


def ended(name: str, status: str, things: Collection[str] = (), id: str = "") -> Lookup:
    """With a status other than `ok`."""
    return failed(f"the lookup with {name} ended {status}", things, id)


def tool_for(call: ProposedCall, name: str) -> ToolVersion | Lookup:
    """The tool that may be looked up under this name, or else the failure."""
    tool = call.coverage.compiled.find_tool(name)
    return tool if tool and tool.spec.options.read_only else failed(f"no read_only tool has the name {name}")


class Reliance(NamedTuple):
    """The things that a call's lookups were about."""

    things: Sequence[str]
    began: int
    """The number of the log's last entry, before the first of them was made."""
    own_calls: Sequence[str]

    def users(self, reader: Reader) -> list[tuple[str, str]]:
        """Each thing that another call is using or has used since, with that call's status if it goes on."""
        return conversations.users_of(reader, self.things, self.began, self.own_calls)


def things_of(call: ProposedCall, tool: str, asked: Mapping[str, Any], used: Mapping[str, Any]) -> set[str]:
    """By its arguments as they were written, and with the tool's defaults and validators.

    An entry with `after` on the same tool names it otherwise, and its reads are used up too.
    """
    tenants, distinct = {call.scope.owner.tenant, call.caller.tenant}, [asked] + [used] * (used != asked)
    things = {conversations.thing(tenant, form, tool) for tenant in tenants for form in distinct}
    for same in call.coverage.compiled.relied_on.get(tool, ()):
        with suppress(LookupError, TypeError):
            values = {name: value_at(used, name) for name in same}
            things.update(conversations.thing(tenant, values) for tenant in tenants)
    return things
