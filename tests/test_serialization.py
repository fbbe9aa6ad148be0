"""What the model reads when a tool returns more than plain JSON data."""

import json
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from threading import Lock
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr, computed_field, field_serializer

from toolcrib import Context, ToolRegistry

ORDERS = pd.DataFrame(
    {"order": ["甲", "乙"], "shipped": pd.to_datetime(["2026-03-02", None]), "kg": [1.5, None], "n": [1, 2]}
)
ROWS = [
    {"order": "甲", "shipped": "2026-03-02T00:00:00", "kg": 1.5, "n": 1},
    {"order": "乙", "shipped": None, "kg": None, "n": 2},
]


@pytest.fixture(scope="module")
def returning():
    """Its tool `get` returns the conversation's deps, and `elsewhere` has no handler."""
    with ToolRegistry() as registry:

        @registry.tool
        def get(context: Context):
            return context.deps

        registry.register({"name": "elsewhere", "parameters": {}})
        yield registry


@pytest.fixture
def read(returning):
    def read(value):
        result = returning.conversation(deps=value).execute("get")
        assert result.status == "ok" and result.value is value
        return json.loads(result.text)

    return read


@dataclass(frozen=True, slots=True)
class Box:
    good: str
    odd: object


class Account:
    def __init__(self):
        self.token = "hunter2"


class Broken:
    def __str__(self):
        raise ValueError("hunter2")


@pytest.mark.parametrize(
    ("odd", "shown"),
    [
        (pd.NaT, None),
        (pd.NA, None),
        (np.datetime64("NaT"), None),
        (np.int64(3), 3),
        (np.longdouble(1.5), "1.5"),
        (np.array(["2026-03-02", "NaT"], "datetime64[ns]"), ["2026-03-02T00:00:00", None]),
        (np.datetime64(1, "ns"), "1970-01-01T00:00:00.000000001"),
        (np.timedelta64(2 * 10**9, "ns"), "PT2S"),
        (np.zeros(1, [("n", "i4")]), [{"n": 0}]),
        ([b"text", b"\xff"], ["text", "_w=="]),
        ({"\ud800": 1, "?": 2, pd.NaT: 3}, {"?": 1, "? (2)": 2, "NaT": 3}),
        ({pd.NaT}, [None]),
        ({"a": pd.NaT}.values(), [None]),
        (SimpleNamespace(at=pd.NaT), {"at": None}),
    ],
)
def test_one_odd_value_does_not_cost_the_rest(read, odd, shown):
    assert read(odd) == shown
    assert read([{"good": "是", "odd": odd}, Box("是", odd)]) == [{"good": "是", "odd": shown}] * 2


@pytest.mark.parametrize(
    ("frame", "rows"),
    [
        (ORDERS, ROWS),
        (ORDERS.set_index("order"), ROWS),
        (ORDERS.set_index(["order", "shipped"]), ROWS),
        (ORDERS[1:], [{"index": 1, **ROWS[1]}]),
        (ORDERS[:0], []),
        (ORDERS[["n", "n"]][:1], [{"n": 1, "n (2)": 1}]),
        (ORDERS[:1].groupby("order").agg({"n": ["sum", "max"]}), [{"order": "甲", "n,sum": 1, "n,max": 1}]),
        (pd.DataFrame({"index": [7], "keys": [8]}, ["a"]), [{"index (2)": "a", "index": 7, "keys": 8}]),
        (ORDERS.iloc[1], ROWS[1]),
        (pd.Series([1, 2], ["a", "a"]), [{"index": "a", "value": 1}, {"index": "a", "value": 2}]),
    ],
)
def test_a_data_frame_reads_as_rows_with_its_index(read, frame, rows):
    assert read({"found": frame}) == {"found": rows}


@pytest.mark.parametrize(("library", "build"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_a_polars_or_arrow_frame_reads_as_rows(read, library, build):
    frame = getattr(pytest.importorskip(library), build)({"n": [1, None]})
    assert (read(frame), read(frame["n"])) == ([{"n": 1}, {"n": None}], [1, None])


async def pages():
    yield 1


@pytest.mark.parametrize(
    "unknown", [Account(), Broken(), Account, Lock(), pages, pages(), ORDERS.groupby("n")]
)
def test_an_unknown_object_is_said_to_be_left_out(read, unknown):
    good, text = read(["是", unknown])
    assert good == "是" and text.startswith("[Left out: ") and read(unknown) == text
    assert "0x" not in text and "hunter2" not in text


def test_an_object_that_describes_itself_reads_as_that(read):
    class Page:
        def __str__(self):
            return "<p>Fault at 0x1F</p>"

    class Point:
        def __repr__(self):
            return "Point(1, 2)"

    assert read([Page(), Point()]) == ["<p>Fault at 0x1F</p>", "Point(1, 2)"]


def test_a_generator_gives_its_items_and_says_when_some_are_lost(read):
    def rows():
        yield from (1, pd.NaT)
        raise OSError("hunter2")

    assert read(rows()) == [1, None, "[Left out: any further items, because reading them raised OSError.]"]
    [[lost, last]] = read([iter([1, pd.NaT, 3])])
    assert lost.startswith("[Left out: any earlier items") and last == 3


def test_a_cycle_is_cut_and_a_value_that_is_only_shared_is_not(read):
    shared = {"n": 1}
    people = [{"id": id, "a": shared, "b": shared} for id in range(14)]
    for person in people:
        person["knows"] = list(people)
    text = json.dumps(read(people))
    assert all(text.count(f'"id": {id},') == 1 for id in range(14))
    assert text.count('{"n": 1}') == 28 and "Left out: a circular reference" in text


def test_only_the_bottom_of_very_deep_data_is_left_out(read):
    deep = []
    for _ in range(5000):
        deep = [deep]
    good, rest = read(["是", deep])
    assert good == "是" and "Left out: data more than 100 levels deep" in str(rest)


def test_a_repaired_model_still_hides_what_it_hides(read):
    class Payment(BaseModel):
        at: datetime | None = Field(serialization_alias="paidAt")
        card: str = "4242"
        pin: SecretStr = SecretStr("1234")
        note: str = Field("private", exclude=True)

        @field_serializer("card", when_used="json")
        def masked(self, card):
            return "****"

    class Faulty(Payment):
        @computed_field
        def fee(self) -> int:
            raise KeyError("hunter2")

    payment, shown = Payment.model_construct(at=pd.NaT), {"paidAt": None, "card": "****", "pin": "**********"}
    assert read(payment) == shown and payment.at is pd.NaT
    assert read(Faulty(at=None)) == shown | {"fee": "[Left out: this field cannot be shown as text.]"}


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


@settings(max_examples=50)
@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(SCALARS, inner), max_leaves=8))
@example({"price": Decimal(1)})
@example({None: 1})
@example(["\ud800"])
@example([np.float64(1.5), {1}, b"text", Box("是", 1)])
def test_a_report_reads_like_a_handlers_result(returning, value):
    reported = returning.report(returning.authorize("elsewhere").id, value)
    assert (reported.status, reported.text) == ("ok", returning.conversation(deps=value).execute("get").text)
