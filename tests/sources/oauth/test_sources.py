"""APIs, service accounts, and settings that cannot work."""

import pytest

from tests.sources.oauth.protected import VARIABLE, ProtectedApi, connect
from tests.sources.upstreams import open_gateway
from toolcrib import Principal, ToolcribError

ANN, BOB = Principal("ann"), Principal("bob")


@pytest.fixture
def api(provider, tmp_path):
    with ProtectedApi(provider, tmp_path) as api:
        yield api


@pytest.mark.parametrize("way", ["metadata", "issuer", "addresses"])
def test_an_api_is_called_as_each_caller(way, api, provider, tmp_path):
    api.has_metadata, source = way == "metadata", api.settings | {"auth": "oauth"}
    if way == "issuer":
        source["issuer"] = provider.issuer
    elif way == "addresses":
        source |= provider.register("http://127.0.0.1/callback", application_type="native")
        source |= {"authorization_url": f"{provider.issuer}/auth", "token_url": f"{provider.issuer}/token"}
    with open_gateway(tmp_path, {"tracker": source}) as gateway:
        assert gateway.execute("tracker__whoami", {}, principal=ANN).reason.code == "not_connected"
        assert not api.seen
        for caller in (ANN, BOB):
            connect(gateway, provider, caller)
        for caller in (ANN, BOB):
            value = gateway.execute("tracker__whoami", {}, principal=caller).value
            assert value == {"you": caller.id, "token": "[redacted]"}
        provider.revoke("ann")
        assert gateway.execute("tracker__whoami", {}, principal=ANN).reason.code == "not_connected"
    assert {seen.method for seen in api.seen} == {"GET"}


def test_a_refused_token_is_renewed_and_the_request_sent_once_more(api, provider, tmp_path):
    source = api.settings | {"auth": "oauth", "issuer": provider.issuer, "risk": "low"}
    with open_gateway(tmp_path, {"tracker": source}) as gateway:
        connect(gateway, provider, ANN)
        first, answer = provider.issued()[-1]["access_token"], api.answer
        api.answer = lambda seen: (
            (401, {}, b"No.") if first in seen.headers["Authorization"] else answer(seen)
        )
        api.seen.clear()
        assert gateway.execute("tracker__comment", {"body": {"text": "你好"}}, principal=ANN).status == "ok"
        assert len(api.seen) == 2
        assert "你好".encode() in api.seen[0].body == api.seen[1].body

        api.answer = lambda seen: (401, {}, b"No.")
        result = gateway.execute("tracker__whoami", {}, principal=ANN)
        assert (result.status, len(api.seen)) == ("unavailable", 4)


def test_a_service_account_needs_no_person_and_no_key(api, tracker, provider, tmp_path, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    client = provider.register("http://127.0.0.1/never-opened")
    account = {"auth": "client_credentials", "issuer": provider.issuer, "scopes": ["tools"], **client}
    sources = {
        "tracker": tracker.settings | account,
        "api": api.settings | account | {"health_path": "/v1/me"},
    }
    with open_gateway(tmp_path, sources) as gateway:
        issued = len(provider.issued())
        for caller in (ANN, BOB):
            assert gateway.execute("tracker__whoami", {}, principal=caller).text == client["client_id"]
            assert gateway.execute("api__whoami", {}, principal=caller).value["you"] == client["client_id"]
        assert gateway.execute("tracker__echo_token", {}).text == "Bearer [redacted]"
        assert len(provider.issued()) == issued


def test_a_wrong_secret_takes_the_source_out_of_service(tracker, provider, tmp_path, caplog):
    client = provider.register("http://127.0.0.1/never-opened") | {"client_secret": "not-the-secret"}
    source = tracker.settings | {"auth": "client_credentials", "issuer": provider.issuer, **client}
    with open_gateway(tmp_path, {"tracker": source}) as gateway:
        assert not gateway.tools()
    assert "invalid_client" in caplog.text
    assert "not-the-secret" not in caplog.text


CLIENT = {"auth": "oauth", "issuer": "http://127.0.0.1:9", "client_id": "id"}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"auth": "basic"}, '"oauth" or "client_credentials"'),
        ({"scopes": ["repo"]}, "scopes needs auth"),
        ({"auth": "oauth", "scopes": "repo"}, "a list such as"),
        ({"auth": "oauth", "client_id": "id"}, "client_id needs issuer"),
        ({"auth": "oauth", "client_secret": "hush-hush"}, "client_secret needs client_id"),
        ({"auth": "oauth", "headers": {"authorization": "Bearer hush-hush"}}, "Take it out of headers"),
        ({"auth": "oauth", "client_metadata_url": "http://127.0.0.1:9/client.json"}, "must be HTTPS"),
        (CLIENT | {"auth": "client_credentials"}, "client_secret or private_key"),
        (CLIENT | {"private_key": "hush-hush"}, "key in PEM"),
        (CLIENT | {"token_url": "http://127.0.0.1:9/token"}, "needs authorization_url"),
        (CLIENT | {"resource": False}, "needs issuer and scopes"),
        ({"auth": "oauth", "resource": False, "scopes": ["a"]}, "needs issuer and scopes"),
        (CLIENT | {"resource": True}, "a URI, or false"),
        (CLIENT | {"authorization_params": {"max_age": 0}}, "text"),
        *(
            (CLIENT | {"authorization_params": {name: ""}}, f"cannot set {name}")
            for name in ("state", "Redirect_URI", "code_challenge_method", "resource", "request_uri")
        ),
        ({"auth": "oauth", "openapi": "api.json"}, "needs base_url"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, said, tracker, tmp_path):
    source = settings if "openapi" in settings else {"url": tracker.url} | settings
    with pytest.raises(ToolcribError, match=said) as raised:
        open_gateway(tmp_path, {"tracker": source})
    assert "hush-hush" not in str(raised.value)


@pytest.mark.parametrize("key", ["", "short", "k" * 32 + ",short"])
def test_tokens_are_never_stored_without_a_good_key(key, tracker, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, key)
    with pytest.raises(ToolcribError, match=VARIABLE):
        open_gateway(tmp_path, {"tracker": tracker.settings})
