import gzip
import json
import logging
import threading

import pytest

from tests.sources.upstreams import Api, problem, read_only_tools, skipped
from tests.support import eventually, free_port
from toolcrib import Media, ToolcribError

JSON = {"Content-Type": "application/json"}
PETS = {"/pets": {method: {"operationId": method} for method in ("get", "post", "put", "delete")}}
TOKEN = "xoxb-51/c+r3t=="


def test_risk_starts_from_the_method_and_the_config_has_the_last_word(serve):
    tools = {"api__put": {"risk": "high", "name": "replace_pets", "group": "danger"}}
    registry = serve(PETS, risk=None, tools=tools)
    risks = {tool.name: tool.risk for tool in registry.tools(group="api")}
    assert risks == {"api__get": "low", "api__post": "medium", "replace_pets": "high", "api__delete": "high"}
    assert [tool.name for tool in registry.tools(group="danger")] == ["replace_pets"]
    assert registry.execute("api__delete", {}).status == "pending"


def test_a_get_is_read_only_unless_the_config_says_otherwise(serve):
    registry = serve(
        PETS | {"/ping": {"get": {"operationId": "ping"}}}, tools={"api__ping": {"read_only": False}}
    )
    assert read_only_tools(registry) == ["api__get"]


def test_tools_can_be_included_and_excluded(serve):
    assert [tool.name for tool in serve(PETS, include=["p*"], exclude=["api__put"]).tools()] == ["api__post"]


def test_an_unusable_operation_is_skipped_with_its_reason(serve, api, caplog):
    elsewhere = {"parameters": [{"$ref": f"{api.url}/shared.json#/id"}]}
    paths = {"/a": {"get": elsewhere, "put": {"parameters": [{}]}, "post": {}}, "@host/b": {"get": {}}}
    paths["/c/{id}"] = {"get": {"parameters": [{"name": "id", "in": "PATH", "schema": {"type": "integer"}}]}}
    registry = serve(paths)
    assert [tool.name for tool in registry.tools()] == ["api__post_a"]
    why = skipped(caplog)
    assert "never fetched" in why["get_a"] and "malformed" in why["put_a"]
    assert "slash" in why["get_host_b"] and any("'id' is in 'PATH'" in each for each in why.values())
    assert not api.seen


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ((200, JSON, '{"名字": "旺财"}'.encode()), {"名字": "旺财"}),
        ((200, JSON, b"not json"), "not json"),
        ((200, {"Content-Type": "text/plain; charset=gbk"}, "你好".encode("gbk")), "你好"),
        ((200, {"Content-Type": "text/plain; charset=GB2312"}, "陶喆".encode("gbk")), "陶喆"),
        ((200, {"Content-Type": "application/json; charset=utf-8"}, "[1]".encode("utf-8-sig")), [1]),
        ((200, {"Content-Type": "image/png"}, b"\x89PNG"), Media(b"\x89PNG", "image/png")),
        ((204, {}, b""), "HTTP 204 No Content"),
    ],
)
def test_a_response_becomes_the_value(serve, api, answer, value):
    api.answer = lambda seen: answer
    assert serve(PETS).execute("api__get", {}).value == value


@pytest.mark.parametrize(
    ("answer", "status", "words"),
    [
        ((404, JSON, b'{"error": "\\u6ca1\\u6709"}'), "error", 'HTTP 404 Not Found: {"error": "没有"}'),
        ((429, {"Retry-After": "7"}, b""), "error", "Retry-After: 7"),
        ((504, {}, b""), "unknown", "HTTP 504"),
        (None, "unknown", "no whole answer"),
    ],
)
def test_a_failure_is_told_honestly_and_not_repeated(serve, api, answer, status, words):
    api.answer = lambda seen: answer
    result = serve(PETS).execute("api__post", {})
    assert (result.status, len(api.seen)) == (status, 1)
    assert words in result.text


