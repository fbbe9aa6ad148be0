import asyncio
import inspect
import os
import pty
import sqlite3
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr, field_validator

import toolcrib
from toolcrib import CallRefused, Context, DefinitionError, Principal, ToolRegistry

ANN, MEI = Principal("ann"), Principal("mei", ["approver"])


class Order(BaseModel):
    cents: int
    token: SecretStr = SecretStr("hunter22")

    @field_validator("cents")
    @classmethod
    def in_cents(cls, value):
        return value * 100


def refusal(function, *arguments):
    with pytest.raises(CallRefused) as caught:
        function(*arguments)
    return caught.value.result


def tools_called(registry):
    return sorted(record.tool for record in registry.audit.query())


def test_the_function_gets_and_gives_its_own_objects(registry):
    @registry.guarded(risk="high")
    def ship(order: Order, /, price: Decimal, day: date, log: list[str], *more: int, loose=None, **rest):
        log.append("shipped")
        return order, price, day, more, loose, rest

    given = (Order(cents=2), Decimal("1.10"), date(2026, 1, 2))
    log = []

    def call():
        return ship(*given, log, 1, 2, loose=Decimal(3), 备注="急")

    id = refusal(call).id
    assert registry.approvals.get(id).arguments["order"] == {"cents": 200, "token": "[redacted]"}
    registry.approvals.approve(id, by=MEI)
    value = call()
    assert value == (*given, (1, 2), Decimal(3), {"备注": "急"})
    assert value[0] is given[0]
    assert log == ["shipped"]
    assert refusal(call).status == "pending"


def test_the_current_conversation_supplies_the_caller(registry):
    @registry.guarded(roles="support")
    async def who(context: Context):
        return context.principal.id, context.conversation_id

    assert inspect.iscoroutinefunction(who)
    assert refusal(lambda: asyncio.run(who())).status == "denied"
    with registry.conversation("c1", principal=Principal("ann", ["support"])):
        assert asyncio.run(who()) == ("ann", "c1")


def test_a_method_runs_only_by_a_direct_call_and_with_the_approvers_edit(registry):
    class Till:
        def __init__(self):
            self.paid = []

        @registry.guarded(risk="high", editable="amount")
        def pay(self, db: sqlite3.Connection, amount: Decimal):
            self.paid.append((db, amount))

    till = Till()
    id = refusal(till.pay, "the connection", Decimal(8)).id
    assert registry.approvals.approve(id, by=MEI, arguments={"amount": "5"}).arguments == {"amount": "5"}
    assert registry.resume(id).status == registry.execute("pay", {"amount": 1}).status == "unavailable"
    assert not list(registry.tools())
    till.pay("the connection", Decimal(8))
    assert till.paid == [("the connection", Decimal(5))]


@pytest.mark.parametrize("is_same", [True, False])
def test_a_registered_function_is_guarded_once_but_what_it_calls_is_guarded_too(registry, execute, is_same):
    @registry.guarded
    def leaf():
        return 0

    @registry.guarded(labels="deep")
    def count(n: int):
        return count(n - 1) + 1 if n else leaf()

    with ToolRegistry() as other:
        host = registry if is_same else other
        assert host.register(count).labels == ("deep",)
        assert execute(host, "count", {"n": 2}, principal=ANN).value == 2
        assert sorted(tools_called(registry) + tools_called(other)) == ["count"] * 3 + ["leaf"]
        assert {record.principal for record in registry.audit.query()} == {"ann"}
    assert count(1) == 1


def test_each_retry_of_a_registered_function_is_the_same_call(registry):
    tries = []

    @registry.tool(retries=1, idempotent=True)
    @registry.guarded
    def flaky():
        tries.append(1)
        return 1 / (len(tries) - 1)

    assert registry.execute("flaky").value == 1
    assert tools_called(registry) == ["flaky"]


def test_failures_and_bad_values(registry):
    @registry.guarded
    def divide(by: int, note=None):
        return iter([1 / by])

    assert list(divide(2)) == [0.5]
    with pytest.raises(CallRefused) as caught:
        divide(0)
    assert (caught.value.result.status, type(caught.value.__cause__)) == ("error", ZeroDivisionError)
    assert refusal(divide, "many").status == refusal(divide, 1, object()).status == "invalid"
    with pytest.raises(TypeError, match="by"):
        divide()
    with pytest.raises(DefinitionError, match="background"):
        registry.guarded(name="later", background=True)(lambda: 1)
    with pytest.raises(toolcrib.ToolcribError, match="risk"):
        toolcrib.require_approval(divide)


def test_require_approval_asks_at_the_terminal_unless_a_registry_has_the_call(registry, monkeypatch):
    @toolcrib.tool(group="files")
    @toolcrib.require_approval("high")
    def remove(path: str):
        return path

    keyboard, terminal = pty.openpty()
    with open(terminal) as stdin, open(keyboard, "wb", buffering=0):
        monkeypatch.setattr("sys.stdin", stdin)
        os.write(keyboard, b"y\nn\n")
        assert remove("a") == "a"
        assert refusal(remove, "b").status == "denied"
    monkeypatch.undo()
    registry.register(remove)
    id = registry.execute("remove", {"path": "c"}).id
    registry.approvals.approve(id, by=MEI)
    assert registry.resume(id).value == "c"
