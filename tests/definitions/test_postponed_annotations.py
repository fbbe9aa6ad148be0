from __future__ import annotations

import functools
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict, Unpack

import pytest
from pydantic import Field

from toolcrib import DefinitionError

if TYPE_CHECKING:
    from decimal import Decimal

    from toolcrib import Context


@dataclass
class Parcel:
    size: Size


class Size(StrEnum):
    SMALL = "small"


def ship(parcel: Parcel, count: Annotated[int, Field(gt=0)], context: Context | None = None) -> Decimal:
    return parcel, count, bool(context.call_id)


@pytest.mark.parametrize("function", [ship, functools.partial(ship)])
def test_hints_resolve_in_the_defining_module(registry, call, function):
    registry.register(function)
    assert call("ship", parcel={"size": "small"}, count=1) == (Parcel(Size.SMALL), 1, True)
    assert registry.execute("ship", {"parcel": {"size": "small"}, "count": 0}).status == "invalid"


def test_hints_resolve_among_local_names(registry, call):
    @dataclass
    class Line:
        sku: str

    @dataclass
    class Order:
        lines: list[Line]

    @registry.tool
    def place(order: Order):
        return order

    assert call("place", order={"lines": [{"sku": "a"}]}) == Order([Line("a")])


class Shop:
    class Tier(StrEnum):
        GOLD = "gold"

    def upgrade(self, tier: Tier):
        return tier


def test_hints_resolve_in_the_methods_class(registry, call):
    registry.register(Shop().upgrade)
    assert call("upgrade", tier="gold") is Shop.Tier.GOLD


@dataclass
class Bill:
    amount: Decimal


def pay(amount: Decimal): ...


def pay_bill(amount: Bill): ...


@pytest.mark.parametrize("function", [pay, pay_bill])
def test_a_hint_that_cannot_resolve_fails_at_registration(registry, function):
    with pytest.raises(DefinitionError, match=r"'pay.*'amount'.*Decimal"):
        registry.register(function)


def test_a_local_class_wins_over_the_modules_of_that_name(registry, call):
    class Size(StrEnum):
        HUGE = "huge"

    @registry.tool
    def pack(size: Size):
        return size

    assert call("pack", size="huge") is Size.HUGE


def test_a_local_typed_dict_may_name_a_local_class(registry, call):
    class Speed(StrEnum):
        FAST = "fast"

    class Choices(TypedDict):
        speed: Speed
        fallback: NotRequired[Speed]

    @registry.tool
    def send(first: Choices, **choices: Unpack[Choices]):
        return first["speed"].name, choices["speed"].name

    assert call("send", first={"speed": "fast"}, speed="fast") == ("FAST", "FAST")
