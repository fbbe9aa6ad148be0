"""A tool's parameters in Chromium: how they are described, and what the form that tries them sends."""

import json

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel, SecretStr

from tests.server.console.people import enrol, press
from tests.support import data_path

PHONE = {"width": 390, "height": 844}


class Card(BaseModel):
    holder: str
    number: SecretStr


@pytest.fixture
def open_tool(registry, server, browse):
    return lambda path, **options: browse(
        f"{server.url}/tools/{path}", enrol(registry, "ann", "admin"), **options
    )


def call(page, button="Call"):
    with page.expect_navigation():
        press(page, button)


def call_with_json(page, text):
    page.locator("details").evaluate("details => details.open = true")
    page.locator("[name=json]").fill(text)
    call(page, "Call with this JSON")


def test_a_second_try_demands_each_secret_again(registry, open_tool):
    got = []

    @registry.tool
    def charge(amount: int, pin: SecretStr | None = None, card: Card | None = None):
        got.append((amount, pin and pin.get_secret_value(), card and card.number.get_secret_value()))

    page = open_tool("charge?tab=try")
    amount, pin, card = page.locator("[name^=argument-]").all()
    amount.fill("1")
    pin.fill("pin-secret")
    card.fill('{"holder": "Ann", "number": "card-secret"}')
    call(page)
    assert "-secret" not in page.content()

    amount.fill("2")
    press(page, "Call")
    expect(pin).to_be_focused()
    pin.fill("pin-secret")
    call(page)
    expect(page.get_by_role("alert")).to_contain_text("type each again in place of [redacted]")
    pin.fill("pin-secret")
    card.fill(card.input_value().replace("[redacted]", "card-secret"))
    call(page)
    assert got == [(1, "pin-secret", "card-secret"), (2, "pin-secret", "card-secret")]


def test_the_json_form_demands_a_secret_again_in_chinese_on_a_phone(registry, open_tool):
    got = []

    @registry.tool
    def charge(amount: int, pin: SecretStr | None = None):
        got.append(pin and pin.get_secret_value())

    page = open_tool("charge?tab=try", locale="zh-CN", viewport=PHONE)
    for field, text in zip(page.locator("[name^=argument-]").all(), ["1", "pin-secret"], strict=True):
        field.fill(text)
    call(page, "调用")
    page.get_by_text("用 JSON 填写参数").click()
    call(page, "用这段 JSON 调用")
    assert got == ["pin-secret"]
    expect(page.get_by_role("alert")).to_contain_text("没有发起调用")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    text = page.locator("[name=json]")
    text.fill(text.input_value().replace("[redacted]", "pin-secret"))
    call(page, "用这段 JSON 调用")
    assert got == ["pin-secret"] * 2


def test_every_value_survives_the_way_back_through_the_form(registry, open_tool):
    got = []
    kinds = {"a": ["string", "integer"], "b": ["string", "boolean", "null"], "c": ["string", "object"]}
    properties = {name: {"type": types} for name, types in kinds.items()}
    properties |= {"text": {"type": "string"}, "anything": {}}
    schema = {"type": "object", "properties": properties, "additionalProperties": True}
    registry.register(
        {"name": "keep", "inputSchema": schema}, lambda **given: got.append(json.dumps(given, sort_keys=True))
    )
    page = open_tool("keep?tab=try")
    for arguments, button in (
        ({"a": "12", "b": "true", "c": "{}", "text": '"12"', "anything": "null"}, "Call"),
        ({"a": 12, "b": True, "c": {"n": None}, "text": "\n two\nlines\u202e ", "anything": 1.5}, "Call"),
        ({"a": "two\nlines", "b": "", "c": '"quoted"', "anything": "a\r\nb"}, "Call"),
        *(
            (each, "Call with this JSON")
            for each in ({"b": None}, {"text": ""}, {"text": "a\rb"}, {"text": "a\0b"}, {"undeclared": 1})
        ),
    ):
        got.clear()
        call_with_json(page, json.dumps(arguments))
        assert page.get_by_role("button", name="Call", exact=True).count() == (button == "Call")
        call(page, button)
        assert got == [json.dumps(arguments, sort_keys=True)] * 2


def required(page):
    return page.locator("li:has(.tag) > p > .name").all_inner_texts()


def test_the_forms_of_a_real_parameter_are_alternatives(registry, open_tool):
    catalog = json.loads(data_path("catalogs/notion.json").read_text(encoding="utf-8"))
    registry.register(next(each for each in catalog["tools"] if each["name"] == "API-post-page"))
    page = open_tool("API-post-page")
    assert required(page) == ["parent", "properties"]
    forms = 'One of these: {page_id}{database_id, type?: "database_id"}{type: "workspace"}string'
    expect(page.locator(".alternatives")).to_have_text(forms)
    page.get_by_role("link", name="Try a call").click()
    expect(page.locator("label .alternatives")).to_have_text(forms)


def test_only_what_every_form_needs_is_required(registry, open_tool):
    def needing(*names):
        return {
            "type": "object",
            "properties": {name: {"type": "string"} for name in names},
            "required": list(names),
        }

    schema = needing("id", "email", "why") | {
        "required": [],
        "anyOf": [{"required": ["id"]}, {"required": ["email"]}],
        "dependentSchemas": {"email": {"required": ["why"]}},
    }
    schema["properties"] |= {
        "steps": {"type": "array", "items": {"oneOf": [needing("kind", "url"), needing("kind", "path")]}},
        "home": {"anyOf": [needing("city"), {"type": "null"}]},
    }
    registry.register({"name": "find", "inputSchema": schema})
    page = open_tool("find", locale="zh-CN", viewport=PHONE)
    assert required(page) == ["steps[].kind", "home.city"]
    expect(page.locator(".alternatives")).to_have_text(
        ["以下形式之一： {id}{email}", "每一项为以下形式之一： {kind, url}{kind, path}"]
    )
