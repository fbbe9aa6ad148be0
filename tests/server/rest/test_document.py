"""The OpenAPI document against the running server."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# Set it, say to 200, for a thorough run with every phase.
EXAMPLES = os.environ.get("TOOLCRIB_FUZZ_EXAMPLES")
DEPTH = ("--max-examples", EXAMPLES) if EXAMPLES else ("--max-examples", "4", "--phases", "fuzzing")


def test_every_guarded_operation_refuses_a_caller_with_no_credential(shop):
    nobody = shop.client_with()
    paths = nobody.get("/openapi.json").json()["paths"]
    assert "post" in paths["/v1/tools/{name}/call"]
    for path, operations in paths.items():
        for method, operation in operations.items():
            reply = nobody.request(method, path.format(name="add", id="1"), content=b"{broken")
            is_open = path in ("/healthz", "/readyz")
            assert (reply.status_code, "security" in operation) == ((200, False) if is_open else (401, True))
    assert nobody.get("/v1/tools").headers["www-authenticate"].startswith("Bearer")
    assert nobody.get("/docs").status_code == 404


@pytest.mark.timeout(3600 if EXAMPLES else 180)
def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(shop, tmp_path):
    agent = shop.client()
    ids = [agent.post("/v1/tools/refund/call", json={"order_id": str(n)}).json()["id"] for n in range(3)]
    # Half of the requests name real tools and calls, or few would get past a 404.
    (tmp_path / "schemathesis.toml").write_text(
        f"[dictionaries]\nnames.values = ['add', 'refund', 'notify']\nids.values = {ids}\n"
        "[parameters]\n"
        "'path.name' = { dictionary = 'names', probability = 0.5 }\n"
        "'path.id' = { dictionary = 'ids', probability = 0.5 }\n"
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    run = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{shop.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {shop.key('admin', 'approver', 'support')}"),
            *("--checks", checks, *DEPTH, "--seed", "1"),
            *("--suppress-health-check", "all", "--request-timeout", "90"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    print(run.stdout)
