"""What release 0.2 stored opens, whole, in this one."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from tests.release.company import ANN, CHIEF, agent, open_company, records
from toolcrib.server import create_app

HERE = Path(__file__).parent
WRITE = "import json, sys; from tests.release import company; print(json.dumps(company.write(sys.argv[1])))"


@pytest.fixture(scope="module", params=["store-0.2", "postgres"])
def kept(request):
    """What its writer noted, and a function that copies the store. The release writes PostgreSQL's now."""
    if request.param != "postgres":
        noted = json.loads((HERE / "store-0.2.json").read_text(encoding="utf-8"))
        return noted, lambda folder: shutil.copy(HERE / "store-0.2.db", folder)
    postgres = request.getfixturevalue("postgres")
    printed = request.getfixturevalue("release_0_2").run(WRITE, url := postgres.new_database())
    return json.loads(printed), lambda _: postgres.new_database(like=url)


@pytest.fixture
def noted(kept):
    return kept[0]


@pytest.fixture
def effects():
    return []


@pytest.fixture
def registry(kept, tmp_path, effects):
    noted, copy = kept
    with open_company(copy(tmp_path), effects) as registry:
        yield registry
        assert registry.audit.verify(noted["checkpoint"]) == []


@pytest.fixture
def chat(registry):
    return registry.conversation("工单-81", principal=ANN)


def test_records_read_as_they_were_written(registry, noted):
    assert records(registry) == noted["records"]


def test_a_changed_call_runs_as_changed_and_within_what_was_spent(registry, noted, chat, effects):
    assert registry.approvals.get(noted["edited"]).principal == ANN
    registry.approvals.approve(noted["edited"], by=CHIEF, revision=1)
    assert chat.resume(noted["edited"]).status == "ok"
    assert effects == [("A7", Decimal("20.5"))]
    assert "29.5 left of 80" in chat.execute("refund", {"order": "A7", "amount": 30}).text


def test_a_paused_run_goes_on_and_its_conversation_keeps_its_labels(registry, noted, chat, effects):
    (approval,) = [each for each in registry.approvals.pending() if each.run_id == noted["run"]]
    registry.approvals.approve(approval.id, by=CHIEF)
    assert agent(registry, "Sent.").resume(noted["run"], conversation=chat).output == "Sent."
    assert (effects, chat.execute("send").status) == (["sent"], "pending")


def test_what_was_learnt_still_counts(chat):
    assert [tool.name for tool in chat.select("退钱", limit=1)] == ["look_up"]


def test_a_key_keeps_its_tenant(registry, noted):
    http = TestClient(create_app(registry), base_url="http://localhost")
    listed = http.get("/v1/approvals", headers={"Authorization": f"Bearer {noted['api_key']}"})
    assert listed.json()["approvals"] == []
