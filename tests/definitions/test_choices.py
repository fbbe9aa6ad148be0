"""Enums and literals whose values JSON does not have."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, ValidationError, field_validator

from tests.definitions.hints import taking
from toolcrib import DefinitionError


class Colour(Enum):
    RED = "红"
    BLUE = "蓝"


class Size(Enum):
    SMALL = (640, 480)
    LARGE = (1920, 1080)


class Holiday(Enum):
    NEW_YEAR = date(2026, 1, 1)
    SPRING = date(2026, 2, 17)


class Rate(Enum):
    LOW = Decimal("0.06")
    ONE = 1


class Red(BaseModel):
    colour: Literal[Colour.RED]


class Blue(BaseModel):
    colour: Literal[Colour.BLUE]


@dataclass
class Screen:
    type: Size
    default: Size


class Poster(BaseModel):
    size: Size
    copies: list["Poster"] = []

    @field_validator("size")
    @classmethod
    def in_stock(cls, size):
        if size is Size.LARGE:
            raise ValueError("sold out")
        return size


@pytest.mark.parametrize(
    ("hint", "sent", "received", "wrong"),
    [
        (Literal[Colour.RED], "红", Colour.RED, "蓝"),
        (Literal[Colour.RED, "none"] | None, "红", Colour.RED, "RED"),
        (Literal[Rate.ONE, True], True, True, 2),
        (Literal[Rate.ONE, True], 1.0, Rate.ONE, False),
        (Literal[Size.SMALL], [640, 480], Size.SMALL, [1920, 1080]),
        (Literal[b"raw"], "raw", b"raw", "cooked"),
        (Size, [640, 480], Size.SMALL, [480, 640]),
        (Holiday, "2026-02-17", Holiday.SPRING, "2026-02-18"),
        (Rate, "0.06", Rate.LOW, "0.07"),
        (Holiday | int, "2026-01-01", Holiday.NEW_YEAR, "2026-01-02"),
        (Sequence[Holiday], ["2026-01-01"], [Holiday.NEW_YEAR], ["2026-01-02"]),
        (dict[Holiday, Size], {"2026-01-01": [640, 480]}, {Holiday.NEW_YEAR: Size.SMALL}, {"x": [640, 480]}),
        (Screen, {"type": [640, 480], "default": [1920, 1080]}, Screen(Size.SMALL, Size.LARGE), {}),
        (Red | Blue, {"colour": "蓝"}, Blue(colour=Colour.BLUE), {"colour": "绿"}),
        (
            Annotated[Red | Blue, Field(discriminator="colour")],
            {"colour": "蓝"},
            Blue(colour=Colour.BLUE),
            {},
        ),
    ],
)
def test_a_choice_that_is_shown_arrives_as_its_member(registry, call, hint, sent, received, wrong):
    registry.register(taking(hint))
    assert repr(call("take", value=sent)) == repr(received)
    assert registry.execute("take", {"value": wrong}).status == "invalid"


def test_a_model_keeps_its_validators_and_is_itself_left_as_it_was(registry, call):
    registry.register(Poster, taking(Poster))
    small = {"size": [640, 480]}
    assert call("Poster", **small, copies=[small]) == Poster(
        size=Size.SMALL, copies=[Poster(size=Size.SMALL)]
    )
    assert "sold out" in registry.execute("Poster", {"size": [1920, 1080]}).text
    with pytest.raises(ValidationError):
        Poster.model_validate(small)


def test_an_array_as_a_discriminator_is_refused_at_registration(registry):
    class Small(BaseModel):
        size: Literal[Size.SMALL]

    class Large(BaseModel):
        size: Literal[Size.LARGE]

    with pytest.raises(DefinitionError, match=r"'value'.*discriminator's values must be text or numbers"):
        registry.register(taking(Annotated[Small | Large, Field(discriminator="size")]))
