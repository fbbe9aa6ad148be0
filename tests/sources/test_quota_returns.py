"""A quota comes back only when it is certain that the upstream did nothing."""

import json

import pytest

from tests.sources.upstreams import ScriptedMcp, definition

ONCE = {"threshold": "never", "quotas": [{"at_most": 1}]}


def is_given_back(registry, name, arguments):
    assert registry.execute(name, arguments).status != "ok"
    return registry.execute(name, arguments).status != "rate_limited"


@pytest.mark.parametrize(
    ("result", "settings", "expected"),
    [
        ({"isError": True, "content": []}, {}, False),
        ({"isError": True, "content": []}, {"errors_have_no_effect": True}, True),
        ({"code": -32603, "message": "Internal error"}, {"errors_have_no_effect": True}, False),
        ({"code": -32602, "message": "The output is invalid"}, {}, False),
    ],
)
def test_an_mcp_failure_gives_a_quota_back_only_if_it_had_no_effect(gateway, result, settings, expected):
    with ScriptedMcp(definition("pay", hints={})) as server:
        registry = gateway({"up": {"url": server.url} | settings}, policy=ONCE)
        assert is_given_back(registry, "up__pay", {"result": result}) is expected


@pytest.mark.parametrize("kind", ["mcp", "openapi", "http"])
@pytest.mark.parametrize(("status", "expected"), [(302, False), (500, False), (504, False), (409, True)])
def test_only_a_client_error_to_a_write_gives_a_quota_back(gateway, tmp_path, kind, status, expected):
    document = {"openapi": "3.0.3", "paths": {"/pay": {"post": {"operationId": "pay"}}}}
    (tmp_path / "api.json").write_text(json.dumps(document))
    with ScriptedMcp(definition("pay", hints={})) as server:
        source = {
            "mcp": {"url": server.url},
            "openapi": {"openapi": "api.json", "base_url": server.url},
            "http": {"builtin": "http", "allow": ["127.0.0.1"]},
        }[kind]
        registry, usual = gateway({"up": source}, policy=ONCE), server.answer
        server.answer = lambda seen: (
            usual(seen) if b"/list" in seen.body else (status, {"Location": "/1"}, b"")
        )
        name, arguments = (
            ("up__api_call", {"method": "POST", "url": server.url}) if kind == "http" else ("up__pay", {})
        )
        registry.execute(name, arguments)
        assert (registry.execute(name, arguments).status != "rate_limited") is expected


@pytest.mark.parametrize("kind", ["openapi", "http"])
@pytest.mark.parametrize(
    ("status", "place", "expected"),
    [(503, "", False), (302, "/gone", False), (302, "ftp://127.0.0.1/gone", False), (404, "", True)],
)
def test_a_get_keeps_its_quota_unless_it_was_refused_at_once(
    gateway, tmp_path, kind, status, place, expected
):
    document = {"openapi": "3.0.3", "paths": {"/pay": {"get": {"operationId": "pay"}}}}
    (tmp_path / "api.json").write_text(json.dumps(document))
    with ScriptedMcp() as server:
        server.answer = lambda seen: (404 if "gone" in seen.path else status, {"Location": place}, b"")
        source, name, arguments = {
            "openapi": ({"openapi": "api.json", "base_url": server.url}, "up__pay", {}),
            "http": ({"builtin": "http", "allow": ["127.0.0.1"]}, "up__fetch", {"url": server.url}),
        }[kind]
        assert is_given_back(gateway({"up": source}, policy=ONCE), name, arguments) is expected


def test_a_misspelt_exclusion_keeps_its_look_alike_out(gateway, caplog):
    with ScriptedMcp(definition("delete_repo"), definition("read_repo")) as server:
        registry = gateway({"up": {"url": server.url, "exclude": ["delte_*"]}})
        assert [tool.name for tool in registry.tools()] == ["up__read_repo"]
    assert "'delte_*' names no tool" in caplog.text