def test_a_timeout_is_unknown_unless_the_method_only_reads(serve, api):
    released = threading.Event()
    api.answer = lambda seen: released.wait(30) and None
    registry = serve(PETS, timeout_seconds=0.1)
    assert [registry.execute(name, {}).status for name in ("api__get", "api__post")] == ["timeout", "unknown"]
    released.set()


def test_an_api_that_is_down_is_unavailable(serve):
    assert (
        serve(PETS, base_url=f"http://127.0.0.1:{free_port()}").execute("api__post", {}).status
        == "unavailable"
    )


def test_a_response_is_bounded_after_it_is_decompressed(serve, api):
    api.answer = lambda seen: (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(200_000)))
    result = serve(PETS, max_response_bytes=10_000).execute("api__get", {})
    assert result.status == "error" and "max_response_bytes" in result.text


def test_redirects_are_followed_only_within_the_origin(serve, api):
    registry = serve(PETS, headers={"X-Key": TOKEN})
    api.answer = lambda seen: (
        (302, {"Location": "/moved"}, b"") if seen.path == "/pets" else (200, JSON, b"7")
    )
    assert registry.execute("api__get", {}).value == 7
    with Api() as other:
        api.answer = lambda seen: (307, {"Location": f"{other.url}/file?signature=abc"}, b"")
        result = registry.execute("api__get", {})
        assert result.status == "error" and "/file, which was not followed" in result.text
        assert not other.seen


def test_a_cookie_set_for_one_call_is_not_sent_with_the_next(serve, api):
    api.answer = lambda seen: (200, {"Set-Cookie": "session=ann"}, b"")
    registry = serve(PETS)
    for _ in range(2):
        registry.execute("api__get", {})
    assert api.seen[1].headers["Cookie"] is None


