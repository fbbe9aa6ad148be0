"""`login`, `logout` and `rekey`."""

import subprocess

import pytest
from typer.testing import CliRunner

from tests.sources.oauth.protected import KEY, VARIABLE, connect, follow, logins_of
from tests.sources.upstreams import open_gateway, write_config
from tests.support import COMMAND
from toolcrib import Principal, ToolcribError
from toolcrib.api.registry import runtime_of
from toolcrib.cli import build_app
from toolcrib.store.identity.connections import owner_of, remove_all


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(build_app(), words, catch_exceptions=False)


def test_a_lone_user_logs_in_calls_and_logs_out(run, tmp_path, tracker, provider):
    write_config(tmp_path, {"工单": tracker.settings}, local={"id": "me"})
    assert "nobody has connected" in run("sources").output
    assert "toolcrib login '工单' --caller me" in run("call", "工单__connect").output

    command = [*COMMAND, "login", "工单", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as login:
        follow(login.stderr.readline().split()[-1], lambda url: provider.authorize(url, "ann"))
    assert login.returncode == 0
    assert run("call", "工单__whoami").stdout.strip() == "ann"

    assert run("logout", "工单", "--caller", "somebody").exit_code == 1
    assert run("logout", "工单").output == "me is disconnected from 工单.\n"
    assert "nobody has connected" in run("sources").output


def test_all_of_one_callers_rows_can_be_removed_with_their_unfinished_logins(
    tmp_path, store, tracker, provider
):
    ann, namesake = Principal("ann", tenant="甲"), Principal("ann", tenant="乙")
    with open_gateway(tmp_path, {"tracker": tracker.settings}, store=store) as gateway:
        for caller in (ann, namesake):
            connect(gateway, provider, caller)
            logins_of(gateway).begin(caller, "session", "http://localhost")
        with runtime_of(gateway).store.database.transaction() as session:
            assert remove_all(session, ann) == ["tracker"]
            assert session.query("SELECT DISTINCT owner FROM toolcrib_connections") == [(owner_of(namesake),)]


@pytest.mark.parametrize(("name", "said"), [("trackr", "Did you mean"), ("plain", "does not have auth")])
def test_login_names_what_is_wrong_with_its_source(name, said, run, tmp_path, tracker):
    write_config(tmp_path, {"tracker": tracker.settings, "plain": {"url": tracker.url}})
    with pytest.raises(ToolcribError, match=said):
        run("login", name)


def test_the_key_is_rotated_and_a_missing_one_loses_nothing(
    run, tmp_path, store, tracker, provider, monkeypatch
):
    ann, new = Principal("ann"), "n" * 32

    def answer(*keys):
        monkeypatch.setenv(VARIABLE, ",".join(keys))
        with open_gateway(tmp_path, {"tracker": tracker.settings}, store=store) as gateway:
            return gateway.execute("tracker__whoami", {}, principal=ann).status

    with open_gateway(tmp_path, {"tracker": tracker.settings}, store=store) as gateway:
        connect(gateway, provider, ann)
    assert answer(new) == "not_found"
    assert run("rekey").exit_code == 1
    assert answer(new, KEY) == "ok"
    assert run("rekey").exit_code == 0
    assert (answer(new), answer(KEY)) == ("ok", "not_found")
