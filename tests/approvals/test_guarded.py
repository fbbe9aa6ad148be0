import asyncio
import inspect
import os
import pty
import sqlite3
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr, field_validator

import toolcrib
from toolcrib import CallRefused, Context, DefinitionError, Policy, Principal, Quota, ToolRegistry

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
    assert "started" not in [event.kind for event in registry.audit.events(call_id=id)]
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


def test_a_guarded_function_raises_for_failures_and_bad_values(registry):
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
    with os.fdopen(terminal) as stdin, os.fdopen(keyboard, "wb", buffering=0):
        monkeypatch.setattr("sys.stdin", stdin)
        os.write(keyboard, b"y\nn\n")
        assert remove("a") == "a"
        assert refusal(remove, "b").status == "denied"
    monkeypatch.undo()
    registry.register(remove)
    id = registry.execute("remove", {"path": "c"}).id
    registry.approvals.approve(id, by=MEI)
    assert registry.resume(id).value == "c"


def test_require_approval_denies_when_nobody_can_be_asked():
    @toolcrib.require_approval("high")
    def remove(): ...

    def look():
        return 1

    assert refusal(remove).status == "denied"
    assert "no terminal" in refusal(remove).text
    assert toolcrib.require_approval("low")(look)() == 1


def test_validators_apply_to_the_callers_objects(registry):
    @registry.guarded
    def pay(amount: Annotated[Decimal, AfterValidator(abs)], day: date, path: Path, orders: list[Order]):
        return amount, day, path, orders[0].cents

    assert pay(Decimal(-1), "2026-01-02", "a", [Order(cents=2)]) == (1, date(2026, 1, 2), Path("a"), 200)


def test_an_object_that_is_modified_while_the_approver_decides_never_runs():
    paths, removed = ["old.log"], []
    with ToolRegistry(approver=lambda _: paths.append("账本.db") or True) as registry:

        @registry.guarded(risk="high")
        def remove(paths: list[str]):
            removed.extend(paths)

        assert (refusal(remove, paths).status, removed) == ("denied", [])


def test_an_edited_call_waits_for_a_repeat_that_brings_deps(registry):
    @registry.guarded(risk="high", editable="amount")
    def pay(context: Context[list], amount: int):
        context.deps.append(amount)

    first, second = [], []
    with registry.conversation("c1", principal=ANN, deps=first):
        id = refusal(lambda: pay(amount=8)).id
    registry.approvals.approve(id, by=MEI, arguments={"amount": 5})
    with registry.conversation("c1", principal=ANN):
        assert refusal(lambda: pay(amount=8)).status == registry.resume(id).status == "unavailable"
    with registry.conversation("c1", principal=ANN, deps=second):
        pay(amount=8)
    assert (first, second) == ([], [5])


def test_the_model_hears_why_a_tools_own_call_was_refused():
    with ToolRegistry(policy=Policy(quotas=[Quota(tool="checkout", at_most=2)])) as registry:
        pay = registry.guarded(name="pay", risk="high")(lambda: "paid")
        registry.register(lambda: pay(), name="checkout")
        result = registry.execute("checkout")
        [approval] = registry.approvals.pending()
        assert (result.status, approval.id in result.text) == ("error", True)
        registry.approvals.approve(approval.id, by=MEI)
        assert registry.execute("checkout").value == "paid"
        assert registry.execute("checkout").status == "rate_limited"


def test_a_tool_is_unknown_if_its_own_call_is(registry):
    @registry.guarded(timeout_seconds=0.01)
    async def pay():
        await asyncio.Event().wait()

    @registry.tool
    async def checkout():
        await pay()

    assert registry.execute("checkout").status == "unknown"
