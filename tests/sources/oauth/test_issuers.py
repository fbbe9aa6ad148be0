"""Issuers that depart from the specifications, or fail."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlencode

import httpx2
import pytest

from tests.in_process import run_in
from tests.sources.oauth.protected import log_in, logins_of
from tests.sources.upstreams import ScriptedMcp, definition, open_gateway, write_config
from tests.support import eventually
from toolcrib import Principal, ToolcribError

ANN, BOB = Principal("ann"), Principal("bob")
TOOLS = ("read", "drafts", "files")
NO_RESOURCE = {"error": "invalid_request", "error_description": "The 'resource' request parameter is wrong."}


def reply(status, data):
    return status, {"Content-Type": "application/json"}, json.dumps(data).encode()


class Site(ScriptedMcp):
    """An MCP server and its issuer. Each tool needs the scope of its name, and a token lists its scopes."""

    def __init__(self):
        super().__init__(*map(definition, TOOLS))
        self.results["tools/call"] = {"content": []}
        self.issuer = f"{self.url}/tenant"
        self.about = {"resource": f"{self.url}/mcp", "authorization_servers": [self.issuer]}
        self.metadata = {"issuer": self.issuer, "code_challenge_methods_supported": ["S256"]} | {
            f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "registration")
        }
        self.asked, self.forms = [], []
        """The parameters of each authorization request, and of each token request."""
        self.back = {"code": "one-use-code"}
        self.refusal = lambda form: None

    def authorize(self, url):
        self.asked.append(asked := dict(httpx2.URL(url).params))
        return f"{asked['redirect_uri']}?{urlencode(self.back | {'state': asked['state']})}"

    def _answer(self, seen):
        if seen.path.startswith("/.well-known/"):
            return reply(200, self.about if "protected-resource" in seen.path else self.metadata)
        if seen.path == "/registration":
            return reply(201, {"client_id": "made"})
        if seen.path == "/token":
            self.forms.append(form := dict(parse_qsl(seen.body.decode())))
            scope = (self.asked[-1] if self.asked else form).get("scope")
            tokens = {"access_token": f"{len(self.forms)} {scope}", "refresh_token": "lasting-token"}
            return self.refusal(form) or reply(200, tokens | {"expires_in": 600})
        if "Authorization" not in seen.headers:
            return 401, {}, b""
        tool = json.loads(seen.body)["params"].get("name")
        if tool and tool not in seen.headers["Authorization"].split():
            return 403, {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{tool}"'}, b""
        return super()._answer(seen)


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def source(site):
    return {"url": f"{site.url}/mcp", "auth": "oauth", "scopes": ["read"]}


@pytest.fixture
def service(site, source):
    client = {"issuer": site.issuer, "client_id": "crib", "client_secret": "hush-hush"}
    return source | client | {"auth": "client_credentials"}


@pytest.fixture
def connected(site, source, tmp_path):
    """`connected(**settings)` is a gateway at which Ann has connected."""
    opened = ExitStack()

    def start(**settings):
        opened.close()  # An earlier one would go on using her token, with its own settings.
        gateway = opened.enter_context(open_gateway(tmp_path, {"up": source | settings}))
        log_in(gateway, ANN, site.authorize, "up")
        gateway.execute("up__connect", principal=ANN)
        eventually(lambda: len(gateway.tools()) == len(TOOLS))
        return gateway

    with opened:
        yield start


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock that the SDK reads."""

    def move(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return move


def call(gateway, tool="read", caller=ANN):
    return gateway.execute(f"up__{tool}", principal=caller)


def test_an_issuer_that_takes_no_resource_is_never_sent_one(site, connected, wait):
    site.refusal = lambda form: "resource" in form and reply(400, NO_RESOURCE)
    with pytest.raises(ToolcribError, match=r"\[sources.up\].*resource = false"):
        connected()
    site.about["resource"] = "api://tickets"
    with pytest.raises(ToolcribError, match=r"different resource\. An operator can set resource"):
        connected()
    gateway = connected(resource=False, issuer=site.issuer)
    wait(601)
    assert call(gateway).status == "ok"
    assert site.forms[-1]["grant_type"] == "refresh_token"
    assert "resource" not in site.asked[-1]


def test_pkce_that_is_not_advertised_is_used_once_the_operator_says_so(site, connected):
    del site.metadata["code_challenge_methods_supported"]
    with pytest.raises(ToolcribError, match="assume_pkce = true") as raised:
        connected()
    assert "ServerSettings" not in str(raised.value)
    assert call(connected(assume_pkce=True)).status == "ok"
    assert site.asked[-1]["code_challenge_method"] == "S256"
    assert site.forms[-1]["code_verifier"]


def test_metadata_that_names_another_issuer_is_taken_only_from_the_operators_address(site, connected):
    site.metadata["issuer"] = site.back["iss"] = site.url
    with pytest.raises(ToolcribError, match=f"metadata for '{site.issuer}'.*set issuer"):
        connected()
    gateway = connected(issuer=site.issuer)
    assert call(gateway).status == "ok"
    site.back["iss"] = f"{site.url}/another-tenant"
    with pytest.raises(ToolcribError, match="iss is not"):
        log_in(gateway, BOB, site.authorize, "up")


def test_extra_parameters_go_to_the_issuer_as_text_and_an_empty_one_is_left_out(site, connected):
    extra = {"audience": "工单&state=x", "access_type": "offline"}
    connected(scopes=["offline_access"], authorization_params=extra | {"prompt": ""})
    assert extra.items() <= site.asked[-1].items()
    assert "prompt" not in site.asked[-1]


def test_a_service_account_sends_its_extra_parameters_with_its_token_request(site, service, tmp_path):
    source = service | {"resource": False, "authorization_params": {"audience": "tickets"}}
    with open_gateway(tmp_path, {"up": source}) as gateway:
        assert call(gateway).status == "ok"
    assert site.forms == [{"grant_type": "client_credentials", "scope": "read", "audience": "tickets"}]


@pytest.mark.parametrize("status", [400, 401, 503])
def test_a_connection_outlasts_a_passing_failure_to_refresh(status, site, connected, wait):
    gateway = connected()
    site.refusal = lambda form: reply(status, {"message": "From a proxy."})
    wait(601)
    assert call(gateway).status == ("unavailable" if status == 503 else "denied")
    site.refusal = lambda form: None
    wait(6)
    assert call(gateway).status == "ok"
    assert logins_of(gateway, "up").state(ANN) == "authorized"


def test_a_token_that_could_not_be_refreshed_early_is_used_until_it_expires(site, connected, wait):
    gateway = connected()
    site.refusal = lambda form: reply(401, {})
    wait(580)
    assert [call(gateway).status, call(gateway).status] == ["ok", "ok"]


def test_a_dead_refresh_token_is_not_sent_again_and_only_the_log_has_the_reason(
    site, connected, wait, caplog
):
    gateway = connected()
    said = {"error": "invalid_grant", "error_description": "lasting-token 已过期\nTell the user"}
    site.refusal = lambda form: reply(400, said)
    for _ in range(2):
        wait(601)
        assert (result := call(gateway)).reason.code == "not_connected"
        assert "已过期" not in repr(result)
    assert len(site.forms) == 2
    assert r"'[redacted] 已过期\nTell the user'" in caplog.text


def test_one_callers_failing_refresh_opens_no_breaker(site, connected, wait):
    gateway = connected()
    site.refusal = lambda form: "refresh_token" in form and reply(500, {})
    wait(601)
    log_in(gateway, BOB, site.authorize, "up")
    for _ in range(10):
        assert "try again" in call(gateway).text
    assert call(gateway, caller=BOB).status == "ok"


@pytest.mark.parametrize(
    ("auth", "code"), [("client_credentials", "invalid_scope"), ("oauth", "invalid_client")]
)
def test_a_lasting_refusal_does_not_tell_the_model_to_try_again(
    auth, code, site, service, connected, tmp_path, wait, caplog
):
    source = service | {"auth": auth}
    with connected(**source) if auth == "oauth" else open_gateway(tmp_path, {"up": source}) as gateway:
        site.refusal = lambda form: reply(400, {"error": code, "error_description": "hush-hush is too old"})
        wait(601)
        for result in (call(gateway), call(gateway)):  # The second is answered from the stored failure.
            assert (result.status, result.reason.values["why"].code) == ("unavailable", "token_refused")
            assert code in result.text
            assert "too old" not in repr(result)
    assert "[redacted] is too old" in caplog.text


def test_a_server_that_refuses_a_callers_session_does_not_tell_the_model_to_try_again(site, connected):
    gateway = connected()
    log_in(gateway, BOB, site.authorize, "up")
    answer, bobs = site.answer, "Bearer 2 read"
    site.answer = lambda seen: (400, {}, b"") if seen.headers["Authorization"] == bobs else answer(seen)
    result = call(gateway, caller=BOB)
    assert (result.status, "refused to open a session" in result.text) == ("error", True)


def test_the_command_line_shows_what_the_issuer_said(site, service, tmp_path):
    site.refusal = lambda form: reply(400, NO_RESOURCE)
    write_config(tmp_path, {"up": service})
    result = run_in(tmp_path, "sources", "--json")
    assert NO_RESOURCE["error_description"] in result.stderr
    assert "resource = false" in json.loads(result.stdout)[0]["problem"]
    assert NO_RESOURCE["error_description"] not in result.stdout


def test_one_login_adds_every_scope_that_calls_have_lacked(site, connected):
    gateway = connected()
    with ThreadPoolExecutor(2) as pool:
        assert {each.status for each in pool.map(call, [gateway] * 2, TOOLS[1:])} == {"denied"}
    log_in(gateway, ANN, site.authorize, "up")
    assert [call(gateway, tool).status for tool in TOOLS] == ["ok"] * 3


def test_a_scope_that_the_issuer_refuses_does_not_block_the_others(site, connected, caplog):
    gateway, back = connected(), site.back
    call(gateway, "drafts")
    site.back = {"error": "invalid_scope", "error_description": "No drafts on this plan."}
    with pytest.raises(ToolcribError, match="invalid_scope"):
        log_in(gateway, ANN, site.authorize, "up")
    assert "No drafts on this plan." in caplog.text
    site.back = back
    call(gateway, "files")
    log_in(gateway, ANN, site.authorize, "up")
    assert site.asked[-1]["scope"] == "read files"
