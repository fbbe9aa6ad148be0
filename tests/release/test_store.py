"""What a release stored opens, whole, in this one."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from tests.release.shop import ANN, BOSS, PASSWORD, open_shop, scripted_agent
from tests.server.console.people import Visitor
from tests.support import ROOT
from toolcrib.server import create_app

HERE = Path(__file__).parent


WRITE = "import json, sys; from tests.release import shop; print(json.dumps(shop.write(sys.argv[1])))"


@pytest.fixture(params=["store-0.1", "postgres"])
def kept(request, tmp_path):
    """A store's location, and what its writer noted. On PostgreSQL, the release itself writes one now."""
    noted = json.loads((HERE / "store-0.1.json").read_text(encoding="utf-8"))
    if request.param != "postgres":
        return shutil.copy(HERE / f"{request.param}.db", tmp_path), noted
    url = request.getfixturevalue("postgres_url")
    return url, noted | json.loads(request.getfixturevalue("release").run(WRITE, url))


@pytest.fixture
def written(kept):
    return kept[1]


@pytest.fixture
def copy(kept):
    return kept[0]


def test_released_migrations_are_unchanged(written):
    """PostgreSQL stores were made by these same files."""
    for name, digest in written["migrations"].items():
        text = (ROOT / "src/toolcrib/store/migrations" / name).read_text(encoding="utf-8")
        assert sha256(text.encode()).hexdigest() == digest, f"{name} is released: add a new migration instead"


def test_records_and_versions_read_as_they_were_written(written, copy):
    with open_shop(copy, [], workers=0) as registry:
        records = [[r.id, r.tool, r.principal, r.status, r.arguments, r.text] for r in registry.audit.query()]
        assert records == written["records"]
        assert registry.approvals.get(written["rejected"]).decisions[0].reason == "太晚了"
        assert [tool.version for tool in registry.versions("refund")] == ["1"]
        assert [registry.execute("greet").value, registry.execute("retired").status] == ["old", "unavailable"]
        assert registry.settle(written["hang"], "error").status == "error"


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
    assert sorted(effects) == [("approved", "8642"), ("pending", "8642"), ("run", "8642")]


def test_keys_and_passwords_still_work(written, copy):
    with open_shop(copy, [], workers=0) as registry:
        http = TestClient(create_app(registry), base_url="http://localhost", follow_redirects=False)
        listed = http.get("/v1/tools", headers={"Authorization": f"Bearer {written['api_key']}"})
        assert "refund" in [tool["name"] for tool in listed.json()["tools"]]
        assert Visitor(http).sign_in("mei", PASSWORD).status_code == 303
