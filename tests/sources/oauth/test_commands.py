"""`login`, `logout` and `rekey`."""

import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest
from typer.testing import CliRunner

from tests.sources.oauth.protected import KEY, VARIABLE, connect, follow, logins_of
from tests.sources.upstreams import open_gateway, write_config
from tests.support import COMMAND
from toolcrib import Principal, ToolcribError
from toolcrib.cli import build_app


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


def test_erasing_a_caller_removes_their_connections_and_unfinished_logins(tmp_path, store, tracker, provider):
    ann, namesake = Principal("ann", tenant="甲"), Principal("ann", tenant="乙")
    with open_gateway(tmp_path, {"tracker": tracker.settings}, store=store) as gateway:
        for caller in (ann, namesake):
            connect(gateway, provider, caller)
            logins_of(gateway).begin(caller, "session", "http://localhost")
        gateway.audit.erase("ann", tenant="甲")
        assert [logins_of(gateway).state(each) for each in (ann, namesake)] == [
            "not_authorized",
            "authorized",
        ]
    with closing(psycopg.connect(store) if "://" in store else sqlite3.connect(store)) as database:
        assert len(database.execute("SELECT DISTINCT owner FROM toolcrib_connections").fetchall()) == 1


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
