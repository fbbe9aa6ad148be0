"""What someone learns, or can do, who has only the store's files."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.in_process import run_in
from tests.store.internals import Factor, accounts_of, challenges_of, factors_of
from toolcrib import Agent, Principal, StoreError, ToolRegistry
from toolcrib.testing import ScriptedModel

MEI = Principal("mei", ["approver"])
KEY, NEXT_KEY = "k" * 32, "n" * 32


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def shop(store, key=None):
    registry = ToolRegistry(store, encryption_key=key)
    registry.register(lambda password: len(password), name="pay", risk="high")
    return registry


def has_secret(folder):
    return any(b"SECRET" in each.read_bytes() for each in folder.glob("shop.db*"))


def test_a_store_in_an_existing_file_and_an_export_are_their_owners_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as application:
        application.execute("CREATE TABLE orders (id)")
    (tmp_path / "toolcrib.toml").write_text('store = "shop.db"')
    (tmp_path / "old.csv").touch()
    with shop(tmp_path / "shop.db"):
        for name in ("old.csv", "new.csv"):
            assert run_in(tmp_path, "audit", "export", "-o", name).returncode == 0
        files = [*tmp_path.glob("shop.db*"), *tmp_path.glob("*.csv")]
        assert [each.stat().st_mode & 0o777 for each in files] == [0o600] * 5
    assert "own files" in run_in(tmp_path, "audit", "export", "-o", "toolcrib.toml").stderr


@pytest.mark.parametrize("first_key", [KEY, None], ids=["from the start", "later"])
def test_with_a_key_no_secret_is_stored_in_clear(tmp_path, first_key):
    store, script = tmp_path / "shop.db", [("pay", {"password": "run-SECRET"}), "Paid."]
    with shop(store, first_key) as registry:
        asked = registry.execute("pay", {"password": "4111-SECRET"})
        run = Agent(ScriptedModel(script), registry).run("Pay.")
        factors_of(registry).add("user:mei", Factor("1", "authenticator", "phone", "SEEDSECRET", 0))
        accounts_of(registry).create("mei", [], contact="mailto://mei:SECRET@example.com", by="admin")
        if first_key:
            challenges_of(registry).put("user:mei", "authenticator", "enrolling", "NEWSECRET", 60)
    assert has_secret(tmp_path) is (first_key is None)
    with shop(store, KEY) as registry:
        for approval in registry.approvals.pending():
            registry.approvals.approve(approval.id, by=MEI)
        assert registry.resume(asked.id).value == 11
        assert factors_of(registry).of("user:mei")[0].material == "SEEDSECRET"
        assert "SECRET" in accounts_of(registry).get("mei").contact
        assert [each.id for each in Agent(ScriptedModel([]), registry).paused()] == [run.id]
        assert registry.audit.verify() == []
    assert not has_secret(tmp_path)


def test_a_process_without_the_key_can_approve_but_not_run(store):
    with shop(store, KEY) as keyed, shop(store) as keyless:
        id = keyed.execute("pay", {"password": "4111-SECRET"}).id
        keyless.approvals.approve(id, by=MEI)
        assert keyless.resume(id).status == "unavailable"
        assert (keyed.resume(id).value, keyed.audit.verify()) == (11, [])


def test_a_waiting_secret_follows_a_change_of_key(tmp_path, monkeypatch):
    (tmp_path / "toolcrib.toml").write_text('store = "shop.db"')
    with shop(tmp_path / "shop.db", KEY) as registry:
        id = registry.execute("pay", {"password": "4111-SECRET"}).id
    with monkeypatch.context() as patch:
        patch.setenv("TOOLCRIB_ENCRYPTION_KEY", f"{NEXT_KEY},{KEY}")
        assert "first key: 1" in run_in(tmp_path, "rekey").stdout
    with shop(tmp_path / "shop.db", NEXT_KEY) as registry:
        registry.approvals.approve(id, by=MEI)
        assert registry.resume(id).value == 11


def test_init_makes_keys_that_git_ignores_and_the_store_needs(tmp_path):
    (tmp_path / ".gitignore").write_text("dist/")
    assert "Back up toolcrib.keys" in run_in(tmp_path, "init").stdout
    assert run_in(tmp_path, "call", "count_characters", '{"text": "a"}').returncode == 0
    assert (tmp_path / "toolcrib.keys").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / ".gitignore").read_text().split() == ["dist/", "toolcrib.keys*", "toolcrib.db*"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(["git", "check-ignore", "-q", "toolcrib.keys"], cwd=tmp_path, check=True)
    with pytest.raises(StoreError, match="audit_key"):
        ToolRegistry(tmp_path / "toolcrib.db")

    (tmp_path / "toolcrib.keys").unlink()
    assert "init --keys" in run_in(tmp_path, "list").stderr
    assert run_in(tmp_path, "policy", "check").returncode == 0
    (tmp_path / "toolcrib.db").unlink()
    run_in(tmp_path, "init", "--keys")
    assert run_in(tmp_path, "list").returncode == 0


def test_an_old_sqlite_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"SQLite 3\.35"):
        ToolRegistry(tmp_path / "shop.db")
    assert not list(tmp_path.iterdir())
