import json
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

TEXT = {"type": "string"}
COLOURS, MIX = ["blue", "黑"], {"R": 1, "G": 2}
BLACK = "%E9%BB%91"


def parameter(name, place, schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def operation(*parameters, name="op", **more):
    return {"operationId": name, "parameters": list(parameters), **more}


def with_body(kind, schema, *parameters, **more):
    body = {"required": True, "content": {kind: {"schema": schema, **more}}}
    return {"post": operation(*parameters, requestBody=body)}


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "target"),
    [
        ("path", "simple", False, COLOURS, f"/x/blue,{BLACK}"),
        ("path", "simple", True, MIX, "/x/R=1,G=2"),
        ("path", "simple", False, MIX, "/x/R,1,G,2"),
        ("path", "label", True, COLOURS, f"/x/.blue.{BLACK}"),
        ("path", "label", True, MIX, "/x/.R=1.G=2"),
        ("path", "matrix", False, 5, "/x/;c=5"),
        ("path", "matrix", True, COLOURS, f"/x/;c=blue;c={BLACK}"),
        ("path", "matrix", True, MIX, "/x/;R=1;G=2"),
        ("query", "form", True, True, "/x?c=true"),
        ("query", "form", True, 5.0, "/x?c=5"),
        ("query", "form", True, None, "/x"),
        ("query", "form", True, COLOURS, f"/x?c=blue&c={BLACK}"),
        ("query", "form", False, COLOURS, f"/x?c=blue,{BLACK}"),
        ("query", "form", True, MIX, "/x?R=1&G=2"),
        ("query", "spaceDelimited", False, COLOURS, f"/x?c=blue%20{BLACK}"),
        ("query", "pipeDelimited", False, COLOURS, f"/x?c=blue%7C{BLACK}"),
        ("query", "deepObject", True, {"a": {"b": [7]}}, "/x?c%5Ba%5D%5Bb%5D%5B0%5D=7"),
    ],
)
def test_each_style_is_spelt_as_the_specification_says(serve, api, place, style, explode, value, target):
    declared = parameter("c", place, {}, style=style, explode=explode)
    registry = serve({"/x/{c}" if place == "path" else "/x": {"get": operation(declared)}})
    assert registry.execute("api__op", {"c": value}).status == "ok"
    assert api.seen[0].target == target


def test_any_text_arrives_in_its_own_place_or_is_refused(serve, api):
    places = {"p": "path", "q": "query", "X-H": "header", "c": "cookie"}
    declared = [parameter(name, place) for name, place in places.items()]
    registry = serve({"/x/{p}/end": {"get": operation(*declared)}}, base_url=f"{api.url}/v1/")
    pieces = ["a", "退", "/", "..", ".", "?", "#", "&q=", "%2e", "%", ";", " ", "\r\n", "\\", "{q}", "@", "+"]
    arrived = set()

    @settings(max_examples=100)
    @given(st.sampled_from(list(places)), st.lists(st.sampled_from(pieces), max_size=4).map("".join))
    def check(name, text):
        api.seen.clear()
        sent = dict.fromkeys(places, "plain") | {name: text}
        result = registry.execute("api__op", sent)
        if result.status == "invalid":
            assert not api.seen and name in ("p", "X-H")
            return
        (seen,) = api.seen
        assert [unquote(part) for part in seen.path.split("/")] == ["", "v1", "x", sent["p"], "end"]
        assert seen.query == {"q": [sent["q"]]}
        assert seen.headers["X-H"].encode("latin-1").decode() == sent["X-H"].strip()
        assert [unquote(cookie) for cookie in seen.headers["Cookie"].split(";")] == [f"c={sent['c']}"]
        arrived.add(name)

    check()
    assert arrived == set(places)


@pytest.mark.parametrize("name", ["", ".", "..", "../admin", "a/../..", "%2e%2e", "..;", "ann/ban", "logout"])
def test_a_path_argument_cannot_lead_to_another_operation_even_an_excluded_one(serve, api, name):
    paths = {"/users/{name}": "get_user", "/users/{name}/ban": "ban", "/users/logout": "logout"}
    registry = serve({path: {"get": operation(name=id)} for path, id in paths.items()}, include=["get_*"])
    assert registry.execute("api__get_user", {"name": name}).status == "invalid"
    assert registry.execute("api__get_user", {"name": "team/ann"}).status == "ok"
    assert [seen.target for seen in api.seen] == ["/users/team%2Fann"]


