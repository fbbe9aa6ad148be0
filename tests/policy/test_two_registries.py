"""Random calls, failures, clock jumps and policy edits over two registries on one store, beside a model.

The model keeps every call in a list. For each new one it says what must be refused (a quota is never
exceeded, and no call runs on a used-up read) and what must run. Between the two, either answer is right.
"""

import math
import random
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import pytest

from tests.policy.gates import Held, gate
from toolcrib import Policy, Principal, Quota, Require, ToolError, ToolRegistry

CALLERS = [Principal("ann", tenant="a"), Principal("bob", tenant="a"), Principal("ann", tenant="b")]
ORDERS = ["A7", "A7", "A7", "a7 ", "B8"]
WINDOW_MINUTES = 60
JUMPS_MINUTES = [25, 25, 75, -25, -75]
"""No sum of these is near the window, so the time that the test takes decides nothing."""
FAILURES = {"refuses": ToolError, "crashes": RuntimeError}
STEPS = 250


class Edition(NamedTuple):
    """One policy. `refund` relies on a read, and shares a quota with `tip`."""

    per: str
    sum: str | None
    at_most: int
    after: tuple[str, ...]

    @classmethod
    def random(cls, chance):
        per = chance.choice(["caller", "tenant", "conversation", "everyone", "args.order"])
        summed, after = chance.choice(["amount", "amount", None]), chance.choice([(), ("refund",)])
        return cls(per, summed, chance.randint(3, 6) * (2 if summed else 1), ("look", *after))

    def policy(self):
        quota = {"per": self.per, "sum": self.sum, "at_most": self.at_most, "window": f"{WINDOW_MINUTES}m"}
        return Policy(
            require=[Require(tool="refund", after=self.after, same="order", that="earlier.result.is_open")],
            quotas=[Quota(tool=["refund", "tip"], **quota)],
        )


@dataclass(eq=False)
class Call:
    tool: str
    caller: Principal
    chat: str
    order: str
    amount: int
    how: str
    edition: Edition
    began: int = 0
    ended: float = math.inf
    minute: int = 0
    """The latest that the clock had said as it began. A quota does not run backwards."""
    age: int = 0
    """The sum of the clock's jumps forwards since then: the most time that can seem to have passed."""
    may_have_lapsed: bool = False

    @property
    def thing(self):
        return self.caller.tenant, self.order.strip().upper()

    @property
    def is_running(self):
        return self.ended == math.inf

    @property
    def had_no_effect(self):
        return self.how == "refuses" and not self.is_running

    def key(self, per):
        tenant, conversation = self.caller.tenant, (self.caller, self.chat)
        keys = {
            "caller": self.caller,
            "tenant": tenant,
            "conversation": conversation,
            "args.order": self.thing,
        }
        return keys.get(per)


class Model:
    def __init__(self):
        self.started, self.minute, self._latest, self._ticks = [], 0, 0, count(1)

    def start(self, call):
        call.began, call.minute = next(self._ticks), self._latest
        self.started.append(call)

    def end(self, call):
        call.ended = next(self._ticks)

    def jump(self, minutes):
        self.minute += minutes
        self._latest = max(self._latest, self.minute)
        for each in self.started:
            each.age += max(minutes, 0)
            each.may_have_lapsed |= each.is_running

    def answers(self, call):
        """Those of `runs`, `denied` and `rate_limited` that would be right."""
        if call.tool == "look":
            return {"runs"}
        may_rely, must_rely = self._reads(call) if call.tool == "refund" else (True, True)
        least, most = self._totals(call)
        right = {
            "runs": may_rely and least <= call.edition.at_most,
            "denied": not must_rely,
            "rate_limited": may_rely and most > call.edition.at_most,
        }
        return {answer for answer, is_right in right.items() if is_right}

    def _reads(self, call):
        """Whether some read may still be relied on, and whether the latest one leaves no doubt."""
        near = [each for each in self.started if each.thing == call.thing and each.tool != "tip"]
        users = [each for each in near if each.tool == "refund" and not each.had_no_effect]
        own = [each for each in near if (each.caller, each.chat) == (call.caller, call.chat)]
        failed = [each for each in near if each.tool == "look" and each.how and not each.is_running]
        # A call made while `after` lacked its tool. With the clock set back, it seems later than any read.
        is_unnoted = any(
            (each.caller, each.chat) == (call.caller, call.chat)
            and each.tool in {*call.edition.after} - {*each.edition.after}
            for each in self.started
        )

        def is_fresh(read):
            return (
                read.tool in call.edition.after
                and not (read.how or read.is_running)
                and all(each.ended < read.began for each in users if each is not read)
                and not any(e in own and e.order == read.order and e.began > read.ended for e in failed)
            )

        def is_beyond_doubt(read):
            doubtful = [each for each in near if each in own or each in failed or each.may_have_lapsed]
            return (
                is_fresh(read)
                and read.tool in read.edition.after
                and not is_unnoted
                and read.order == call.order
                and not read.may_have_lapsed
                and all(each.ended < read.began or is_harmless(each, read) for each in doubtful)
            )

        def is_harmless(each, read):
            is_refused = each.tool == "refund" and each.had_no_effect and not each.may_have_lapsed
            return each is read or (is_refused and each.began > read.ended)

        return any(map(is_fresh, own)), any(map(is_beyond_doubt, own))

    def _totals(self, call):
        """With this call: the least that the quota must count, and the most that it may."""
        per, summed = call.edition.per, call.edition.sum
        least = most = call.amount if summed else 1
        for each in self.started:
            if each.tool == "look" or (each.had_no_effect and not each.may_have_lapsed):
                continue
            amount, shares_key = each.amount if summed else 1, each.key(per) == call.key(per)
            if shares_key and each.age < WINDOW_MINUTES and not each.had_no_effect:
                least += amount
            may_share = shares_key or (each.edition.per != per and each.caller.tenant == call.caller.tenant)
            if may_share and self.minute - each.minute < WINDOW_MINUTES:
                most += math.inf if summed and not each.edition.sum else amount
        return least, most


