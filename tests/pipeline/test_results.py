import json
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy
import pytest
from pydantic import BaseModel, SecretStr

from toolcrib import Media, Principal, ToolRegistry


class Order(BaseModel):
    item: str
    placed: date


@dataclass
class Line:
    price: Decimal


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("已发货", "已发货"),
        ({"城市": "杭州"}, '{"城市":"杭州"}'),
        (None, "null"),
        (Order(item="茶", placed=date(2026, 1, 2)), '{"item":"茶","placed":"2026-01-02"}'),
        ([Line(Decimal("1.10"))], '[{"price":"1.10"}]'),
        ({"v": numpy.arange(2), "n": float("nan")}, '{"v":[0,1],"n":"NaN"}'),
        ({"key": SecretStr("hunter2")}, '{"key":"**********"}'),
        ({"a": "\ud800"}, '{"a":"?"}'),
        ("\ud800", "?"),
        (b"\xff\xfe", '"__4="'),
    ],
)
def test_results_reach_the_model_as_plain_text_or_json(registry, execute, value, text):
    registry.register(lambda: value, name="get")
    result = execute(registry, "get")
    assert (result.status, result.text) == ("ok", text)
    assert result.value is value


def test_a_value_that_cannot_be_shown_is_still_a_success(registry):
    loop = []
    loop.append(loop)
    registry.register(lambda: loop, name="get")
    result = registry.execute("get")
    assert result.status == "ok"
    assert "cannot be shown" in result.text


def test_media_outlives_an_approval(store):
    picture = Media(b"\x89PNG\0", "image/png")
    with ToolRegistry(store, approver=lambda _: True) as registry:
        registry.register(lambda: ["a chart", picture], name="draw", risk="medium")
        result = registry.result(registry.execute("draw").id)
    assert result.media == (picture,)
    assert result.text.startswith("a chart\n[attached: image/png")


def test_a_long_result_is_cut_and_only_its_caller_can_page_through_it(store):
    whole = "".join(f"第{i}行\n" for i in range(9000))
    ann = Principal("ann")
    with ToolRegistry(store) as registry:
        registry.register(lambda: whole, name="read")
        tools = registry.tools(principal=ann)
        assert len(tools.export("openai")) == 1
        first = tools.execute("read")
        assert first.value == whole
        assert f"cut at character 20000 of {len(whole)}" in first.text
        assert tools.export("openai")[-1]["function"]["name"] == "get_call_result"

        text, read = first.text, ""
        while more := re.search(r"\n\[Result truncated.* with (\{.*\})\.\]$", text):
            read += text[: more.start()]
            text = tools.execute("get_call_result", json.loads(more[1])).text
        assert read + text == whole

        other = registry.execute("get_call_result", {"id": first.id}, principal=Principal("bo"))
        assert other.status == "invalid"
        assert "行" not in other.text


def test_asking_for_an_approved_calls_result_puts_no_secret_on_record(registry):
    @registry.tool(risk="medium")
    def set_password(password: SecretStr):
        return f"Set to {password.get_secret_value()}."

    ann = Principal("ann")
    id = registry.execute("set_password", {"password": "correct horse"}, principal=ann).id
    registry.approvals.approve(id, by=ann)
    assert registry.execute("get_call_result", {"id": id}, principal=ann).text.startswith("Set to")
    assert "correct horse" not in repr(registry.audit.query())
