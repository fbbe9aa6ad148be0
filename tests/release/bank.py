"""A program that runs under release 0.2 and under this one, and leaves the policy much to remember."""

import json
import sys
from contextlib import suppress
from datetime import timedelta

from toolcrib import Policy, Principal, Quota, Require, Rule, ToolError, ToolRegistry

ANN, BOB = Principal("ann", tenant="acme"), Principal("bob", tenant="acme")
ELSEWHERE, BOSS = Principal("ann", tenant="globex"), Principal("boss", ["approver"])
A7 = {"order": "A7"}

POLICY = Policy(
    expires_seconds=3600,
    require=[
        Require(tool="ship", after="look", same="order", that=lambda _, facts: facts.earlier.result["paid"])
    ],
    quotas=[
        Quota(name="daily", tool="wire", sum="amount", at_most=100, window="1 day"),
        Quota(name="order", tool="refund", sum="amount", at_most=100, per="args.order"),
        Quota(name="after reading", tool="post", at_most=1, seen="untrusted"),
    ],
    rules=[Rule(label="outbound", seen="untrusted"), Rule(tool="wire", when={"amount": {"equals": 5}})],
)


def open_bank(store, effects):
    def pay(amount: int, order: str = "", how: str = ""):
        if how:
            raise {"refuses": ToolError, "is lost": KeyboardInterrupt}[how]("No.")
        effects.append(amount)

    registry = ToolRegistry(store, policy=POLICY)
    registry.register(pay, name="wire")
    registry.register(pay, name="refund")
    registry.register(lambda order: {"paid": order == "A7"}, name="look")
    registry.register(lambda order: effects.append(order), name="ship")
    registry.register(lambda: "A page.", name="fetch", labels=["untrusted"])
    registry.register(lambda: effects.append("sent"), name="send", labels=["outbound"])
    registry.register(lambda: effects.append("posted"), name="post")
    return registry


def records(registry):
    return [[each.id, each.tool, each.status, each.arguments, each.text] for each in registry.audit.query()]


def write(store):
    with open_bank(store, []) as registry:
        chat, old = (registry.conversation(id, principal=ANN) for id in ("工单", "pruned"))
        old.execute("fetch")
        old.execute("wire", {"amount": 10})
        old.execute("refund", {"order": "Z9", "amount": 70})
        registry.audit.prune(timedelta(0))

        registry.execute("fetch", principal=BOB)
        for name, arguments in [
            ("fetch", {}),
            ("post", {}),
            ("look", A7),
            ("look", {"order": "B8"}),
            ("refund", A7 | {"amount": 60}),
            ("wire", {"amount": 20}),
            ("wire", {"amount": 40, "how": "refuses"}),
            ("wire", {"amount": 30, "how": "is lost"}),
        ]:
            with suppress(KeyboardInterrupt):
                chat.execute(name, arguments)
        noted = {"waiting": chat.execute("send").id, "approved": chat.execute("wire", {"amount": 5}).id}
        registry.approvals.approve(noted["approved"], by=BOSS)
        return noted | {"records": records(registry), "checkpoint": registry.audit.checkpoint()}


if __name__ == "__main__":
    print(json.dumps(write(sys.argv[1])))