def handler(order: str, amount: int, how: str):
    gate()
    if how:
        raise FAILURES[how]("No.")
    return {"is_open": True}


class Trial:
    """It prints each step, for pytest to show if it fails."""

    def __init__(self, seed, store, clock, stack):
        self.chance, self.store, self.clock, self.stack = random.Random(seed), store, clock, stack
        self.model, self.held, self.certain = Model(), {}, set()
        self.replicas = [self.open(edition) for edition in [Edition.random(self.chance)] * 2]
        self.last_read = None

    def open(self, edition):
        registry = self.stack.enter_context(ToolRegistry(self.store, policy=edition.policy()))
        for name in "look", "refund", "tip":
            registry.register(handler, name=name, timeout_seconds=None)
        return registry, edition

    def edit(self):
        """One replica at a time, as in a rolling deployment. Its old process finishes its calls."""
        side = self.chance.randrange(2)
        edition = self.chance.choice([self.replicas[1 - side][1], Edition.random(self.chance)])
        print("replica", side, "gets", edition)
        self.replicas[side] = self.open(edition)

    def jump(self):
        print("the clock moves", minutes := self.chance.choice(JUMPS_MINUTES))
        self.clock.move(60 * minutes)
        self.model.jump(minutes)

    def call(self):
        pick = self.chance.choice
        (registry, edition), tool = pick(self.replicas), pick(["look", "look", "refund", "refund", "tip"])
        where = pick(CALLERS), pick("xy"), pick(ORDERS)
        if tool == "look":
            self.last_read = where
        elif tool == "refund" and self.last_read and self.chance.random() < 0.7:
            where = self.last_read
        call = Call(tool, *where, self.chance.randint(1, 4), pick([""] * 8 + list(FAILURES)), edition)
        right, chat = self.model.answers(call), registry.conversation(call.chat, principal=call.caller)

        held = Held(chat.execute, tool, {"order": call.order, "amount": call.amount, "how": call.how})

        if answer := held.is_inside and "runs":
            self.held[call] = held
            self.model.start(call)
        print(call, answer := answer or held.finish().status)
        assert answer in right
        if len(right) == 1:
            self.certain.add((tool, *right))
        if held.is_inside and self.chance.random() < 0.8:
            self.finish(call)

    def finish(self, call=None):
        if call := call or (self.held and self.chance.choice(list(self.held))):
            print(f"the call that began at {call.began} ends")
            result = self.held.pop(call).finish()
            self.model.end(call)
            if call.may_have_lapsed and result.status == "unknown":
                self.replicas[0][0].settle(result.id, "error" if call.how else "ok")
            else:
                assert result.status == ("error" if call.how else "ok")


@pytest.mark.parametrize(
    ("store", "seed"),
    [*(("sqlite", n) for n in range(3)), ("postgres", 6)],
    indirect=["store"],
)
def test_two_registries_agree_with_the_model(store, seed, clock):
    with ExitStack() as stack:
        trial = Trial(seed, store, clock, stack)
        steps = {trial.call: 77, trial.finish: 15, trial.jump: 6, trial.edit: 2}
        try:
            for step in trial.chance.choices(list(steps), list(steps.values()), k=STEPS):
                step()
        finally:
            while trial.held:
                trial.finish()
        assert trial.replicas[0][0].audit.verify() == []
    # A trial in which the model had no firm opinion would prove nothing.
    assert {("refund", "runs"), ("refund", "denied"), ("tip", "runs")} <= trial.certain
    assert any(answer == "rate_limited" for _, answer in trial.certain)
