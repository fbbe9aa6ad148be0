"""`remember`: when an earlier approval answers a rule's question."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from toolcrib.base.calls import RiskLevel
from toolcrib.policy.candidate import Candidate, canonical
from toolcrib.policy.conditions import value_at
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Rule, names_in
from toolcrib.policy.parameters import has_argument
from toolcrib.tools.arguments.secrets import REDACTED


class Approved(NamedTuple):
    id: str
    arguments: Mapping[str, Any]
    """As its approvers saw them."""


Approvals = Callable[[Candidate, Compiled[Rule]], Iterable[Approved]]
"""Gives the calls like this one that the rule has held, and whose approvals still count."""


def may_remember(call: Candidate, rule: Rule) -> bool:
    """A secret is not shown to approvers, so nobody can have agreed to its value."""
    if rule.remember is None or not (call.scope.id and rule.enforce) or call.tool.risk is RiskLevel.HIGH:
        return False
    # A misspelt name would be equal in all calls.
    is_known = all(has_argument(call.tool, name) for name in names_in(rule.remember))
    return is_known and REDACTED not in str(_values(call.masked(), rule))


def answering(call: Candidate, rule: Rule, untrusted: Sequence[Any], earlier: Iterable[Approved]) -> str:
    """The id of the first whose approval covers this call, if any."""
    now = call.masked()
    for id, then in earlier:
        if _values(then, rule) == _values(now, rule) and (not untrusted or _were_shown(untrusted, now, then)):
            return id
    return ""


def _values(arguments: Mapping[str, Any], rule: Rule) -> list[Any]:
    def value(name: str) -> Any:
        try:
            return canonical(value_at(arguments, name))
        except (LookupError, TypeError):
            return None

    return list(map(value, names_in(rule.remember)))


def _were_shown(values: Sequence[Any], now: Mapping[str, Any], then: Mapping[str, Any]) -> bool:
    """In the same argument and form: to approve a text with an address is not to approve writing to it."""
    from toolcrib.policy.trust.places import Places

    here, there = Places(now), cache(lambda name: Places({name: then.get(name)}))

    def was_there(value: Any, name: str, form: str) -> bool:
        forms = {each.form for each in there(name).of(value)}
        return now[name] == then.get(name) or (form != "part" and not forms.isdisjoint({form, "value"}))

    return all(
        (places := here.of(value)) and all(was_there(value, name, form) for name, _, form in places)
        for value in values
    )
