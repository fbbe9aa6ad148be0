"""Four published documents. They name real hosts, so each gets a loopback server as its base URL."""

import json
import re
from urllib.parse import unquote

import pytest
import yaml

from tests.sources.upstreams import Api, open_gateway
from tests.support import data_path

FILES = {
    "pets": ("petstore3.yaml", 19),
    "discord": ("discord.json", 242),
    "twilio": ("twilio_api_v2010.json", 197),
    "slack": ("slack_web_v2.json", 174),
}
TOKEN = "xoxb-loopback-only"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Api() as api:
        sources = {
            name: {"openapi": str(data_path(f"openapi/{file}")), "base_url": api.url, "risk": "low"}
            for name, (file, _) in FILES.items()
        }
        sources["slack"]["fixed"] = {"token": TOKEN}
        with open_gateway(tmp_path_factory.mktemp("config"), sources) as registry:
            yield registry, api


def call(world, name, arguments):
    registry, api = world
    api.seen.clear()
    result = registry.execute(name, arguments)
    assert result.status == "ok", (name, arguments, result.text)
    (seen,) = api.seen
    return seen


def sample(root, schema, number=1):
    """A small value that this schema allows."""
    if "$ref" in schema:
        return sample(
            root,
            root["$defs"][schema["$ref"].removeprefix("#/$defs/")]
            | {k: v for k, v in schema.items() if k != "$ref"},
        )
    if "const" in schema or "enum" in schema:
        return schema.get("const", schema.get("enum", [None])[0])
    for keyword in ("oneOf", "anyOf", "allOf"):
        if keyword in schema:
            return sample(root, next(part for part in schema[keyword] if part.get("type") != "null"))
    kind = schema.get("type", "string")
    match kind if isinstance(kind, str) else kind[0]:
        case "object":
            return {name: sample(root, schema["properties"][name]) for name in schema.get("required", ())}
        case "array":
            return [sample(root, schema["items"], number) for number in range(schema.get("minItems", 0))]
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
    if pattern := schema.get("pattern"):
        prefix = re.search(r"[A-Z]{2}", pattern)
        return prefix[0] + "0" * 32 if prefix else str(number)
    formats = {"uri": "https://example.com/", "date-time": "2026-01-01T00:00:00Z", "date": "2026-01-01"}
    return formats.get(
        schema.get("format"), "值 &=?".ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
    )


def test_every_operation_is_imported(world):
    registry, _ = world
    assert {name: len(registry.tools(group=name)) for name in FILES} == {k: n for k, (_, n) in FILES.items()}


@pytest.mark.parametrize("source", FILES)
def test_every_operation_arrives_where_its_document_says(world, source):
    file, count = FILES[source]
    called = 0
    parse = yaml.safe_load if file.endswith(".yaml") else json.loads
    for path, item in parse(data_path(f"openapi/{file}").read_bytes())["paths"].items():
        for method in item.keys() & {"get", "post", "put", "patch", "delete"}:
            name = f"{source}__{item[method]['operationId']}"
            schema = world[0].get(name).parameters
            arguments = sample(schema, schema)
            seen = call(world, name, arguments)
            assert (seen.method, unquote(seen.path)) == (method.upper(), path.format_map(arguments)), name
            sent = seen.query | fields_of(seen)
            for key in arguments.keys() - {"body", *re.findall(r"\{(\w+)\}", path)}:
                value = arguments[key]
                spelt = [value if isinstance(value, str) else json.dumps(value)]
                assert sent.get(key, []) in (value, spelt), (name, key)
            called += 1
    assert called == count


def fields_of(seen):
    kind = seen.headers.get("Content-Type", "")
    if kind.startswith("multipart"):
        return {name: part.get_payload(decode=True).decode() for name, part in seen.parts.items()}
    if kind == "application/json":
        return body if isinstance(body := json.loads(seen.body), dict) else {}
    return seen.form if "form" in kind else {}


def test_slacks_token_is_in_no_schema_and_goes_where_each_operation_wants_it(world):
    assert not [tool for tool in world[0].tools(group="slack") if "token" in tool.parameters["properties"]]
    assert call(world, "slack__chat_postMessage", {"channel": "C1"}).headers["token"] == TOKEN
    assert call(world, "slack__users_list", {"limit": 2}).query == {"token": [TOKEN], "limit": ["2"]}
    assert call(world, "slack__files_upload", {"content": "hi"}).form == {"token": [TOKEN], "content": ["hi"]}


def test_optional_arguments_and_unusual_bodies(world):
    assert call(world, "pets__findPetsByTags", {"tags": ["a b", "猫"]}).query == {"tags": ["a b", "猫"]}
    assert call(world, "pets__uploadFile", {"petId": 1, "body": "data:;base64,AP8="}).body == b"\0\xff"
    assert json.loads(call(world, "pets__createUsersWithListInput", {"body": [{"id": 1}]}).body) == [
        {"id": 1}
    ]
    account, urls = {"AccountSid": "AC" + "0" * 32}, ["https://example.com/a", "https://example.com/b"]
    message = call(world, "twilio__CreateMessage", account | {"To": "+8610", "MediaUrl": urls})
    assert message.form == {"To": ["+8610"], "MediaUrl": urls}
    listed = call(world, "twilio__ListCall", account | {"StartTime<": "2026-01-01T00:00:00Z"})
    assert listed.query == {"StartTime<": ["2026-01-01T00:00:00Z"]}
    post = {"content": "你好", "embeds": [{"title": "标题"}]}
    assert json.loads(call(world, "discord__create_message", {"channel_id": "1"} | post).body) == post
