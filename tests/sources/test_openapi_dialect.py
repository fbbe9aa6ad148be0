"""What OpenAPI adds to JSON Schema, and the headers that a document implies."""

import json

import pytest

from tests.sources.test_openapi_requests import TEXT, operation, parameter, with_body
from tests.sources.upstreams import skipped

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
TAGGED = {"discriminator": {"propertyName": "kind"}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def shape(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.fixture
def takes(serve, api):
    """`takes(schema, **named)` gives a test of whether a value reaches the API as the body."""

    def start(schema, version="3.0.3", **named):
        registry = serve(
            {"/x": with_body(JSON, schema)}, {"openapi": version, "components": {"schemas": named}}
        )
        is_wrapped = "body" in registry.get("api__op").parameters["properties"]

        def send(value):
            status = registry.execute("api__op", {"body": value} if is_wrapped else value).status
            assert status == "invalid" or json.loads(api.seen[-1].body) == value
            return status == "ok"

        return send

    return start


@pytest.mark.parametrize(
    ("mapping", "kinds", "cat", "dog"),
    [
        ({}, (TEXT, TEXT), "Cat", "Dog"),
        ({"猫": "#/components/schemas/Cat", "狗": "Dog"}, (TEXT, TEXT), "猫", "狗"),
        ({}, ({"enum": ["c"]}, {"enum": ["d"]}), "c", "d"),
        ({}, ({"enum": ["cat", "dog"]},) * 2, "cat", "dog"),
        ({"1": "Cat", "2": "Dog"}, ({"type": "integer"},) * 2, 1, 2),
    ],
)
def test_a_discriminator_picks_the_branch(takes, mapping, kinds, cat, dog):
    choice = {
        "oneOf": [ref("Cat"), ref("Dog")],
        "discriminator": {"propertyName": "kind", "mapping": mapping},
    }
    send = takes(
        choice, Cat=shape("kind", kind=kinds[0], name=TEXT), Dog=shape("kind", kind=kinds[1], bark=TEXT)
    )
    assert send({"kind": cat, "name": "咪"}) and send({"kind": dog})
    assert not send({"kind": dog, "name": "咪"}) and not send({"kind": "fish"})


@pytest.mark.parametrize("listed", [{}, {"oneOf": [ref("Cat"), ref("Dog")]}])
@pytest.mark.parametrize("nested", [False, True])
def test_a_parent_stands_for_its_heirs(takes, listed, nested):
    send = takes(
        shape(pet=ref("Pet")) if nested else ref("Pet"),
        Pet=shape("kind", kind=TEXT) | TAGGED | listed,
        Cat={"allOf": [ref("Pet"), shape("skill", skill=TEXT)]},
        Dog={"allOf": [ref("Pet"), shape(pack={"type": "integer"})]},
    )
    good = [{"kind": "Cat", "skill": "lazy"}, {"kind": "Dog", "pack": 2}, {"kind": "Dog"}]
    bad = [{"kind": "Cat"}, {"kind": "Dog", "fins": 2}, {"kind": "Dog", "pack": "many"}]
    assert [send({"pet": pet} if nested else pet) for pet in good + bad] == [True] * 3 + [False] * 3


def test_an_heirs_properties_are_its_own(takes):
    named = {"Pet": shape("kind", kind=TEXT) | TAGGED, "Cat": {"allOf": [ref("Pet"), shape(skill=TEXT)]}}
    send = takes(shape(pet=ref("Pet"), fox={"allOf": [ref("Pet"), shape(skill=TEXT)]}), **named)
    assert send({"fox": {"kind": "Fox", "skill": "sly"}}) and not send(
        {"pet": {"kind": "Fox", "skill": "sly"}}
    )


@pytest.mark.parametrize(
    "thing",
    [
        {"allOf": [ref("Stamped"), {"required": ["id", "name"]}]},
        {"allOf": [ref("Plain"), {"properties": {"id": {"readOnly": True}}}]},
        shape("id", "name", id=ref("Id"), name=TEXT),
        shape("id", "name", id={"allOf": [ref("Id")]}, name=TEXT),
    ],
)
def test_read_only_is_found_through_references_and_parts(takes, thing):
    send = takes(
        shape(thing=thing, plain=ref("Plain")),
        Id=TEXT | {"readOnly": True, "description": "x" * 300},
        Stamped=shape(id=TEXT | {"readOnly": True}, name=TEXT),
        Plain=shape("id", "name", id=TEXT, name=TEXT),
    )
    assert send({"thing": {"name": "n"}, "plain": {"id": "1", "name": "n"}})
    assert not send({"thing": {}}) and not send({"plain": {"name": "n"}})


@pytest.mark.parametrize(("version", "is_taken"), [("3.0.3", True), ("3.1.0", False)])
def test_siblings_of_a_reference_count_from_3_1(takes, version, is_taken):
    assert takes(shape(a=ref("N") | {"maxLength": 1}), version, N=TEXT)({"a": "long"}) is is_taken


def test_a_body_without_declared_properties_takes_any(takes):
    assert takes(shape())({"任何": 1})
    assert not takes(shape() | {"additionalProperties": False})({"任何": 1})


def test_a_free_form_cannot_repeat_a_parameter_that_the_config_fixes(serve):
    registry = serve({"/x": with_body(FORM, shape(), parameter("team", "query"))}, fixed={"team": "a"})
    assert [registry.execute("api__op", {name: "b"}).status for name in ("team", "x")] == ["invalid", "ok"]


def test_an_optional_body_is_whole_or_absent(serve, api):
    body = {"content": {JSON: {"schema": shape("reason", reason=TEXT, note=TEXT)}}}
    registry = serve({"/x": {"post": operation(requestBody=body)}})
    assert registry.execute("api__op", {}).status == "ok" and api.seen[0].body == b""
    assert "reason" in registry.execute("api__op", {"note": "n"}).text and len(api.seen) == 1
    assert registry.execute("api__op", {"note": "n", "reason": "r"}).status == "ok"


def test_files_of_3_1_and_the_types_of_parts(serve, api):
    file = TEXT | {"contentMediaType": "application/octet-stream"}
    schema = shape(logo={"anyOf": [file, {"type": "null"}]}, rows=file, page=TEXT)
    encoding = {"rows": {"contentType": "text/csv"}, "page": {"contentType": "text/html"}}
    registry = serve(
        {"/x": with_body("multipart/form-data", schema, encoding=encoding)}, {"openapi": "3.1.0"}
    )
    assert "base64" in registry.get("api__op").parameters["properties"]["logo"]["description"]
    registry.execute("api__op", {"logo": "data:image/png;name=a.png;base64,AP8=", "rows": "a,b", "page": "p"})
    parts = api.seen[0].parts.values()
    assert [(p.get_filename(), p.get_content_type(), p.get_payload(decode=True)) for p in parts] == [
        ("a.png", "image/png", b"\0\xff"),
        ("rows", "text/csv", b"a,b"),
        (None, "text/html", b"p"),
    ]


@pytest.mark.parametrize(
    ("declared", "headers", "sent"),
    [
        (["application/xml", JSON], {}, JSON),
        (["application/vnd.v2+json", "application/vnd.v3+json"], {}, "application/vnd.v3+json"),
        (["text/csv", "image/png"], {}, "text/csv, image/png"),
        (["json\r\nX: 1"], {}, "*/*"),
        ([JSON], {"accept": "text/csv"}, "text/csv"),
    ],
)
def test_accept_names_what_the_operation_answers_with(serve, api, declared, headers, sent):
    item = with_body("application/vnd.v3+json; ext=bulk; charset=gbk", shape(a=TEXT))
    item["post"]["responses"] = {"200": {"content": dict.fromkeys(declared)}, "400": {"content": {"a/b": {}}}}
    serve({"/x": item}, headers=headers).execute("api__op", {})
    assert api.seen[0].headers.get_all("Accept") == [sent]
    assert api.seen[0].headers["Content-Type"] == "application/vnd.v3+json; ext=bulk"


def test_reserved_characters_pass_where_allowed_but_end_no_value(serve, api):
    registry = serve({"/x": {"get": operation(parameter("p", "query", allowReserved=True))}})
    registry.execute("api__op", {"p": "a/b:c%2F%&q#+"})
    assert api.seen[0].target == "/x?p=a/b:c%2F%25%26q%23%2B"


def test_the_methods_and_whole_queries_of_3_2(serve, api, caplog):
    content = {FORM: {"schema": shape("api_key", q=TEXT, api_key=TEXT)}}
    query = operation({"name": "find", "in": "querystring", "content": content})
    paths = {"/x": {"query": query, "additionalOperations": {"COPY": operation(name="copy")}}}
    registry = serve(paths, {"openapi": "3.2.0"}, fixed={"api_key": "k"}, risk=None)
    assert registry.execute("api__op", {"find": {"q": "a b"}}).status == "ok"
    assert (api.seen[0].method, api.seen[0].query) == ("QUERY", {"q": ["a b"], "api_key": ["k"]})
    assert "COPY" in skipped(caplog)["copy"]


@pytest.mark.parametrize("header", ["Link", "Location", "Operation-Location"])
def test_headers_that_lead_on_reach_the_model_and_leave_the_value_alone(serve, api, header):
    rows = ["made-up-token", *range(200)]
    api.answer = lambda _: (
        201,
        {"Content-Type": JSON, header: "/x?after=7&k=made-up-token"},
        json.dumps(rows).encode(),
    )
    registry = serve({"/x": {"post": operation()}}, max_result_chars=300, headers={"X-Token": rows[0]})
    result = registry.execute("api__op", {}, idempotency_key="once")
    for read in (result, registry.result(result.id)):
        assert f"{header}: /x?after=7&k=[redacted]\n" in read.text and "truncated" in read.text
        assert read.value == ["[redacted]", *range(200)]


def test_providers_are_shown_a_body_with_rules_between_its_fields(serve):
    named = {
        "Pet": shape("kind", kind=TEXT) | TAGGED,
        "Cat": {"allOf": [ref("Pet"), shape("skill", skill=TEXT)]},
    }
    body = {"content": {JSON: {"schema": ref("Pet")}}}
    tools = serve({"/x": {"post": operation(requestBody=body)}}, {"components": {"schemas": named}}).tools()
    for provider in ("openai", "anthropic", "gemini"):
        assert "Only when kind is Cat." in json.dumps(tools.export(provider))
