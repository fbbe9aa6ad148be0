"""The program that wrote `store-0.2.db`. Later releases run the same program against that store.

It uses what `shop.py` could not: tenants, policy, changed calls, learning and the audit key.
`python -m tests.release.company` writes the store.
"""

import json
from datetime import UTC, datetime
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

from toolcrib import Agent, Policy, Principal, Quota, Rule, Selection, ToolRegistry
from toolcrib.store.identity.keys import Keys
from toolcrib.testing import ScriptedModel

ANN = Principal("ann", ["support"], {"shops": {7, 9}}, tenant="acme")
BOSS, CHIEF = (Principal(name, ["approver"], tenant="acme") for name in ("boss", "chief"))
AUDIT_KEY = "only for this test"
DECADES = 3e9  # So that nothing in the store expires.

POLICY = Policy(
    expires_seconds=DECADES,
    quotas=[
        Quota(
            tool="refund",
            sum="amount",
            per="args.order",
            after="look_up",
            same="order",
            at_most="earlier.result.total",
        )
    ],
    rules=[Rule(label="outbound", seen="untrusted"), Rule(tool="refund", approvers=2)],
)


def open_company(path, effects):
    registry = ToolRegistry(path, policy=POLICY, audit_key=AUDIT_KEY, selection=Selection(learn=True))

    @registry.tool(risk="high", editable=["amount"])
    def refund(order: str, amount: Decimal) -> str:
        """Refund an order. 退款。"""
        effects.append((order, amount))
        return "已退款"

    registry.register(lambda order: {"total": Decimal("80.00")}, name="look_up")
    registry.register(lambda: "A page.", name="fetch", labels=["untrusted"])
    registry.register(lambda: effects.append("sent"), name="send", labels=["outbound"])
    return registry


def agent(registry, *turns):
    return Agent(ScriptedModel(turns), registry, keep_seconds=DECADES)


def records(registry):
    fields = ("id", "tool", "principal", "tenant", "conversation", "status", "arguments", "text")
    return [[getattr(record, field) for field in fields] for record in registry.audit.query()]


def write(path):
    with open_company(path, []) as registry:
        chat = registry.conversation("工单-81", principal=ANN)
        chat.execute("fetch")
        chat.execute("look_up", {"order": "A7"})
        paid, edited = (chat.execute("refund", {"order": "A7", "amount": n}).id for n in (30, 40))
        for approver in (BOSS, CHIEF):
            registry.approvals.approve(paid, by=approver)
        chat.resume(paid)
        registry.approvals.approve(edited, by=BOSS, arguments={"amount": "20.5"})
        registry.learn("退钱", ["look_up"], tenant="acme")
        run = agent(registry, ("send", {})).run("Send it.", conversation=chat)
        keys = Keys(registry._runtime.store.database)
        key, _ = keys.create(
            "bot", ["approver"], tenant="globex", expires_at=datetime(2200, 1, 1, tzinfo=UTC)
        )
        noted = {"edited": edited, "run": run.id, "api_key": key, "records": records(registry)}
        return noted | {"checkpoint": registry.audit.checkpoint()}


def keep(release, write):
    """A release's store, beside what its writer noted and a digest of each migration."""
    store = Path(__file__).with_name(f"store-{release}.db")
    store.touch(exist_ok=False)
    migrations = sorted((Path(__file__).parents[2] / "src/toolcrib/store/migrations").glob("*.sql"))
    digests = {
        path.name: sha256(path.read_text(encoding="utf-8").encode()).hexdigest() for path in migrations
    }
    contents = json.dumps(write(store) | {"migrations": digests}, ensure_ascii=False, indent=1)
    store.with_suffix(".json").write_text(contents + "\n", encoding="utf-8")


if __name__ == "__main__":
    keep("0.2", write)
