import json
from urllib.parse import quote

import pytest
from pydantic import BaseModel, SecretStr, model_validator

SECRET = "hunter2-密码"
TEXT, HIDDEN = {"type": "string"}, {"type": "string", "writeOnly": True}
LOGIN = {"type": "object", "properties": {"user": TEXT, "key": HIDDEN | {"minLength": 30}}}


def recorded(registry):
    return registry.audit.query(limit=1)[0]


def define(registry, handler, secret=HIDDEN):
    parameters = {"type": "object", "properties": {"key": secret}, "required": ["key"]}
    registry.register({"name": "use", "description": "", "parameters": parameters}, handler)


@pytest.mark.parametrize(
    ("schema", "redact", "shape"),
    [
        (TEXT, ["v"], lambda x: x),
        (TEXT | {"format": "password"}, [], lambda x: x),
        ({"anyOf": [HIDDEN, {"type": "null"}]}, [], lambda x: x),
        ({"type": "object", "additionalProperties": HIDDEN}, [], lambda x: {"any": x}),
        ({"type": "array", "prefixItems": [TEXT, HIDDEN]}, [], lambda x: ["ann", x]),
        ({"type": "array", "items": {"type": "object"}}, ["v.a.b"], lambda x: [{"a": {"b": x}, "b": "kept"}]),
        ({"$ref": "#/$defs/Tree"}, [], lambda x: {"name": "kept", "next": {"next": {"key": x}}}),
    ],
)
def test_a_secret_reaches_the_handler_and_not_the_record(registry, execute, echo, schema, redact, shape):
    tree = {"type": "object", "properties": {"name": TEXT, "key": HIDDEN, "next": {"$ref": "#/$defs/Tree"}}}
    name = echo({"v": schema}, redact=redact, **{"$defs": {"Tree": tree}})

    assert execute(registry, name, {"v": shape(SECRET)}).value == {"v": shape(SECRET)}

    record = recorded(registry)
    assert record.arguments == json.loads(record.text) == {"v": shape("[redacted]")}


@pytest.mark.parametrize(
    "raw",
    [
        {"login": {"key": SECRET}},
        {"login": {"kee": SECRET}},
        {"logon": {"key": SECRET}},
        {"login": SECRET},
        {"login": [SECRET]},
        {"login": {"key": SECRET}, "count": SECRET},
        {"login": json.dumps({"key": SECRET})},
        {"login": '{"key": "' + SECRET},
        {"count": json.dumps({"key": SECRET})},
        '{"login": {"key": "' + SECRET,
        '{"login": {"key": ' + SECRET + "}}",
        json.dumps(SECRET),
        json.dumps([SECRET]),
        {"login": {"key": SECRET, "user": object()}},
    ],
)
def test_a_refused_call_gives_no_secret_away(registry, echo, raw):
    result = registry.execute(echo({"login": LOGIN, "count": {"type": "integer"}}), raw)
    assert result.status == "invalid"
    assert "hunter2" not in repr((result, recorded(registry)))


def test_a_union_that_takes_its_object_as_text_hides_that_text(registry, echo):
    registry.execute(echo({"login": {"anyOf": [LOGIN, TEXT]}}), {"login": json.dumps({"key": SECRET})})
    assert "hunter2" not in repr(recorded(registry))


def test_a_refusal_keeps_what_is_not_secret(registry, echo):
    name = echo({"login": LOGIN, "count": {"type": "integer"}})
    assert (
        'got "many"' in registry.execute(name, {"login": {"user": "ann", "key": "k"}, "count": "many"}).text
    )
    assert recorded(registry).arguments == {
        "login": {"user": "ann", "key": "[redacted]"},
        "count": "many",
    }
    registry.execute(name, "{oops")
    assert "5 bytes" in recorded(registry).arguments


def test_an_ordinary_tools_refused_text_is_recorded_within_bounds(registry, echo):
    name = echo({"v": TEXT})
    registry.execute(name, "{oops 中")
    assert recorded(registry).arguments == "{oops 中"
    registry.execute(name, "x" * 5_000_000)
    assert len(recorded(registry).arguments) < 21_000


@pytest.mark.parametrize("spell", [str, repr, ascii, json.dumps, quote, lambda key: repr(json.dumps(key))])
def test_an_escaped_secret_is_scrubbed_from_the_log(registry, caplog, spell):
    def fail(key):
        raise RuntimeError(f"refused {spell(key)} upstream")

    define(registry, fail)
    registry.execute("use", {"key": "hunter2 \"'\\\n密"})

    assert "[redacted]" in caplog.text
    assert "hunter2" not in caplog.text + repr(recorded(registry))


def test_a_secret_is_scrubbed_with_its_slashes_escaped_as_php_does(registry):
    define(registry, lambda key: json.dumps({"got": key}).replace("/", "\\/"))
    registry.execute("use", {"key": "hunter2/a"})
    assert json.loads(recorded(registry).text) == {"got": "[redacted]"}


def test_a_scrubbed_result_is_still_json(registry):
    define(
        registry,
        lambda key: {"pin": key, "order": 912345, "ok": True},
        {"type": "integer", "writeOnly": True},
    )
    registry.execute("use", {"key": 1234})
    assert json.loads(recorded(registry).text) == {"pin": "[redacted]", "order": 912345, "ok": True}


def test_a_validators_message_cannot_quote_a_secret(registry, execute):
    class Login(BaseModel):
        key: SecretStr

        @model_validator(mode="after")
        def strong(self):
            raise ValueError(f"{self.key.get_secret_value()} is too weak")

    @registry.tool
    def sign_in(login: Login):
        return "in"

    result = execute(registry, "sign_in", {"login": {"key": SECRET}})
    assert "login: [redacted] is too weak" in result.text


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "api_key",
        "accessToken",
        "pwd",
        "private_key",
        "密码",
        "秘钥",
        "password_confirmation",
        "nextcloud_token",
    ],
)
def test_an_argument_named_like_a_credential_is_secret(registry, name):
    login = {"type": "object", "properties": {name: {"type": "string"}}}
    schema = {"type": "object", "properties": {name: {"type": "string"}, "login": login}}
    registry.register({"name": "sign_in", "parameters": schema}, lambda **given: given)
    registry.execute("sign_in", {name: "hunter2hunter2", "login": {name: "sk-123456789"}})
    record = registry.audit.query()[0]
    assert record.arguments == {name: "[redacted]", "login": {name: "[redacted]"}}
    assert "hunter2" not in record.text


def test_a_credential_is_told_from_what_only_sounds_like_one(registry):
    @registry.tool(redact=["!token"])
    def swap(token: str, page_token: str, max_token: int, is_secret: bool, api_key: str = "sk-live-1"): ...

    sent = {"token": "ETH", "page_token": "p2", "max_token": 5, "is_secret": True}
    registry.execute("swap", sent | {"api_key": "sk-123456789"})
    assert registry.audit.query()[0].arguments == sent | {"api_key": "[redacted]"}
    assert "sk-live-1" not in str(registry.get("swap").parameters)
