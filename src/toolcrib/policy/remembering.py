"""`remember`: when an earlier approval answers a rule's question."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolcrib.base.calls import RiskLevel
from toolcrib.policy.conditions import value_at
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Rule, names_in
from toolcrib.policy.parameters import declares
from toolcrib.policy.proposed_call import ProposedCall, canonical
from toolcrib.tools.arguments.secrets import REDACTED


class Approved(NamedTuple):
    id: str
    arguments: Mapping[str, Any]
    """As its approvers saw them."""
    is_rejected: bool = False


Approvals = Callable[[ProposedCall, Compiled[Rule]], Iterable[Approved]]
"""Gives the calls like this one that the rule has held, and that were rejected or still count, as decided."""


def may_remember(call: ProposedCall, rule: Rule) -> bool:
    """A secret is not shown to approvers, so nobody can have agreed to its value."""
    if rule.remember is None or not (call.scope.id and rule.enforce) or call.tool.risk is RiskLevel.HIGH:
        return False
    # A misspelt name would be equal in all calls.
    is_known = all(declares(call.tool, name) or call.values([name]) for name in names_in(rule.remember))
    # What a direct call gives beside its arguments, such as `self`, is shown to nobody.
    is_shown = not (call.tool.spec.handler and call.tool.spec.handler.is_direct_only)
    return is_known and is_shown and REDACTED not in str(_values(call.masked(), rule))


def answering(call: ProposedCall, rule: Rule, untrusted: Sequence[Any], earlier: Iterable[Approved]) -> str:
    """The id of the first whose approval covers this call, if any."""
    values = _values(now := call.masked(), rule)
    alike: list[Approved] = []
    for each in earlier:
        if _values(each.arguments, rule) == values:
            alike = [] if each.is_rejected else [*alike, each]  # A no ends every yes before it.
    if alike and untrusted:
        return next(_showing(untrusted, now, alike), "")
    return alike[0].id if alike else ""


def _values(arguments: Mapping[str, Any], rule: Rule) -> list[Any]:
    def value(name: str) -> Any:
        try:
            return canonical(value_at(arguments, name))
        except (
            LookupError,
            TypeError,
        ):  # What lacks the member, as a union's other form does, must be equal.
            return [value(name.rpartition(".")[0])] if "." in name else None

    return list(map(value, names_in(rule.remember)))


def _showing(values: Sequence[Any], now: Mapping[str, Any], earlier: Iterable[Approved]) -> Iterator[str]:
    """Those that had each value in the same argument and form.

    To approve a text with an address in it is not to approve writing to that.
    """
    from toolcrib.policy.trust.origins import Places

    here = Places(now)
    places = {value: here.of(value) for value in values}
    for id, then, _ in earlier if all(places.values()) else ():
        changed = {name: Places({name: then.get(name)}) for name in now if now[name] != then.get(name)}
        if all(
            form != "part" and any(each.form in (form, "value") for each in changed[name].of(value))
            for value, found in places.items()
            for name, _, form in found
            if name in changed
        ):
            yield id
