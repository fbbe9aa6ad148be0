"""Keys that expire, and when they were last used."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.in_process import run_in
from tests.server.insides import access
from tests.support import eventually
from toolcrib import Policy, Principal, Rule, StoreError, ToolRegistry


@pytest.fixture
def registry(store):
    with ToolRegistry(
        store=store, policy=Policy(rules=[Rule(risk="high", approvers=2, expires_seconds=7200)])
    ) as registry:

        @registry.tool(risk="high")
        def refund() -> str:
            """Refund an order."""
            return "done"

        yield registry


def test_an_expired_key_is_refused_its_approval_lapses_and_its_name_is_free(
    registry, serve, monkeypatch, clock
):
    monkeypatch.setattr(access, "FRESH_SECONDS", 0)
    server = serve(registry)
    http = server.client("approver", name="trial", expires_at=datetime.now(UTC) + timedelta(hours=1))
    id = registry.execute("refund").id
    assert len(http.post(f"/v1/approvals/{id}/approve").json()["decisions"]) == 1

    clock.move(3601)
    assert http.get("/v1/tools").status_code == 401
    assert server.client("approver", name="trial").get("/v1/tools").status_code == 200
    approval = registry.approvals.approve(id, by=Principal("boss", ["approver"]))
    assert (approval.status, [each.by for each in approval.decisions]) == ("pending", ["boss"])
    assert [key.state for key in server.keys.all()] == ["expired", "active"]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_outage_does_not_lengthen_a_keys_life(registry, serve, monkeypatch, clock):
    monkeypatch.setattr(access, "FRESH_SECONDS", 0)
    server = serve(registry)
    http = server.client(expires_at=datetime.now(UTC) + timedelta(minutes=1))
    http.get("/v1/tools")

    def down(*_):
        raise StoreError("down")

    for read in ("find", "active_ids"):
        monkeypatch.setattr(server.keys, read, down)
    assert http.get("/v1/tools").status_code == 200
    clock.move(61)
    assert http.get("/v1/tools").status_code == 503


def test_last_use_is_written_once_a_minute(registry, serve, monkeypatch, clock):
    monkeypatch.setattr(access, "FRESH_SECONDS", 0)
    server = serve(registry)
    keys, http, other = server.keys, server.client(), server.client()
    assert keys.all()[0].last_used_at is None
    http.get("/v1/tools")
    first = eventually(lambda: keys.all()[0].last_used_at)
    for each in (http, http, other):
        each.get("/v1/tools")
    eventually(lambda: keys.all()[1].last_used_at)
    assert keys.all()[0].last_used_at == first
    clock.move(61)
    http.get("/v1/tools")
    eventually(lambda: keys.all()[0].last_used_at > first)


def test_a_key_expires_after_an_age_or_at_a_date(tmp_path):
    (tmp_path / "toolcrib.toml").touch()

    def keys(*words):
        return run_in(tmp_path, "keys", *words).stdout

    key = json.loads(keys("create", "month", "--expires", "30d", "--json"))
    life = datetime.fromisoformat(key["expires_at"]) - datetime.fromisoformat(key["created_at"])
    assert timedelta(days=29, hours=23) < life <= timedelta(days=30)
    keys("create", "试用", "--expires", "2999-01-31")
    for bad in ("soon", "", "-1d", "0d", "2001-01-01", "0001-01-01", "9999-12-31T23:59:59"):
        assert run_in(tmp_path, "keys", "create", "bad", f"--expires={bad}").error
    header, _, dated = keys("list").splitlines()
    assert "LAST USED" in header
    assert "2999-01-31 00:00:00" in dated