@pytest.mark.parametrize(
    ("rules", "value"),
    [
        ({}, {"tenant": "other"}),
        ({}, {"tenant[]": "other"}),
        ({"explode": False}, ["a,b"]),
        ({"style": "deepObject"}, {"a][b": 1}),
    ],
)
def test_a_value_cannot_pass_for_another(serve, api, rules, value):
    declared = [parameter("filter", "query", {}, **rules), parameter("tenant", "query")]
    registry = serve({"/x": {"get": operation(*declared)}}, fixed={"tenant": "ours"})
    assert registry.execute("api__op", {"filter": value}).status == "invalid"
    assert not api.seen


def test_headers_that_steer_the_request_are_no_arguments(serve):
    names = ["Host", "authorization", "Content-Length", "X-HTTP-Method-Override", "x-tenant", "X-Trace"]
    declared = [parameter(name, "header") for name in names]
    registry = serve({"/x": {"get": operation(*declared)}}, headers={"X-Tenant": "我们"})
    assert list(registry.get("api__op").parameters["properties"]) == ["X-Trace"]
    assert registry.execute("api__op", {}).status == "ok"


def test_properties_of_a_json_body_are_arguments(serve, api):
    named = {"properties": {"id": {"readOnly": True}, "name": TEXT}, "required": ["id", "name"]}
    noted = {"properties": {"note": {"type": "string", "nullable": True}}}
    body = {"allOf": [{"$ref": "#/components/schemas/Named"}, noted]}
    registry = serve(
        {"/x/{shop}": with_body("application/json", body)}, {"components": {"schemas": {"Named": named}}}
    )
    assert registry.get("api__op").parameters["required"] == ["shop", "name"]
    registry.execute("api__op", {"shop": "s", "name": "旺财", "note": None})
    assert api.seen[0].body.decode() == '{"name":"旺财","note":null}'
    assert api.seen[0].headers["Content-Type"] == "application/json"


def test_names_that_collide_stay_apart(serve, api):
    declared = [parameter("id", "path"), parameter("id", "query")]
    registry = serve({"/x/{id}": with_body("application/json", {"properties": {"id": TEXT}}, *declared)})
    registry.execute("api__op", {"id": "1", "query_id": "2", "body": {"id": "3"}})
    assert (api.seen[0].target, json.loads(api.seen[0].body)) == ("/x/1?id=2", {"id": "3"})


def test_a_recursive_body_is_enforced_at_every_depth(serve):
    ref = {"$ref": "#/components/schemas/Node"}
    node = {"type": "object", "properties": {"size": {"type": "integer"}, "child": ref}}
    registry = serve({"/x": with_body("application/json", ref)}, {"components": {"schemas": {"Node": node}}})
    assert registry.execute("api__op", {"child": {"child": {"size": 1}}}).status == "ok"
    assert registry.execute("api__op", {"child": {"child": {"size": "big"}}}).status == "invalid"


def test_a_form_body(serve, api):
    schema = {"properties": {"To": TEXT, "Tags": {"type": "array"}, "Meta": {"type": "object"}}}
    encoding = {"Meta": {"style": "deepObject"}}
    registry = serve({"/x": with_body("application/x-www-form-urlencoded", schema, encoding=encoding)})
    registry.execute("api__op", {"To": "+1&From=你", "Tags": ["a", "b"], "Meta": {"k": "v"}})
    assert api.seen[0].form == {"To": ["+1&From=你"], "Tags": ["a", "b"], "Meta[k]": ["v"]}


def test_a_multipart_body_takes_files_as_text_or_data_urls(serve, api):
    file = {"type": "string", "format": "binary"}
    schema = {"properties": {"logo": file, "notes": file, "title": TEXT, "meta": {"type": "object"}}}
    registry = serve({"/x": with_body("multipart/form-data", schema)})
    logo = "data:image/png;name=../a%0d%0a.png;base64,AP8="
    registry.execute("api__op", {"logo": logo, "notes": "你好", "title": "标题", "meta": {"a": 1}})
    parts = api.seen[0].parts
    contents = {name: part.get_payload(decode=True) for name, part in parts.items()}
    assert contents == {
        "logo": b"\0\xff",
        "notes": "你好".encode(),
        "title": "标题".encode(),
        "meta": b'{"a":1}',
    }
    assert (parts["logo"].get_filename(), parts["logo"].get_content_type()) == ("a.png", "image/png")
    assert registry.execute("api__op", {"logo": "data:image/png;base64,!"}).status == "invalid"


