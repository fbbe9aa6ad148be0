import json
import os
import pty
import subprocess
from functools import partial

import pytest

from tests.in_process import run_in
from tests.support import COMMAND


@pytest.fixture
def cli(tmp_path):
    run_in(tmp_path, "init")
    return partial(run_in, tmp_path)


def data(done, status=0):
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_a_new_project_lists_shows_exports_and_calls(cli):
    assert [tool["name"] for tool in data(cli("list", "--json"))] == ["count_characters", "save_note"]
    assert "risk: medium" in cli("show", "save_note").stdout
    assert data(cli("export", "anthropic"))[0]["input_schema"]["required"] == ["text"]
    called = data(cli("call", "count_characters", "-", "--json", input='\ufeff{"text": "你好"}'))
    assert called["value"] == {"characters": 2, "lines": 1}
    assert (
        data(cli("audit", "--tool", "count_characters", "--since", "1h", "--json"))[0]["id"] == called["id"]
    )
    assert cli("audit", "export", "--format", "csv").stdout.count("你好") == 1
    assert data(cli("audit", "prune", "--older-than", "0s", "--json")) == {"deleted": 1}


def test_exit_status_tells_a_refusal_from_wrong_usage(cli, tmp_path):
    assert cli("call", "count_characters", '{"txt": 1}').returncode == 1
    for words in (
        ["show", "nothing"],
        ["list", "--config", "absent.toml"],
        ["audit", "--since", "soon"],
        ["init"],
    ):
        done = cli(*words)
        assert (done.returncode, done.stderr[:6]) == (2, "Error:")


def test_an_operator_approves_and_the_repeated_call_runs_once(cli, tmp_path):
    with (tmp_path / "toolcrib.toml").open("a") as config:
        config.write('[tools.save_note]\nrisk = "high"\n')
    call = partial(cli, "call", "save_note", '{"note": "买茶\\u001b[2J\\u202e"}', "--json")
    id = data(call(), 1)["id"]
    assert [each["id"] for each in data(cli("approvals", "list", "--json"))] == [id]
    shown = cli("approvals", "show", id).stdout
    assert "买茶" in shown
    assert not {"\x1b", "\u202e"} & set(shown)
    assert cli("approvals", "approve", id).returncode == 0
    assert cli("approvals", "reject", id).returncode == 1
    assert data(call())["id"] == id
    assert data(cli("calls", "resume", id, "--json"))["status"] == "ok"
    assert (tmp_path / "notes.txt").read_text(encoding="utf-8").count("买茶") == 1
    assert data(cli("audit", "show", id, "--json"))["events"][1]["actor"].startswith("operator:")


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("是", 0), ("", 1)])
def test_at_a_terminal_a_risky_call_shows_itself_and_asks(cli, tmp_path, answer, status):
    done = cli("call", "save_note", '{"note": "tea"}', input=f"{answer}\n", terminal=True)
    assert all(part in done.stderr for part in ("save_note", "medium risk", 'note: "tea"'))
    assert (done.returncode, (tmp_path / "notes.txt").exists()) == (status, not status)


def test_a_real_process_asks_at_its_terminal(cli, tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, "是\n".encode())
    command = [*COMMAND, "call", "save_note", '{"note": "tea"}']
    done = subprocess.run(command, cwd=tmp_path, stdin=terminal, capture_output=True, check=False)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, (tmp_path / "notes.txt").exists()) == (0, True)


APP = """
import os
from toolcrib import ToolRegistry
print("a module may print")
registry = ToolRegistry("app.db")
registry.register(lambda: "old", name="greet", version="1")
registry.register(lambda: "new", name="greet", version="2", health_check=lambda: not os.path.exists("down"))
registry.register(lambda: "done", name="report", background=True)
"""


def test_versions_and_health_of_a_registry_in_code(tmp_path):
    (tmp_path / "service.py").write_text(APP)

    def cli(*words):
        return run_in(tmp_path, *words, "--app", "service:registry")

    assert data(cli("call", "report", "--json"))["status"] in ("ok", "running")
    cli("rollback", "greet", "1")
    assert cli("call", "greet").stdout == "old\n"
    assert [each["pinned"] for each in data(cli("versions", "greet", "--json"))] == [True, False]
    cli("unpin", "greet")
    cli("disable", "greet")
    assert cli("call", "greet").stdout.startswith("unavailable")
    cli("enable", "greet")
    assert cli("health").returncode == 0
    (tmp_path / "down").touch()
    assert [each["healthy"] for each in data(cli("health", "--json"), 1)] == [False, True]


def test_init_can_write_two_working_scenes(tmp_path):
    cli = partial(run_in, tmp_path)
    cli("init", "--scenes")
    for scene, groups in (
        ("data_analysis", {"docs", "data", "code"}),
        ("code_development", {"files", "code"}),
    ):
        assert {tool["groups"][0] for tool in data(cli("list", "--scene", scene, "--json"))} == groups
    assert "orders" in cli("call", "data__list_tables").stdout


def test_cancelling_a_call_that_has_run_says_so(cli):
    called = data(cli("call", "count_characters", '{"text": "a"}', "--json"))
    done = cli("calls", "cancel", called["id"])
    assert done.returncode == 1
    assert "Too late" in done.stderr
