"""What Pydantic enforces beyond its own schemas is shown to the model."""

import json
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import product
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Field,
    FutureDate,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from tests.definitions.hints import taking
from tests.wire_rules import RULES

SINCE = Field(ge=date(2026, 1, 1))
Day = Annotated[date, SINCE]
Price = Annotated[Decimal, Field(max_digits=5, decimal_places=2)]


class Floor(Enum):
    GROUND = 0
    FIRST = 1


def shown(registry, hint):
    return registry.register(taking(hint)).parameters["properties"]["value"]


@pytest.mark.parametrize(
    ("hint", "words", "right", "wrong"),
    [
        (Day, "not before 2026-01-01", "2026-01-01", "2025-12-31"),
        (Day | None, "not before 2026-01-01", None, "2025-12-31"),
        (
            Annotated[date, AfterValidator(lambda day: day), SINCE],
            "not before 2026-01-01",
            "2026-01-01",
            "2025-12-31",
        ),
        (
            Annotated[datetime, Field(lt=datetime(2026, 1, 1, 9))],
            "before 2026-01-01T09:00:00",
            "2026-01-01T08:59",
            "2026-01-01T09:00",
        ),
        (
            Annotated[time, Field(gt=time(9), le=time(17))],
            "after 09:00:00, not after 17:00:00",
            "17:00",
            "09:00",
        ),
        (Annotated[timedelta, Field(le=timedelta(hours=1))], "at most PT1H", "PT60M", "PT61M"),
        (FutureDate, "in the future", "2999-01-01", "2000-01-01"),
        (AwareDatetime, "with a time zone", "2026-01-01T09:00+08:00", "2026-01-01T09:00"),
        (Price | None, "at most 3 digits before the point and 2 after", 999.99, 1.234),
        (Annotated[Decimal, Field(gt=0, max_digits=3)], "more than 0, at most 3 digits", "1.23", "-1"),
        (dict[PositiveInt, str], "keys: more than 0", {"1": "a"}, {"0": "a"}),
        (dict[Day, str], "keys: not before 2026-01-01", {"2026-01-01": "a"}, {"2025-12-31": "a"}),
    ],
)
def test_a_limit_without_a_keyword_is_told(registry, call, hint, words, right, wrong):
    assert shown(registry, hint)["description"] == f"({words})"
    call("take", value=right)
    assert registry.execute("take", {"value": wrong}).status == "invalid"


def test_the_words_for_a_limit_follow_a_description_from_anywhere(registry):
    @dataclass
    class Stay:
        """A stay.

        Attributes:
            first: 入住日期
        """

        first: Day
        last: Annotated[Day | None, Field(description="离店日期")]

    @registry.tool
    def book(stay: Stay, paid: Day, due: Annotated[Day, "When it is due."], others: list[Day]):
        """Book a room.

        Args:
            paid: When it was paid.
        """

    stay, paid, due, others = registry.get("book").parameters["properties"].values()
    assert [node["description"] for node in (*stay["properties"].values(), paid, due, others["items"])] == [
        f"{text}(not before 2026-01-01)"
        for text in ("入住日期 ", "离店日期 ", "When it was paid. ", "When it is due. ", "")
    ]


def test_a_schema_that_its_author_wrote_is_left_alone(registry):
    assert shown(registry, Annotated[Price, WithJsonSchema({"type": "string"})]) == {"type": "string"}


@pytest.mark.parametrize(("digits", "places"), [(5, 2), (None, 1), (3, 0), (2, 2)])
def test_a_decimals_pattern_agrees_with_pydantic(registry, digits, places):
    hint = Annotated[Decimal, Field(max_digits=digits, decimal_places=places)]
    schema, adapter = jsonschema_rs.Draft202012Validator(shown(registry, hint)), TypeAdapter(hint)
    wholes, fractions = ["0", "7", "-70", "007", "700", "7000"], [".5", ".05", ".500", ".005", "", ".0"]
    for text in map("".join, product(wholes, fractions)):
        try:
            taken = adapter.validate_python(text) is not None
        except ValidationError:
            taken = False
        # Pydantic counts a bare zero as a digit before the point.
        assert schema.is_valid(text) == taken or (digits == places and not Decimal(text)), text


@pytest.mark.parametrize(
    ("hint", "key", "received", "wrong"),
    [
        (dict[int, int], "-7", -7, "seven"),
        (dict[int, int], "7", 7, "07"),
        (Mapping[int, int], "7", 7, "7.5"),
        (Counter[int], "7", 7, "seven"),
        (OrderedDict[int, int], "7", 7, "seven"),
        (defaultdict[int, int], "7", 7, "seven"),
        (dict[float, int], "0.5", 0.5, "half"),
        (dict[bool, int], "true", True, "maybe"),
        (dict[Literal[1, 2], int], "2", 2, "3"),
        (dict[Floor, int], "1", Floor.FIRST, "2"),
        (dict[Floor | date, int], "1", Floor.FIRST, "2"),
    ],
)
def test_the_keys_that_are_shown_are_the_keys_that_are_taken(registry, call, hint, key, received, wrong):
    schema = jsonschema_rs.Draft202012Validator(shown(registry, hint), validate_formats=True)
    assert schema.is_valid({key: 1}) and not schema.is_valid({wrong: 1})
    assert repr(list(call("take", value={key: 1}))) == repr([received])
    assert registry.execute("take", {"value": {wrong: 1}}).status == "invalid"


@pytest.mark.parametrize("key", [int | str, Annotated[int, BeforeValidator(lambda text: int(text, 16))]])
def test_keys_that_may_be_any_text_stay_open(registry, call, key):
    assert "propertyNames" not in shown(registry, dict[key, int])
    call("take", value={"ff": 1})


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("format", RULES)
def test_every_export_has_the_limits_and_is_valid(registry, format, strict):
    class Order(BaseModel):
        day: Day
        price: Price | None = None

    registry.register(Order)
    registry.register(taking(dict[int, Floor]))
    tools = registry.tools().export(format, strict=strict)
    RULES[format](tools)
    text = json.dumps(tools)
    assert all(part in text for part in ("not before 2026-01-01", "and 2 after", "{1,3}", "[1-9][0-9]*"))
    assert "x-toolcrib" not in text
    assert text.count('"strict": true') == (strict and format not in ("gemini", "mcp"))
