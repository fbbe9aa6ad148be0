"""A call runs as the caller who asked for it, and counts only approvers who still have access."""

import json
from collections import namedtuple
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest

from tests.server.serving import served
from toolcrib import ApprovalError, Context, Policy, Principal, ToolRegistry
from toolcrib.cli import main

BOSS = Principal("boss", ["approver"])


class Tier(StrEnum):
    GOLD = "gold"


@pytest.fixture
def seen():
    return []


@pytest.fixture
def shop(store, seen):
    def open_registry(**policy):
        registry = ToolRegistry(store, policy=Policy(**policy))

        @registry.tool(risk="high")
        def refund(context: Context):
            seen.append(dict(context.principal.attributes))

        return registry

    return open_registry


@pytest.fixture
def command(store, tmp_path, monkeypatch):
    """Runs the command line on the shop's store."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toolcrib.toml").write_text(f"store = {json.dumps(store)}")

    def run(*words):
        monkeypatch.setattr("sys.argv", ["toolcrib", *words])
        with pytest.raises(SystemExit) as ending:
            main()
        assert ending.value.code == 0

    return run


def ann(**attributes):
    return Principal("ann", attributes=attributes)


def test_a_callers_attributes_come_back_from_the_store_as_they_were(shop, seen):
    given = {
        "shops": {"12", "34"},
        "frozen": frozenset({(1, 2)}),
        "id": uuid4(),
        "cap": Decimal("9.50"),
        "when": [date(2026, 1, 2), time(3, 4), timedelta(hours=5)],
        "at": datetime(2026, 1, 2, 3, tzinfo=ZoneInfo("Asia/Shanghai")),
        "by_number": {1: b"\xff", "$": float("inf")},
        "tier": Tier.GOLD,
        "城市": {"名": "杭州", "none": None},
    }
    with shop() as first:
        id = first.execute("refund", principal=ann(**given)).id
    with shop() as second:
        assert second.approvals.approve(id, by=BOSS).principal == ann(**given)
        second.resume(id)
    assert seen == [given]
    assert [type(value) for value in seen[0].values()] == [type(value) for value in given.values()]
    assert seen[0]["at"].tzinfo.key == "Asia/Shanghai"


@pytest.mark.parametrize("value", [object(), [{"deep": lambda: 1}], namedtuple("Pair", "a b")(1, 2)])
def test_an_attribute_that_cannot_be_stored_is_refused_before_anyone_is_asked(value):
    asked = []
    with ToolRegistry(approver=asked.append) as registry:
        registry.register(lambda: None, name="refund", risk="high")
        registry.register(lambda: None, name="report", background=True)
        for name in ("refund", "report"):
            result = registry.execute(name, principal=ann(session=value))
            assert result.status == registry.audit.get(result.id).status == "denied"
            assert result.reason.values["name"] == "session"
    assert asked == []


def test_a_call_that_runs_at_once_may_have_any_attributes(shop, seen):
    session = object()
    with shop(threshold="never") as registry:
        assert registry.execute("refund", principal=ann(session=session), idempotency_key="k").status == "ok"
    assert seen == [{"session": session}]


def test_one_id_with_other_attributes_is_another_caller(shop, seen):
    with shop() as registry:
        first, second = (registry.execute("refund", principal=ann(shop=name)).id for name in "AB")
        assert first != second
        registry.approvals.approve(first, by=BOSS)
        assert registry.execute("refund", principal=ann(shop="B")).id == second and seen == []
        registry.resume(first, principal=ann(shop="B"))
    assert seen == [{"shop": "A"}]


def test_a_newer_token_is_the_same_caller(shop):
    with shop() as registry:
        tokens = [ann(shops={"A"}, exp=n, iat=n, nbf=n, jti=str(n)) for n in range(2)]
        assert len({registry.execute("refund", principal=each).id for each in tokens}) == 1


@pytest.mark.parametrize("change", [("disable", "mei"), ("change", "mei", "--role", "")])
@pytest.mark.parametrize("when", ["before the second approval", "after it"])
def test_an_approval_lapses_with_its_approvers_account(shop, seen, command, change, when):
    with shop(approvers=2) as registry:
        command("accounts", "create", "mei", "--role", "approver")
        mei = Principal("user:mei", ["approver"])
        id = registry.execute("refund").id
        registry.approvals.approve(id, by=mei)
        steps = [lambda: command("accounts", *change), lambda: registry.approvals.approve(id, by=BOSS)]
        for step in steps[::-1] if when == "after it" else steps:
            step()
        assert registry.resume(id).status == registry.approvals.get(id).status == "pending" and seen == []
        assert [each.by for each in registry.approvals.get(id).decisions] == ["boss"]
        assert "approval lapsed" in [event.kind for event in registry.audit.events(call_id=id)]
        with pytest.raises(ApprovalError):
            registry.approvals.approve(id, by=mei)
        registry.approvals.approve(id, by=Principal("lin", ["approver"]))
        assert registry.resume(id).status == "ok"


def test_an_approval_lapses_with_its_approvers_key_even_if_another_takes_its_name(shop, seen, command):
    with shop(approvers=2) as registry, served(registry) as server:
        id = registry.execute("refund").id
        assert server.client("approver", name="desk").post(f"/v1/approvals/{id}/approve").status_code == 200
        command("keys", "revoke", "desk")
        server.key("approver", name="desk")
        assert registry.approvals.approve(id, by=BOSS).status == "pending" and seen == []


def test_an_idempotency_key_joins_no_waiting_call_of_a_caller_with_other_attributes(shop, seen):
    with shop() as registry:
        first = registry.execute("refund", principal=ann(shop="A"), idempotency_key="k")
        registry.approvals.approve(first.id, by=BOSS)
        other = registry.execute("refund", principal=ann(shop="B"), idempotency_key="k")
        assert (other.reason.code, seen) == ("key_reused", [])
        assert registry.execute("refund", principal=ann(shop="A"), idempotency_key="k").id == first.id
    assert seen == [{"shop": "A"}]