def test_version_2_has_the_same_bodies_and_lists(serve, api):
    ids = {"name": "ids", "type": "array", "items": {"type": "integer"}}
    paths = {
        "/form": {
            "post": operation(
                ids | {"in": "formData", "collectionFormat": "multi"},
                ids | {"in": "query", "name": "n"},
                name="form",
            )
        },
        "/file": {"post": operation({"name": "file", "in": "formData", "type": "file"}, name="file")},
        "/json": {"post": operation(parameter("pet", "body", {"$ref": "#/definitions/Pet"}), name="json")},
    }
    registry = serve(paths, {"swagger": "2.0", "definitions": {"Pet": {"properties": {"name": TEXT}}}})
    registry.execute("api__form", {"ids": [1, 2], "n": [3, 4]})
    registry.execute("api__file", {"file": "text"})
    registry.execute("api__json", {"name": "Rex"})
    form, file, as_json = api.seen
    assert (form.target, form.body) == ("/form?n=3,4", b"ids=1&ids=2")
    assert file.parts["file"].get_payload() == "text"
    assert as_json.body == b'{"name":"Rex"}'


BOOK = "^shelves/[^/]+/books/[^/]+$"


def named(pattern=None, **more):
    return parameter("name", "path", TEXT | ({"pattern": pattern} if pattern else {}), **more)


@pytest.mark.parametrize(
    ("placeholder", "declared"),
    [
        ("name", named(BOOK)),
        ("name", named(r"\A(?<kind>shelves)/[^/]+/books/[^/]+\z")),
        ("name", named(r"\Ashelves/[^/]+/books/[^/]+\z")),
        ("name", named(r"shelves\/[^\/]+\/books\/[^\/]+")),
        ("name", named("^(?:shelves|rooms)/[^/]+/.+/.+$")),
        ("name", named("^shelves/.+$|^rooms/.+$")),
        ("name", parameter("name", "path", {"allOf": [{"$ref": "#/components/schemas/Book"}]})),
        ("name", parameter("name", "path", TEXT | {"format": "path"})),
        *(
            ("name", named(**{flag: True}))
            for flag in ("allowReserved", "x-multi-segment", "x-ms-skip-url-encoding")
        ),
        *(
            (each, named())
            for each in ("+name", "name+", "*name", "name=**", "name=shelves/*/books/*", "name:path")
        ),
    ],
)
def test_slashes_are_sent_where_the_document_says_so_and_nothing_else_is(serve, api, placeholder, declared):
    schemas = {"components": {"schemas": {"Book": TEXT | {"pattern": BOOK}}}}
    registry = serve({f"/v1/{{{placeholder}}}": {"get": operation(declared)}}, schemas)
    assert registry.execute("api__op", {"name": "shelves/黑/books/a?b#c:d%"}).status == "ok"
    assert api.seen[0].target == f"/v1/shelves/{BLACK}/books/a%3Fb%23c%3Ad%25"


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        (named("^[A-Za-z0-9+/]+$"), "a/b"),
        (named("^arn:[a-z]+/.+$"), "arn:a/b"),
        (named("^(?!/).+$"), "a/b"),
        (named(r"^(?!(\.|/)).+$"), "a/b"),
        (named(r"^(\d+|[\w.-]+/[\w.-]+)$"), "a/b"),
        (named(r"^\d+$|^a/[^/]+$"), "a/b"),
        (named("^[^/]+(?:/[^/]+)*$"), "a/b"),
        (named("^a/?b$"), "a/b"),
        (named(r"^[0-9.]+/\d+$"), "10.0.0.0/8"),
        (named("^a/[^/]+$", allowReserved=False), "a/b"),
    ],
)
def test_a_slash_stays_escaped_unless_a_resource_names_pattern_demands_it(serve, api, declared, value):
    registry = serve({"/v1/{name}": {"get": operation(declared)}})
    assert registry.execute("api__op", {"name": value}).status == "ok"
    assert api.seen[0].target.endswith(value.replace(":", "%3A").replace("/", "%2F"))


def test_a_value_with_slashes_cannot_climb_in_any_spelling(serve, api):
    registry = serve({"/files/{+name}": {"get": operation(named())}})
    climbs = ["..", ".", "", "%2e%2E", "%252e%252e", "%25%32%65.", "..;x", ".. ", "..%00", "．．", "‥"]
    climbs += ["..\\b", "b%2f..", "b%5c..", "%c0%ae%c0%ae", "%u002e.", "%" + "25" * 50 + "2e."]
    for climb in climbs:
        for value in (f"{climb}/a", f"a/{climb}/b", f"a/{climb}"):
            assert registry.execute("api__op", {"name": value}).status == "invalid", value
    assert not api.seen
    assert registry.execute("api__op", {"name": ".github/a..b/...c"}).status == "ok"


