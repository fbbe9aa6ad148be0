"""What release 0.1 stored opens, whole, in this one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from tests.release.shop import ANN, BOSS, PASSWORD, open_shop, scripted_agent
from tests.server.console.people import Visitor
from toolcrib import StoreError, ToolRegistry
from toolcrib.server import create_app

HERE = Path(__file__).parent


WRITE = "import json, sys; from tests.release import shop; print(json.dumps(shop.write(sys.argv[1])))"


@pytest.fixture(scope="module")
def on_postgres(postgres, release):
    """The release itself writes this store, once."""
    url = postgres.new_database()
    return url, json.loads(release.run(WRITE, url))


@pytest.fixture(params=["sqlite", "postgres"])
def kept(request, tmp_path):
    """A copy of a store, and what its writer noted."""
    noted = json.loads((HERE / "store-0.1.json").read_text(encoding="utf-8"))
    if request.param == "sqlite":
        return shutil.copy(HERE / "store-0.1.db", tmp_path), noted
    url, its_own = request.getfixturevalue("on_postgres")
    return request.getfixturevalue("postgres").new_database(like=url), noted | its_own


@pytest.fixture
def written(kept):
    return kept[1]


@pytest.fixture
def copy(kept):
    return kept[0]


def test_records_and_versions_read_as_they_were_written(written, copy):
    with open_shop(copy, [], workers=0) as registry:
        records = [[r.id, r.tool, r.principal, r.status, r.arguments, r.text] for r in registry.audit.query()]
        assert records == written["records"]
        assert registry.approvals.get(written["rejected"]).decisions[0].reason == "太晚了"
        assert [tool.version for tool in registry.versions("refund")] == ["1"]
        assert [registry.execute("greet").value, registry.execute("retired").status] == ["old", "unavailable"]
        assert registry.settle(written["hang"], "error").status == "error"
        assert registry.audit.verify() == []
        assert [each.migrated for each in registry.audit.query()] == [False] * 2 + [True] * len(records)


def test_unfinished_work_goes_on_and_finished_work_is_not_repeated(written, copy):
    effects = []
    with open_shop(copy, effects) as registry:
        again = registry.execute(
            "refund", {"order": "keyed", "pin": "8642"}, principal=ANN, idempotency_key="k"
        )
        assert (again.id, again.value) == (written["keyed"], {"已退款": "keyed"})
        assert (
            registry.execute("refund", {"order": "pending", "pin": "8642"}, principal=ANN).id
            == written["pending"]
        )
        for approval in registry.approvals.pending():
            assert approval.principal == ANN
            registry.approvals.approve(approval.id, by=BOSS)
        assert {registry.wait(written[name], 30).status for name in ("approved", "pending", "report")} == {
            "ok"
        }
        assert scripted_agent(registry, {"content": "好了"}).resume(written["run"]).output == "好了"
        assert registry.audit.verify() == []
    assert sorted(effects) == [("approved", "8642"), ("pending", "8642"), ("run", "8642")]


PAUSE_AFTER_A_CUT_RESULT = """
import sys
from tests.release.shop import ANN, open_shop, scripted_agent
with open_shop(sys.argv[1], []) as registry:
    registry.register(lambda: "word " * 9000, name="dump")
    calls = [
        {"id": "1", "function": {"name": "dump", "arguments": "{}"}},
        {"id": "2", "function": {"name": "refund", "arguments": '{"order": "A7", "pin": "8642"}'}},
    ]
    print(scripted_agent(registry, {"tool_calls": calls}).run("Go.", principal=ANN).id)
"""


def test_a_paused_run_still_offers_the_rest_of_a_cut_result(release, store):
    id = release.run(PAUSE_AFTER_A_CUT_RESULT, store).strip()
    with open_shop(store, []) as registry:
        registry.register(lambda: "", name="dump")
        registry.approvals.approve(registry.approvals.pending()[0].id, by=BOSS)
        run = scripted_agent(registry, {"content": "Done."}).resume(id)
        assert run.messages.listing.declarations[-1]["function"]["name"] == "get_call_result"


def test_keys_and_passwords_still_work(written, copy):
    with open_shop(copy, [], workers=0) as registry:
        http = TestClient(create_app(registry), base_url="http://localhost", follow_redirects=False)
        listed = http.get("/v1/tools", headers={"Authorization": f"Bearer {written['api_key']}"})
        assert "refund" in [tool["name"] for tool in listed.json()["tools"]]
        assert Visitor(http).sign_in("mei", PASSWORD).status_code == 303


def test_a_store_that_looks_old_does_not_get_the_key(copy):
    for _ in range(2):
        with pytest.raises(StoreError, match="audit set-key"):
            ToolRegistry(copy, audit_key="a key for the tests")


STILL_RUNNING = """
import datetime, os, sys, toolcrib
registry = toolcrib.ToolRegistry(sys.argv[1], approver=lambda _: True)
registry.register(lambda: print("paid"), name="pay", risk="high")
registry.execute("pay")
input("ready\\n")
print(registry.execute("pay").status)
for change in (lambda: registry.disable("pay"), lambda: registry.audit.prune(datetime.timedelta(0))):
    try:
        change()
    except toolcrib.StoreError:
        print("refused", flush=True)
os._exit(0)
"""


def test_a_process_of_the_release_that_still_runs_can_write_no_more(release, store):
    command = [sys.executable, "-c", STILL_RUNNING, store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=release.environment, text=True, **pipes) as old:
        assert [old.stdout.readline(), old.stdout.readline()] == ["paid\n", "ready\n"]
        with ToolRegistry(store) as registry:
            assert old.communicate("\n")[0].split() == ["unavailable", "refused", "refused"]
            assert (registry.audit.count(), registry.audit.verify()) == ({"ok": 1}, [])
