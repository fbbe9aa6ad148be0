"""The program that wrote `store-0.1.db`. Later releases run the same program against that store."""

import threading

import httpx2
import openai
from pydantic import SecretStr

from toolcrib import Agent, Limits, Policy, Principal, ToolRegistry
from toolcrib.server.console.passwords import hashed
from toolcrib.store.identity.accounts import Accounts
from toolcrib.store.identity.keys import Keys

ANN = Principal("ann", ["support"], {"city": "杭州"})
BOSS = Principal("boss", ["approver"])
PASSWORD = "only for this test"
DECADES = 3e9  # So that nothing in the store expires.


def open_shop(path, effects, workers=8):
    registry = ToolRegistry(
        path, policy=Policy(expires_seconds=DECADES), limits=Limits(background_workers=workers)
    )

    @registry.tool(risk="high", roles="support")
    def refund(order: str, pin: SecretStr) -> dict:
        """Refund an order. 退款。"""
        effects.append((order, pin.get_secret_value()))
        return {"已退款": order}

    registry.register(lambda: "old", name="greet", description="Greet.", version="old")
    registry.register(lambda: "new", name="greet", description="Greet warmly.", version="new")
    registry.register(lambda: "report", name="report", background=True)
    registry.register(lambda: threading.Event().wait(), name="hang", timeout_seconds=0.1)
    registry.register(lambda: None, name="retired")
    return registry


def scripted_agent(registry, message):
    """A one-line script stands in for the model."""
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"choices": [{"message": message}]}))
    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))
    return Agent("openai:script", registry, client=client, keep_seconds=DECADES)


def write(path):
    with open_shop(path, [], workers=0) as registry:

        def ask(order, **more):
            return registry.execute("refund", {"order": order, "pin": "8642"}, principal=ANN, **more).id

        ids = {name: ask(name) for name in ("pending", "approved", "rejected")}
        ids["keyed"] = ask("keyed", idempotency_key="k")
        registry.approvals.approve(ids["approved"], by=BOSS)
        registry.approvals.reject(ids["rejected"], by=BOSS, reason="太晚了")
        registry.approvals.approve(ids["keyed"], by=BOSS)
        registry.resume(ids["keyed"])
        ids |= {name: registry.execute(name).id for name in ("greet", "report", "hang")}
        call = {"id": "1", "function": {"name": "refund", "arguments": '{"order": "run", "pin": "8642"}'}}
        ids["run"] = scripted_agent(registry, {"tool_calls": [call]}).run("退款", principal=ANN).id
        registry.rollback("greet", "old", by=BOSS)
        registry.disable("retired", by=BOSS)

        database = registry._runtime.store.database
        ids["api_key"] = Keys(database).create("bot", ["support"])[0]
        Accounts(database).create("mei", ["admin"], by="")
        Accounts(database).set_password("mei", hashed(PASSWORD))
        records = [[r.id, r.tool, r.principal, r.status, r.arguments, r.text] for r in registry.audit.query()]
    return ids | {"records": records}