def test_a_value_with_slashes_stays_in_the_operation_that_was_called(serve, api):
    spanning = named(**{"x-multi-segment": True})
    paths = {
        "/branches/{name}": operation(spanning, name="branch"),
        "/branches/{name}/protection": operation(spanning, name="protection"),
        "/branches/{name}/keys/{key}": operation(spanning, name="excluded_keys"),
        "/branches/admin/{a}/{b}": operation(name="excluded_admin"),
        "/v1/{name}": operation(named("shelves/[^/]+"), name="shelf"),
        "/v1/{name_1}": operation(named(BOOK) | {"name": "name_1"}, name="book"),
        "/v1/{name=shelves/*}:export": operation(name="excluded_export"),
    }
    registry = serve({path: {"get": each} for path, each in paths.items()}, exclude=["excluded_*"])
    for tool, value in [
        ("branch", "main/protection"),
        ("branch", "fix/a/Protection"),
        ("branch", "fix/a%2Fprotection"),
        ("branch", "fix/a/keys/1"),
        ("protection", "admin/a"),
        ("shelf", "shelves/4/books/19"),
        ("shelf", "shelves/4/undocumented"),
        ("shelf", "shelves/4:export"),
    ]:
        assert registry.execute(f"api__{tool}", {"name": value}).status == "invalid", value
    for tool, value in [("branch", "fix/a"), ("protection", "fix/a"), ("shelf", "shelves/4")]:
        registry.execute(f"api__{tool}", {"name": value})
    registry.execute("api__book", {"name_1": "shelves/4/books/19"})
    reached = ["/branches/fix/a", "/branches/fix/a/protection", "/v1/shelves/4", "/v1/shelves/4/books/19"]
    assert [seen.target for seen in api.seen] == reached


@pytest.mark.parametrize(
    ("method", "other"),
    [("head", "get"), ("get", "x-amazon-apigateway-any-method"), ("post", "x-yc-apigateway-any-method")],
)
def test_a_value_cannot_reach_a_route_that_serves_its_method_by_another_name(serve, api, method, other):
    paths = {"/{+name}": {method: operation()}, "/admin/keys": {other: operation(name="keys")}}
    registry = serve(paths, include=["op"], risk="low")
    assert registry.execute("api__op", {"name": "admin/keys"}).status == "invalid" and not api.seen
    assert registry.execute("api__op", {"name": "a/b"}).status != "invalid"


@pytest.mark.parametrize(
    ("path", "sent", "refused"),
    [
        ("/{+a}/blob/{+b}", ("x/y", "z/blobs"), [("x/blob/y", "z"), ("x", "y/Blob/z"), ("x/blob", "z")]),
        ("/{+a}/{+b}", ("x", "y"), [("x/y", "z")]),
        ("/{a}/{+b}", ("x", "y/z"), [("x/y", "z"), ("x%2Fy", "z")]),
        ("/{a=x/*}/{+b}", ("x/1", "y/z"), [("x/1/y", "z")]),
        ("/{+a}/blob/{b}", ("x/blob/y", "z"), [("x", "y/blob/z")]),
    ],
)
def test_two_values_are_sent_only_if_their_path_splits_one_way(serve, api, path, sent, refused):
    registry = serve({path: {"get": operation()}})
    for a, b in [*refused, sent]:
        assert registry.execute("api__op", {"a": a, "b": b}).status == ("ok" if (a, b) == sent else "invalid")
    assert len(api.seen) == 1


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [(BOOK, "^shelves/.+$"), (r"^shelves/\d+/books/\d+$", BOOK), ("^shelves/4/.+$", "^shelves/.+$")],
)
def test_a_value_that_fits_two_patterns_belongs_to_the_narrower(serve, api, narrow, wide):
    paths = {
        "/v1/{name}": {"get": operation(named(narrow), name="narrow")},
        "/v1/{other}": {"get": operation(named(wide) | {"name": "other"}, name="wide")},
    }
    registry, value = serve(paths), "shelves/4/books/19"
    assert registry.execute("api__narrow", {"name": value}).status == "ok"
    assert registry.execute("api__wide", {"other": value}).status == "invalid"
