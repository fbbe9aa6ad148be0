import json
import socket
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Secret,
    SecretBytes,
    SecretStr,
    StringConstraints,
    model_validator,
)

from tests.definitions.hints import taking
from toolcrib import DefinitionError


class Colour(Enum):
    RED = "红"
    BLUE = "蓝"


@dataclass
class Address:
    """Where to deliver.

    Attributes:
        city: The town.
    """

    city: "str"
    floors: list[int] = field(default_factory=list)


class Folder(TypedDict):
    name: str
    folders: NotRequired[list["Folder"]]


class Node(BaseModel):
    """A tree."""

    value: int
    children: list["Node"] = []


class Visit(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Login(BaseModel):
    user: str
    password: SecretStr = "hunter2"


@pytest.mark.parametrize(
    ("hint", "sent", "received", "wrong"),
    [
        (int, 5.0, 5, 5.5),
        (float, 5, 5.0, "many"),
        (list[int], [1.0], [1], ["one"]),
        (dict[str, float], {"a": 1}, {"a": 1.0}, {"a": "x"}),
        (Literal["a", "b"], "a", "a", "c"),
        (Literal[1, "a"], 1, 1, 2),
        (int | str, "5", "5", []),
        (Annotated[float, Field(ge=Decimal("0.01"))], 0.01, 0.01, 0),
        (Annotated[float, Field(gt=0, le=float("inf"))], 1.5, 1.5, 0),
        (list[Annotated[float, Field(gt=0, le=float("inf"))]], [1.5], [1.5], [0]),
        (int | Path, "007", Path("007"), []),
        (date | datetime, "2026-01-31T00:00:00", datetime(2026, 1, 31), "soon"),
        (datetime | date, "2026-01-31", date(2026, 1, 31), "soon"),
        (Address | dict[str, Any], {"city": "苏州", "wing": "B"}, {"city": "苏州", "wing": "B"}, []),
        (Cat | dict[str, Any], {"kind": "cat", "age": 3}, {"kind": "cat", "age": 3}, []),
        (Annotated[Path, BeforeValidator(lambda v: Path(str(v)))] | list[str], "a", Path("a"), 5),
        (Annotated[str | None, Field(pattern="^(?!x)", max_length=2)], "ab", "ab", "xy"),
        (Annotated[list[str], Field(min_length=1)], ["a"], ["a"], []),
        (Annotated[str, StringConstraints(strip_whitespace=True, max_length=3)], " a", "a", "abcd"),
        (Colour, "红", Colour.RED, "绿"),
        (date, "2026-01-31", date(2026, 1, 31), "2026-02-30"),
        (Decimal, "19.90", Decimal("19.90"), "cheap"),
        (tuple[int, str], [1, "a"], (1, "a"), [1]),
        (set[int], [1], {1}, ["a"]),
        (Address, {"city": "苏州"}, Address("苏州"), {"city": "苏州", "wing": "B"}),
        (Visit, {"day": "2026-01-31"}, Visit(day=date(2026, 1, 31)), {}),
        (
            list[Folder] | None,
            [{"name": "a", "folders": [{"name": "b"}]}],
            [{"name": "a", "folders": [{"name": "b"}]}],
            [{"name": "a", "folders": [{}]}],
        ),
        (
            Node,
            {"value": 1, "children": [{"value": 2}]},
            Node(value=1, children=[Node(value=2)]),
            {"value": 1, "children": [{"value": 2, "colour": "red"}]},
        ),
        (
            Annotated[Cat | Dog, Field(discriminator="kind")],
            {"kind": "dog"},
            Dog(kind="dog"),
            {"kind": "eel"},
        ),
    ],
)
def test_a_value_arrives_in_its_type(registry, call, hint, sent, received, wrong):
    registry.register(taking(hint))
    assert repr(call("take", value=sent)) == repr(received)
    assert registry.execute("take", {"value": wrong}).status == "invalid"


def test_a_class_docstring_describes_its_fields(registry):
    address = registry.register(taking(Address)).parameters["properties"]["value"]
    assert address["description"] == "Where to deliver."
    assert address["properties"]["city"] == {"type": "string", "description": "The town."}


@pytest.mark.parametrize(
    "hint",
    [
        Annotated[int, "How many.", Field(ge=1), Field(le=9)],
        Annotated[int, Field(ge=1), "How many.", Field(le=9)],
        Annotated[int, Field(le=9, ge=1, description="How many.")],
        Annotated[Annotated[int, Field(ge=1)], AfterValidator(abs), Field(le=9), "How many."],
        Annotated[int | float, "How many.", Field(ge=1, le=9)],
    ],
)
def test_metadata_applies_in_any_order(registry, hint):
    value = registry.register(taking(hint)).parameters["properties"]["value"]
    assert (value["description"], value["minimum"], value["maximum"]) == ("How many.", 1, 9)
    assert [registry.execute("take", {"value": n}).status for n in (0, 1, 10)] == ["invalid", "ok", "invalid"]


def test_a_field_may_stand_as_the_default(registry, call):
    @registry.tool
    def send(
        sender: str = Field(alias="from", description="Who sends."),
        copies: int = Field(2, gt=0),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ):
        tags.append(sender)
        return copies, tags

    parameters = registry.get("send").parameters
    assert parameters["required"] == ["from"]
    assert parameters["properties"]["copies"] == {"type": "integer", "exclusiveMinimum": 0, "default": 2}
    assert call("send", **{"from": "ann"}) == (2, ["ann"])
    assert call("send", **{"from": "bo"}) == (2, ["bo"])


def test_similar_hints_do_not_share_a_schema(registry):
    hints = [Annotated[str, Field(pattern="^a")], Annotated[str, Field(pattern="^b")]]
    hints += [Literal[1, "x"], Literal[True, "x"], Literal["x", 1]]
    tools = [registry.register(taking(hint), name=f"take{n}") for n, hint in enumerate(hints)]
    assert len({json.dumps(tool.parameters) for tool in tools}) == len(hints)


def test_two_classes_of_one_name_keep_their_own_fields(registry, call):
    first, second = make_dataclass("Item", [("sku", str)]), make_dataclass("Item", [("count", int)])

    @registry.tool
    def swap(old: list[first], new: list[second]):
        return old + new

    assert call("swap", old=[{"sku": "a"}], new=[{"count": 1}]) == [first("a"), second(1)]


def test_validators_name_every_wrong_parameter(registry):
    def even(number):
        if number % 2:
            raise ValueError("must be {even}")
        return number

    @registry.tool
    def pair(
        left: Annotated[int, AfterValidator(even)], right: list[Annotated[int, AfterValidator(even)]]
    ): ...

    result = registry.execute("pair", {"left": 1, "right": [2, 3]})
    assert result.status == "invalid"
    assert all(word in result.text for word in ("left", "right", "must be {even}"))


@pytest.mark.parametrize(
    "hint", [SecretStr, SecretBytes, Secret[str], SecretStr | None, list[Secret[str]], Login]
)
def test_a_secret_is_marked_and_its_default_never_shows(registry, hint):
    def sign_in(secret: hint = "hunter2"): ...

    shown = json.dumps(registry.register(sign_in).parameters)
    assert '"writeOnly": true' in shown
    assert "hunter2" not in shown


def test_the_default_of_a_redacted_parameter_never_shows(registry):
    def sign_in(token: str = "hunter2"): ...

    assert "hunter2" not in json.dumps(registry.register(sign_in, redact="token").parameters)


@pytest.mark.parametrize("path", ["value", "value.user", "user"])
def test_redact_takes_names_and_paths(registry, path):
    registry.register(taking(list[Login]), redact=path)
    registry.execute("take", {"value": [{"user": "ann-marie"}]})
    assert "ann-marie" not in str(registry.audit.query()[0].arguments)


@pytest.mark.parametrize("path", ["valeu", "value.usr", "value.user.name"])
def test_redact_of_no_parameter_is_refused(registry, path):
    with pytest.raises(DefinitionError, match=f"'take'.*{path}"):
        registry.register(taking(list[Login]), redact=path)


@pytest.mark.parametrize("hint", [Any, list, dict[str, list[str]], list[dict], tuple[Any, ...]])
def test_a_retry_sees_the_arguments_as_they_were_sent(registry, hint):
    seen = []

    @registry.tool(idempotent=True, retries=1)
    def spoil(value: hint):
        seen.append(json.dumps(value))
        (value["a"] if isinstance(value, dict) else value[0]).clear()
        raise ConnectionError

    sent = {"a": ["x"]} if hint == dict[str, list[str]] else [{"a": 1}]
    registry.execute("spoil", {"value": sent})
    assert seen == [json.dumps(sent)] * 2


def test_a_type_that_json_cannot_make_is_refused_by_name(registry):
    with pytest.raises(DefinitionError, match=r"'take': parameter 'value'.*socket.*partial"):
        registry.register(taking(socket.socket))


def test_a_default_that_is_not_json_is_left_unsaid(registry, call):
    unset = object()

    @registry.tool
    def wait(seconds: float = float("inf"), reason=unset, colour: Colour = Colour.RED):
        return seconds, reason

    shown = registry.get("wait").parameters["properties"]
    assert [node.get("default") for node in shown.values()] == [None, None, "红"]
    assert call("wait") == (float("inf"), unset)


class Stay(BaseModel):
    """Book a room."""

    first: date = Field(alias="from")
    last: date
    guests: int = 1

    @model_validator(mode="after")
    def in_order(self):
        if self.last < self.first:
            raise ValueError("the stay ends before it starts")
        return self


@pytest.mark.parametrize("source", [Stay, {"name": "Stay", "parameters": Stay}])
def test_a_model_runs_its_validators_and_hands_over_its_fields(registry, call, source):
    tool = registry.register(source, lambda first, last, guests: (last - first).days * guests)
    assert tool.description == "Book a room."
    assert call("Stay", **{"from": "2026-01-01", "last": "2026-01-03"}) == 2
    refused = registry.execute("Stay", {"from": "2026-01-03", "last": "2026-01-01"})
    assert refused.status == "invalid"
    assert "ends before it starts" in refused.text


def test_a_handler_may_ask_for_the_whole_of_a_recursive_model(registry, call):
    tool = registry.register(Node, taking(Node))
    assert list(tool.parameters["properties"]) == ["value", "children"]
    assert call("Node", value=1, children=[{"value": 2}]) == Node(value=1, children=[Node(value=2)])


def test_a_handler_that_lacks_a_models_field_is_refused(registry):
    with pytest.raises(DefinitionError, match=r"'Stay'.*'guests'"):
        registry.register(Stay, lambda first, last: None)


def test_an_extra_name_cannot_replace_a_models_aliased_field(registry, call):
    class Transfer(BaseModel, extra="allow"):
        max_amount: int = Field(alias="maxAmount", le=10)

    registry.register(Transfer, lambda max_amount, **extra: (max_amount, extra))
    assert call("Transfer", maxAmount=1, note="a") == (1, {"note": "a"})
    assert registry.execute("Transfer", {"maxAmount": 1, "max_amount": 999}).status == "invalid"


def test_what_only_the_handler_of_a_model_calls_secret_is_not_recorded(registry):
    class Account(BaseModel):
        api_key: str = Field(alias="apiKey")

    def connect(api_key: SecretStr): ...

    registry.register(Account, connect)
    registry.execute("Account", {"apiKey": "hunter2"})
    assert registry.audit.query()[0].arguments == {"apiKey": "[redacted]"}


class Server(BaseModel):
    port: int = 25
    token: str = "hunter2"


def relay(server: Server = Server(token="hunter3")): ...  # noqa: B008


@pytest.mark.parametrize(("source", "path"), [(Server, "token"), (relay, "token"), (relay, "server.token")])
def test_the_default_of_a_redacted_field_never_shows(registry, source, path):
    shown = json.dumps(registry.register(source, redact=path).parameters)
    assert "hunter" not in shown
    assert '"default": 25' in shown


def test_a_field_that_a_dataclass_computes_is_not_asked_for(registry, call):
    @dataclass
    class Line:
        count: int
        total: int = field(init=False)

        def __post_init__(self):
            self.total = 3 * self.count

    assert list(registry.register(taking(Line)).parameters["properties"]["value"]["properties"]) == ["count"]
    assert call("take", value={"count": 2}).total == 6


def test_an_ellipsis_as_the_default_means_required(registry):
    def page(size: int = 10, number: int = ...): ...

    assert registry.register(page).parameters["required"] == ["number"]


@pytest.mark.parametrize("hint", [SecretStr, SecretStr | None])
def test_a_secret_may_have_a_pattern(registry, call, hint):
    registry.register(taking(Annotated[hint, Field(pattern="^sk-", min_length=5)]))
    assert call("take", value="sk-hunter2").get_secret_value() == "sk-hunter2"
    refused = registry.execute("take", {"value": "hunter2"})
    assert refused.status == "invalid"
    assert "hunter2" not in refused.text + repr(registry.audit.query())
