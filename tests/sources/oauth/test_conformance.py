"""The OAuth client scenarios of the protocol's own suite. The test plays the operator and the user."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack
from functools import cache

import httpx2
import pytest

from tests.server.mcp.clients import node_program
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
HAND_OVER = """name=${MCP_CONFORMANCE_SCENARIO#auth/}
test -p $name.done || exit
printf "%s %s" "$1" "$MCP_CONFORMANCE_CONTEXT" > $name && mv $name $name.given && cat $name.done
"""
"""The suite starts its client as a program. This one leaves the work to the test, and waits for it."""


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


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """`suite(version)` is the folder of one run that has started all the scenarios of that version."""

    @cache
    def start(version):
        folder = tmp_path_factory.mktemp("suite")
        (folder / "client.sh").write_text(HAND_OVER)
        for name in (name for each, name in SCENARIOS if each == version):
            os.mkfifo(folder / f"{name}.done")
        options = ["--command", "sh client.sh", "--timeout", "3600000", "--output-dir", "results"]
        options += ["--suite", "all", "--spec-version", version] if version else ["--suite", "extensions"]
        command = [*node_program("conformance"), "client", *options]
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        process = running.enter_context(subprocess.Popen(command, cwd=folder, process_group=0, **quiet))
        running.callback(os.killpg, process.pid, signal.SIGKILL)  # With the clients that still wait.
        return folder

    with ExitStack() as running:
        yield start


def checks_of(folder, scenario):
    """None until the suite has written them."""
    for results in folder.glob(f"results/auth/{scenario}-[0-9]*/stdout.txt"):
        return json.loads(results.with_name("checks.json").read_bytes())
    return None


@pytest.mark.parametrize(("version", "scenario"), SCENARIOS)
def test_the_gateway_passes_as_an_oauth_client(suite, version, scenario, tmp_path):
    given = suite(version) / f"{scenario}.given"
    eventually(given.exists, 60)
    url, _, context = given.read_text(encoding="utf-8").partition(" ")
    with open_gateway(tmp_path, {"up": settings_for(scenario, url, json.loads(context or "{}"))}) as gateway:
        has_run = use(gateway)
    given.with_suffix(".done").write_text("")
    checks = eventually(lambda: checks_of(given.parent, scenario))
    assert [each for each in checks if each["status"] in ("FAILURE", "WARNING")] == []
    assert any(each["status"] == "SUCCESS" for each in checks)
    assert has_run == (scenario not in REFUSED)
