"""Random policies and calls, judged by the registry and by a few lines that keep everything in a list."""

import random
from typing import NamedTuple

import pytest

from toolcrib import Policy, Principal, Quota, Require, Rule, ToolError, ToolRegistry

LABELS = {"read": {"untrusted"}, "pay": {"outbound"}, "post": {"untrusted", "outbound"}}
CALLERS = [Principal("ann"), Principal("ann", tenant="a"), Principal("bob", tenant="a")]


class Call(NamedTuple):
    tool: str
    caller: Principal
    chat: str | None
    key: str
    amount: int
    fails: bool
    number: int = 0
    relies: bool = False


def random_entry(chance):
    def maybe(**options):
        return options if chance.random() < 0.4 else {}

    common = chance.choice([{"tool": chance.sample(list(LABELS), 2)}, {"label": "outbound"}, {"tool": "p*"}])
    common |= maybe(seen="untrusted") | maybe(enforce=chance.random() < 0.5)
    after = {"after": chance.sample(list(LABELS), chance.randint(1, 2))} | maybe(same=["key"])
    per = chance.choice(["caller", "tenant", "conversation", "everyone", "args.key"])
    return chance.choice(
        [
            Require(**common, **after, **maybe(that="args.amount <= earlier.result.amount")),
            Require(**common, that="args.amount < 5"),
            Quota(**common, at_most=chance.randint(3, 15), per=per, **maybe(sum="amount")),
            Quota(**common, at_most=chance.randint(8, 25), per=per, sum="amount", window="1 day"),
            Rule(**common, when="args.amount > 3"),
        ]
    )


def expected(entries, started, call):
    """`started` holds each call that ran, and whether its conversation had the label by then."""
    own = [each for each, _ in started if each.caller == call.caller]
    near = [each for each in own if call.chat in (None, each.chat)]
    is_seen = any(
        "untrusted" in LABELS[e.tool] for e in own if None in (call.chat, e.chat) or e.chat == call.chat
    )

    def covers(entry, tool):
        return (
            "outbound" in LABELS[tool]
            if entry.label
            else tool[0] == "p"
            if entry.tool == "p*"
            else tool in entry.tool
        )

    def status(entry):
        if isinstance(entry, Rule):
            return call.amount > 3 and "pending"
        if isinstance(entry, Require) and not entry.after:
            return call.amount >= 5 and "denied"
        if isinstance(entry, Require):
            reads = [e for e in near if e.tool in entry.after and (not entry.same or e.key == call.key)]
            reads = [e for e in reads if not (e.fails and e.relies)]
            if not reads or reads[-1].fails:
                return "denied"
            later = [each for each, _ in started if each.number > reads[-1].number and not each.fails]
            is_used_up = any(
                e.relies and (e.caller.tenant, e.key) == (call.caller.tenant, call.key) for e in later
            )
            return (
                (entry.same and is_used_up) or (entry.that and call.amount > reads[-1].amount)
            ) and "denied"
        shares = {
            "caller": lambda e: e.caller == call.caller,
            "tenant": lambda e: e.caller.tenant == call.caller.tenant,
            "conversation": lambda e: e.caller == call.caller and call.chat in (None, e.chat),
            "everyone": lambda e: True,
            "args.key": lambda e: (e.caller.tenant, e.key) == (call.caller.tenant, call.key),
        }[entry.per]
        counted = [
            e
            for e, seen in started
            if covers(entry, e.tool) and shares(e) and not e.fails and (seen or not entry.seen)
        ]
        return sum(e.amount if entry.sum else 1 for e in [*counted, call]) > entry.at_most and "rate_limited"

    applied = [e for e in entries if e.enforce and covers(e, call.tool) and (is_seen or not e.seen)]
    statuses, relies = list(map(status, applied)), any(e.same and e.that for e in applied)
    refusal = next((each for each in ("denied", "rate_limited", "pending") if each in statuses), None)
    return refusal or ("error" if call.fails else "ok"), is_seen, relies


def handler(key: str, amount: int, fails: bool):
    if fails:
        raise ToolError("No.")
    return {"amount": amount}


@pytest.mark.parametrize("seed", range(25))
def test_the_registry_agrees_with_the_model(seed):
    chance = random.Random(seed)
    entries = [random_entry(chance) for _ in range(chance.randint(1, 4))]
    kinds = {"require": Require, "quotas": Quota, "rules": Rule}
    policy = Policy(**{field: [e for e in entries if isinstance(e, kind)] for field, kind in kinds.items()})
    started = []
    with ToolRegistry(policy=policy) as registry:
        for name, labels in LABELS.items():
            registry.register(handler, name=name, labels=sorted(labels))
        for _ in range(60):
            call = Call(
                *map(
                    chance.choice,
                    (list(LABELS), CALLERS, [None, *"xxxyyy"], "kl", range(7), [*[False] * 5, True]),
                )
            )
            arguments = {"key": call.key, "amount": call.amount, "fails": call.fails}
            if call.chat:
                result = registry.conversation(call.chat, principal=call.caller).execute(call.tool, arguments)
            else:
                result = registry.execute(call.tool, arguments, principal=call.caller)
            status, is_seen, relies = expected(entries, started, call)
            assert result.status == status, (call, result.text)
            if status == "pending":
                registry.cancel(result.id)
            elif status in ("ok", "error"):
                started.append((call._replace(number=len(started), relies=relies), is_seen))
