"""Rules, middleware and approvers see the values that the handler gets."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_serializer

from toolcrib import Policy, Principal, Rule, ToolRegistry

BOSS = Principal("boss", ["approver"])
FLAG = {"type": "object", "properties": {"permanent": {"type": "boolean", "default": True}}}


class Deletion(BaseModel):
    permanent: bool = True


def plain(permanent: bool = True): ...
def with_field(hard: Annotated[bool, Field(alias="permanent")] = True): ...
def whole_model(request: Deletion): ...
def keywords(**arguments): ...


@pytest.mark.parametrize(
    "definition",
    [
        (plain,),
        (with_field,),
        (Deletion, whole_model),
        (Deletion, plain),
        ({"name": "x", "parameters": FLAG}, keywords),
        ({"name": "x", "parameters": {"type": "object", "properties": {"permanent": {}}}}, plain),
    ],
)
def test_a_rule_and_a_middleware_see_a_default(definition, execute):
    seen = []
    with ToolRegistry(policy=Policy(rules=[Rule(when=lambda given: given.get("permanent"))])) as registry:
        registry.register(*definition, name="delete")
        registry.use(lambda call, next: seen.append(dict(call.arguments)) or next(call))
        held = execute(registry, "delete", {})
        assert registry.approvals.get(held.id).arguments == seen[0] == {"permanent": True}
        assert registry.audit.get(held.id).arguments == {}
        assert execute(registry, "delete", {"permanent": False}).status == "ok"


class Speed(Enum):
    FAST = "fast"


@dataclass
class Place:
    city: str
    floor: int = 1


class Line(BaseModel):
    sku: Annotated[str, AfterValidator(str.upper)] = Field(alias="SKU")
    price: Decimal = Decimal("9.50")

    @field_serializer("sku")
    def hide(self, _):
        return "hidden"


def test_an_approver_sees_what_validators_make_and_equal_values_keep_their_spelling(registry):
    notes = []

    @registry.tool(risk="high", approval_note=notes.append)
    def ship(
        weight: float,
        fee: Decimal,
        at: datetime,
        tags: set[str],
        lines: list[Line],
        to: Place,
        speed: Speed = Speed.FAST,
        key: SecretStr = SecretStr("built-in"),  # noqa: B008
    ): ...

    same = {"weight": 80, "fee": "1.10", "at": "2026-01-02T03:04:05+00:00", "tags": ["b", "a"]}
    id = registry.execute("ship", same | {"lines": [{"SKU": "a1"}], "to": {"city": "杭州"}}).id
    shown = registry.approvals.get(id).arguments
    assert (
        shown
        == notes[0]
        == same
        | {
            "lines": [{"SKU": "A1", "price": 9.5}],
            "to": {"city": "杭州", "floor": 1},
            "speed": "fast",
            "key": "[redacted]",
        }
    )
    assert type(shown["weight"]) is int


def test_a_parameter_that_the_definition_does_not_declare_is_not_shown(registry):
    def handler(permanent=False, password="hunter2"): ...

    registry.register({"name": "x", "parameters": FLAG}, handler, risk="high")
    assert registry.approvals.get(registry.execute("x").id).arguments == {"permanent": False}


@pytest.mark.parametrize("by", ["resume", "repeat"])
def test_a_default_or_validator_that_changes_does_not_change_what_runs(store, by):
    counter, ran = itertools.count(), []

    class Note(BaseModel):
        at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    def send(
        to: Annotated[str, AfterValidator(lambda name: f"{name}-{next(counter)}")],
        notes: list[Note],
        id: UUID = Field(default_factory=uuid4),  # noqa: B008
    ):
        ran.append((to, notes[0].at, id))

    sent = {"to": "team", "notes": [{}]}
    with ToolRegistry(store) as first, ToolRegistry(store) as second:
        for each in (first, second):
            each.register(send, risk="high")
        id = first.execute("send", sent).id
        assert first.execute("send", sent).id == id
        shown = first.approvals.approve(id, by=BOSS).arguments
        assert (second.resume(id) if by == "resume" else second.execute("send", sent)).status == "ok"
    assert ran == [("team-0", datetime.fromisoformat(shown["notes"][0]["at"]), UUID(shown["id"]))]


def test_a_value_that_cannot_be_restored_stops_the_call(registry):
    members, ran = ["ann"], []

    @registry.tool(risk="high")
    def notify(to: Annotated[list[str], AfterValidator(lambda _: members[:])]):
        ran.append(to)

    id = registry.execute("notify", {"to": ["all"]}).id
    registry.approvals.approve(id, by=BOSS)
    members.clear()
    result = registry.resume(id)
    assert (result.status, result.reason.code, ran) == ("denied", "values_changed", [])


def test_every_retry_gets_the_values_of_the_first_attempt(registry):
    seen = []

    @registry.tool(idempotent=True, retries=1)
    def charge(tags: list[str], request: UUID = Field(default_factory=uuid4)):  # noqa: B008
        seen.append((request, tags[:]))
        tags.append("tried")
        raise OSError

    registry.execute("charge", {"tags": []})
    assert len(seen) == 2 and seen[0] == seen[1]


def test_a_key_goes_by_the_arguments_as_sent(registry):
    @registry.tool
    def stamp(id: UUID = Field(default_factory=uuid4)):  # noqa: B008
        return str(id)

    assert len({registry.execute("stamp", idempotency_key="k").value for _ in range(2)}) == 1


def test_an_async_approval_note_is_awaited(registry, execute):
    async def note(arguments):
        return f"退款 {arguments['amount']}"

    registry.register(lambda amount=5: None, name="refund", risk="high", approval_note=note)
    assert registry.approvals.get(execute(registry, "refund").id).note == "退款 5"


def test_an_iterable_is_validated_before_the_rules_read_it():
    def pay(cents: Iterable[Annotated[int, AfterValidator(lambda yuan: yuan * 100)]]):
        return list(cents)

    with ToolRegistry(policy=Policy(rules=[Rule(when=lambda given: sum(given["cents"]) > 500)])) as registry:
        registry.register(pay)
        assert registry.execute("pay", {"cents": [9]}).status == "pending"
        assert registry.execute("pay", {"cents": [1, 2]}).value == [100, 200]


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
@pytest.mark.parametrize(
    "other", [{"type": "null"}, {"type": "string"}, {"type": "object", "required": ["id"]}]
)
def test_a_rule_sees_a_default_in_the_one_branch_that_fits(union, other):
    schema = {"type": "object", "properties": {"how": {union: [FLAG, other]}}}
    with ToolRegistry(
        policy=Policy(rules=[Rule(when=lambda given: given["how"].get("permanent"))])
    ) as registry:
        registry.register({"name": "delete", "parameters": schema}, keywords)
        assert registry.execute("delete", {"how": {}}).status == "pending"


def test_a_field_that_a_dataclass_computes_is_shown_and_held(registry):
    prices = itertools.count(100)

    @dataclass
    class Order:
        count: int
        total: int = field(init=False)

        def __post_init__(self):
            self.total = self.count * next(prices)

    @registry.tool(risk="high")
    def buy(order: Order):
        return order.total

    id = registry.execute("buy", {"order": {"count": 1}}).id
    assert registry.approvals.approve(id, by=BOSS).arguments == {"order": {"count": 1, "total": 100}}
    assert registry.resume(id).value == 100
