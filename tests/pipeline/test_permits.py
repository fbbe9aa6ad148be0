"""Calls that their callers run, across processes and on both databases."""

import os
import re
import shutil
import sys
import time
from subprocess import PIPE, Popen, check_output

import pytest

from tests.server.serving import served
from tests.support import ROOT, missing
from toolcrib import Policy, Principal, Quota, Require, ToolRegistry

ANN, BOSS = Principal("ann"), Principal("boss", ["approver"])
PUSH = {"name": "push", "parameters": {"type": "object", "properties": {"branch": {"type": "string"}}}}
STATUS = {"name": "status", "parameters": PUSH["parameters"]}


def opened(store, **options):
    registry = ToolRegistry(store, policy=Policy(require=[Require(tool="merge", after="status")]))
    registry.register(PUSH, risk="medium", **options)
    registry.register(STATUS)
    registry.register(STATUS, name="merge")
    return registry


ASK = f"""
import os, sys, toolcrib
with toolcrib.ToolRegistry() as warm:  # Imports what all eight need.
    warm.register({PUSH}, risk="medium")
    warm.authorize("push")
for _ in range(3):
    os.fork()
with toolcrib.ToolRegistry(sys.argv[1]) as registry:
    registry.register({PUSH}, risk="medium")
    os.write(1, b"ready\\n")
    os.read(0, 1)
    os.write(1, registry.authorize("push", principal=toolcrib.Principal("ann")).status.encode() + b"\\n")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_of_eight_processes_that_authorize_one_approved_call_one_gets_the_permit(store):
    with opened(store) as registry:
        held = registry.authorize("push", principal=ANN)
        registry.approvals.approve(held.id, by=BOSS)
        with Popen([sys.executable, "-c", ASK, store], stdin=PIPE, stdout=PIPE, text=True) as askers:
            assert [askers.stdout.readline() for _ in range(8)] == ["ready\n"] * 8
            statuses = askers.communicate("\n" * 8)[0].split()
        assert len(statuses) == 8
        assert statuses.count("running") == 1
        assert set(statuses) <= {"running", "unknown", "pending"}
        assert registry.report(held.id, "pushed", principal=ANN).status == "ok"
        assert registry.audit.verify() == []


def test_a_permit_outlives_its_process_and_another_takes_the_report(store, clock):
    with opened(store) as first:
        permit = first.conversation("c", principal=ANN).authorize("status")
    clock.move(600)
    with opened(store) as second:
        chat = second.conversation("c", principal=ANN)
        assert [each.status for each in second.audit.query()] == ["running"]
        assert chat.authorize("merge").status == "denied"
        assert chat.report(permit.id, "clean").status == "ok"
        assert chat.authorize("merge").status == "running"


def test_a_process_without_the_tool_takes_a_report_and_keeps_what_it_cannot_mask_out(tmp_path):
    with opened(tmp_path / "s.db", mask="email") as first, ToolRegistry(tmp_path / "s.db") as bare:
        first.approvals.approve(first.authorize("push").id, by=BOSS)
        assert bare.report(first.authorize("status").id, "clean").value == "clean"
        masked = bare.report(first.authorize("push").id, "by ann@example.com")
        assert (masked.status, masked.reason.code) == ("ok", "report_not_kept")


def test_an_approval_to_run_elsewhere_starts_no_handler_in_a_server_that_has_one(tmp_path):
    ran = []
    with opened(tmp_path / "s.db") as asker, opened(tmp_path / "s.db") as host, served(host):
        held = asker.authorize("push", principal=ANN)
        host.bind_handler("push", lambda branch="": ran.append(branch))
        host.approvals.approve(held.id, by=BOSS)
        assert host.execute("push", principal=ANN).status == "pending"
        assert host.resume(held.id).status == "pending"
        time.sleep(0.3)  # The queue looks at once.
        assert (asker.authorize("push", principal=ANN).reason.code, ran) == ("has_handler", [])


@pytest.mark.parametrize("how", ["bound", "another definition"])
def test_a_tool_whose_handler_is_in_another_process_cannot_be_authorized_until_accepted(store, how):
    with opened(store) as bare, ToolRegistry(store) as worker:
        if how == "bound":
            worker.register(STATUS)
            worker.bind_handler("status", lambda branch="": "dirty")
        else:
            worker.register(lambda: "dirty", name="status", description="The real one.")
        worker.accept("status")
        bare.enable("status")
        assert bare.authorize("status").reason.code == "has_handler"
        assert bare.authorize("merge").status == "denied"
        bare.accept("status")
        assert bare.authorize("status").status == "running"


def test_a_report_after_an_erasure_brings_nothing_back(store):
    with opened(store) as registry:
        permit = registry.authorize("status", {"branch": "机密"}, principal=ANN)
        registry.audit.erase(ANN)
        assert registry.report(permit.id, "机密 is clean").status == "ok"
        assert "机密" not in repr(registry.audit.query())
        assert registry.audit.verify() == []


def test_no_administrator_reports_for_another_caller_over_rest(tmp_path):
    with opened(tmp_path / "s.db") as registry, served(registry) as server:
        caller, admin = server.client(), server.client("admin")
        id = caller.post("/v1/tools/status/authorize", json={}).json()["id"]
        assert admin.post(f"/v1/calls/{id}/report", json={"value": "forged"}).status_code == 404
        assert caller.post(f"/v1/calls/{id}/report", json={"eror": "a slip"}).status_code == 422
        assert caller.post(f"/v1/calls/{id}/report", json={"error": ""}).json()["status"] == "error"


def test_the_manuals_curl_example_runs_its_call_once_within_the_quota():
    if not (shutil.which("curl") and shutil.which("jq")):
        missing("curl with jq")
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/elsewhere.md").read_text(encoding="utf-8"), re.S)[1]
    policy = Policy(quotas=[Quota(tool="pay", sum="amount", at_most=100)])
    with ToolRegistry(policy=policy) as registry, served(registry) as server:
        registry.register({"name": "pay", "parameters": {"type": "object", "properties": {"amount": {}}}})
        variables = {"URL": server.url, "KEY": server.key(), "PATH": os.environ["PATH"]}
        assert check_output(["sh", "-c", script * 2], env=variables).count(b"Paying 80.") == 1
        assert [each.status for each in registry.audit.query(conversation="ticket-82")] == [
            "rate_limited",
            "ok",
        ]
