"""The OAuth client scenarios of the protocol's own suite. The test plays the operator and the user."""

import json
import os
import subprocess

import httpx2
import pytest

from tests.server.mcp.clients import node_program
from tests.server.mcp.test_conformance import HAND_OVER
from tests.sources.oauth.protected import log_in
from tests.sources.upstreams import open_gateway
from tests.support import eventually
from toolcrib import Principal, ToolcribError

ANN = Principal("ann")
IN_BOTH = [
    *(f"metadata-{each}" for each in ("default", "var1", "var2", "var3")),
    *(
        f"scope-{each}"
        for each in ("from-www-authenticate", "from-scopes-supported", "omitted-when-undefined")
    ),
    *(f"token-endpoint-auth-{each}" for each in ("basic", "post", "none")),
    *("scope-step-up", "scope-retry-limit", "basic-cimd", "pre-registration"),
]
NEWER = [
    *(f"iss-{each}" for each in ("supported", "not-advertised", "supported-missing", "wrong-issuer")),
    *("iss-unexpected", "iss-normalized", "metadata-issuer-mismatch", "resource-mismatch"),
    *("offline-access-scope", "offline-access-not-supported", "authorization-server-migration"),
]
# Left out are the extensions that are not offered: DPoP, workload identity and enterprise-managed access.
SCENARIOS = [
    *(("2025-03-26", f"2025-03-26-oauth-{each}") for each in ("metadata-backcompat", "endpoint-fallback")),
    *(("2025-11-25", name) for name in IN_BOTH),
    *(("2026-07-28", name) for name in IN_BOTH + NEWER),
    *((None, f"client-credentials-{each}") for each in ("basic", "jwt")),
]
REFUSED = {
    *("iss-supported-missing", "iss-wrong-issuer", "iss-unexpected", "iss-normalized"),
    *("metadata-issuer-mismatch", "resource-mismatch", "scope-retry-limit"),
}


def get(url):
    return httpx2.get(url, trust_env=False, verify=False)


def settings_for(scenario, url, context):
    source = {"url": url, "risk": "low", "auth": "oauth"}
    source |= {key: context[key] for key in ("client_id", "client_secret", "issuer") if key in context}
    if scenario.startswith("client-credentials"):  # The suite does not say whose credentials they are.
        about = get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")).json()
        source |= {"auth": "client_credentials", "issuer": about["authorization_servers"][0]}
    if "private_key_pem" in context:
        source["private_key"] = context["private_key_pem"]
    if scenario == "basic-cimd":
        source["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return source


def use(gateway):
    """Call its first tool, and connect whenever the result says so. Whether a tool of the server's ran."""
    for _ in range(10):
        if not (tools := gateway.tools()):
            return False
        result = gateway.execute(name := tools[0].name, {}, principal=ANN)
        if result.reason and result.reason.code == "not_connected":
            try:
                log_in(gateway, ANN, lambda url: get(url).headers["location"], "up")
            except ToolcribError as error:
                print(error)
                return False
        elif result.status == "ok" and name == "up__connect":
            eventually(lambda: [tool.name for tool in gateway.tools()] not in ([], ["up__connect"]))
        else:
            print(result)
            return result.status == "ok"
    raise AssertionError("It asks the user to connect without end.")


@pytest.fixture(autouse=True)
def compile_the_suite_once(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("NODE_COMPILE_CACHE", str(tmp_path_factory.getbasetemp() / "node"))


@pytest.mark.parametrize(("version", "scenario"), SCENARIOS)
def test_the_gateway_passes_as_an_oauth_client(version, scenario, tmp_path):
    (tmp_path / "client.sh").write_text(HAND_OVER)
    os.mkfifo(tmp_path / "done")
    options = ["--command", "sh client.sh", "--scenario", f"auth/{scenario}"]
    options += ["--spec-version", version] if version else []
    with subprocess.Popen([*node_program("conformance"), "client", *options], cwd=tmp_path) as suite:
        eventually((tmp_path / "given").exists, 60)
        url, _, context = (tmp_path / "given").read_text(encoding="utf-8").partition(" ")
        try:
            source = settings_for(scenario, url, json.loads(context or "{}"))
            with open_gateway(tmp_path, {"up": source}) as gateway:
                has_run = use(gateway)
        finally:
            (tmp_path / "done").write_text("")
    assert suite.returncode == 0
    assert has_run == (scenario not in REFUSED)