@pytest.mark.parametrize("status", [200, 401])
def test_credentials_are_sent_and_never_shown(serve, api, monkeypatch, caplog, tmp_path, status):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("PETS", TOKEN)
    declared = [{"name": name, "in": "query", "required": True} for name in ("token", "client_secret")]
    schemes = {"components": {"securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "sig"}}}}
    registry = serve(
        {"/me": {"get": {"operationId": "me", "parameters": declared}}},
        schemes,
        headers={"Authorization": "Bearer ${PETS}"},
        fixed={"token": "${PETS}", "sig": "${PETS}"},
    )
    api.answer = lambda seen: (
        status,
        JSON | {"X-Echo": TOKEN},
        json.dumps([seen.target, {TOKEN: TOKEN}]).encode(),
    )
    assert registry.get("api__me").parameters["properties"] == {}
    assert registry.execute("api__me", {"token": "mine"}).status == "invalid"
    result = registry.execute("api__me", {})
    (seen,) = api.seen
    assert (seen.query, seen.headers["Authorization"]) == (
        {"token": [TOKEN], "sig": [TOKEN]},
        f"Bearer {TOKEN}",
    )
    assert "token=[redacted]" in result.text and "token=[redacted]" in caplog.text
    assert "xoxb" not in repr(result) + caplog.text + repr(registry.audit.query())


def test_a_token_that_is_no_credential_stays_an_argument(serve):
    paging = {"name": "token", "in": "query", "description": "Token of the next page."}
    declared = [paging, {"name": "api_key", "in": "query"}]
    registry = serve({"/x": {"get": {"parameters": declared}}}, expose=["api_key"])
    assert list(registry.get("api__get_x").parameters["properties"]) == ["token", "api_key"]


def test_a_password_argument_stays_out_of_the_record(serve, api):
    registry = serve({"/login": {"get": {"parameters": [{"name": "password", "in": "query"}]}}})
    registry.execute("api__get_login", {"password": "hunter22"})
    assert api.seen[0].query == {"password": ["hunter22"]}
    assert "hunter22" not in repr(registry.audit.query())


def test_the_documents_server_is_the_default(serve, api):
    server = {"url": api.url + "/{version}", "variables": {"version": {"default": "v2"}}}
    serve(PETS, {"servers": [server]}, base_url=None).execute("api__get", {})
    assert api.seen[0].path == "/v2/pets"
    with pytest.raises(ToolcribError, match="Set base_url"):
        serve(PETS, base_url=None)


def test_a_remote_document_gets_no_credentials_and_is_waited_for(gateway, api, caplog):
    port = free_port()
    source = {
        "openapi": f"http://127.0.0.1:{port}/api.yaml",
        "base_url": api.url,
        "headers": {"X-Key": TOKEN},
    }
    registry = gateway({"api": source})
    assert problem(caplog, "api") and not registry.tools()
    with Api(port) as host:
        host.answer = lambda seen: (200, {}, b"openapi: 3.1.0\npaths: {/pets: {get: {}}}")
        eventually(registry.tools)
    assert registry.execute("api__get_pets", {}).status == "ok"
    assert (host.seen[0].headers["X-Key"], api.seen[0].headers["X-Key"]) == (None, TOKEN)


def test_a_remote_document_cannot_send_calls_elsewhere(gateway, api, caplog):
    with Api() as other:
        document = {"openapi": "3.1.0", "servers": [{"url": other.url}], "paths": PETS}
        api.answer = lambda seen: (200, JSON, json.dumps(document).encode())
        registry = gateway({"api": {"openapi": f"{api.url}/openapi.json"}})
        assert "Set base_url" in problem(caplog, "api") and not registry.tools()


def test_a_failing_health_path_takes_the_tools_out_until_it_recovers(gateway, api, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": PETS}))
    api.answer = lambda seen: (503, {}, b"")
    source = {"openapi": "api.json", "base_url": api.url, "health_path": "/healthz"}
    registry = gateway({"api": source}, limits={"health_interval_seconds": 0.05})
    assert registry.execute("api__get", {}).status == "unavailable"
    api.answer = lambda seen: (200, {}, b"")
    eventually(lambda: registry.execute("api__get", {}).status == "ok")


def test_an_operation_that_moves_to_another_path_is_held(serve):
    serve({"/pets": {"get": {"operationId": "list"}}}).close()
    result = serve({"/admin/users": {"get": {"operationId": "list"}}}).execute("api__list", {})
    assert result.status == "unavailable" and "held" in result.text


def test_a_server_error_is_retried_only_where_that_repeats_no_effect(serve, api):
    api.answer = lambda seen: (500, {}, b"busy") if len(api.seen) != 2 else (200, {}, b"fine")
    registry = serve(PETS, tools={"api__get": {"retries": 1}})
    assert registry.execute("api__get", {}).text == "fine"
    assert (registry.execute("api__post", {}).status, len(api.seen)) == ("error", 3)


@pytest.mark.parametrize(
    ("code", "status", "sent"),
    [(500, "error", 5), (502, "timeout", 5), (503, "unavailable", 5), (404, "error", 6)],
)
def test_only_server_errors_open_the_breaker_and_the_model_reads_each(
    serve, api, monkeypatch, code, status, sent
):
    monkeypatch.setenv("PETS_TOKEN", TOKEN)
    api.answer = lambda seen: (code, {"Retry-After": "7"}, f"数据库繁忙 {TOKEN}".encode())
    registry = serve(PETS, headers={"Authorization": "Bearer ${PETS_TOKEN}"})
    first, *_ = [registry.execute("api__get", {}) for _ in range(6)]
    assert (first.status, len(api.seen)) == (status, sent)
    assert "(Retry-After: 7): 数据库繁忙 [redacted]" in first.text
    assert TOKEN not in repr(registry.audit.query())


def test_a_long_error_page_leaves_room_for_the_warning(serve, api):
    api.answer = lambda seen: (502, {}, b"x" * 50_000)
    assert serve(PETS).execute("api__post", {}).text.endswith("check before you repeat it.")


def test_retries_on_an_operation_that_changes_things_are_refused(serve, caplog):
    with pytest.raises(ToolcribError, match="api__post"):
        serve(PETS, tools={"api__post": {"retries": 1}})
    assert "retries could repeat an effect" in caplog.text
