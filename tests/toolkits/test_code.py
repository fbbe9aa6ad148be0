"""Runaway code here is bounded, and runs only inside the sandbox under test."""

import shutil
import socket
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import eventually, missing
from toolcrib import Principal, toolkits


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        missing("bubblewrap")


@pytest.fixture(params=["monty", "bubblewrap"])
def python(request, use):
    if request.param == "bubblewrap":
        request.getfixturevalue("bubblewrap")
    return lambda code, **options: use(toolkits.code(sandbox=request.param, **options))(
        "run_python", code=code
    )


@pytest.fixture
def bash(bubblewrap, use):
    return lambda command, **options: use(toolkits.code(**options))("run_bash", command=command)


def test_python_returns_what_it_prints_and_its_last_value(python):
    result = python('import json, math\nprint(json.dumps([1]))\n名 = "你好"; (名,\n  math.sqrt(16))  # done')
    assert (result.status, result.text) == ("ok", "[1]\n('你好', 4.0)")


def test_a_failure_comes_with_its_output_and_its_line(python):
    result = python("print('before')\nx = 1 / 0")
    assert result.status == "error"
    assert all(part in result.text for part in ("before", "line 2", "ZeroDivisionError"))
    assert "SyntaxError" in python("def f(:").text


@pytest.mark.parametrize("code", ["for _ in range(10**10): pass", "import time\ntime.sleep(100)"])
def test_time_is_limited(python, code):
    result = python(code, timeout_seconds=0.3)
    assert result.status == "error"
    assert "limit" in result.text


def test_memory_is_limited(python):
    result = python("kept = [str(n) * 1_000_000 for n in range(300)]", memory_mb=64)
    assert result.status == "error"
    assert "memory" in result.text.lower()


def test_output_is_limited(python):
    long = python("for n in range(9000): print(n)").text
    assert (long[:4], long[-5:], "left out" in long, len(long) < 17_000) == ("0\n1\n", "\n8999", True, True)
    flood = python("for n in range(100_000): print('x' * 1000)")
    assert flood.status == "error"
    assert "output limit" in flood.text


def test_a_value_with_an_enormous_repr_stays_in_the_sandbox(python):
    assert python("x = ['a' * 1000]\nfor _ in range(18): x = [x, x]\nx", memory_mb=64).status == "error"


def test_host_files_and_variables_are_out_of_reach(python, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    (tmp_path / "secret").write_text("hunter2")
    assert python(f"open('{tmp_path}/secret').read()").status == "error"
    assert python(f"open('{tmp_path}/new', 'w').write('x')").status == "error"
    assert "hunter2" not in python("import os\nos.getenv('SHOP_KEY')").text
    assert not (tmp_path / "new").exists()


def test_there_is_no_network(python):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert python(f"import socket\nsocket.create_connection({listener.getsockname()})").status == "error"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_root_can_be_read_but_not_changed_or_left(python, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "sales.csv").write_text("1,2")
    (tmp_path / "secret").write_text("hunter2")
    (root / "link").symlink_to(tmp_path / "secret")
    assert python("open('sales.csv').read()", root=root).text == "'1,2'"
    assert python("open('sales.csv', 'w').write('x')", root=root).status == "error"
    assert python("open('link').read()", root=root).status == "error"


def test_bubblewrap_has_full_python_and_the_given_packages(bubblewrap, use, tmp_path):
    (tmp_path / "prices.py").write_text("def each():\n    yield 1\n")
    call = use(toolkits.code(sandbox="bubblewrap", packages=tmp_path))
    assert call("run_python", code="import prices, sqlite3, statistics\nlist(prices.each())").text == "[1]"


def test_bash_runs_ordinary_pipelines_in_a_fresh_folder(bash):
    assert (
        bash("echo 你好 > a; seq 3 | awk '{s += $1} END {print s}'; python3 -c 'print(7)'; cat a").text
        == "6\n7\n你好"
    )
    assert bash("find . -maxdepth 1 -type f; echo oops >&2; exit 3").text == "oops\n[Exit status 3.]"


def test_bash_sees_nothing_of_the_host(bash, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    assert "hunter2" not in bash("env; cat /proc/*/environ").text
    assert bash(f"test -e {__file__} || test -e /etc/passwd").text == "[Exit status 1.]"
    assert (
        bash(
            "for d in / /usr/bin /dev /proc/sys/kernel/hostname; do test -w $d && echo $d; done; echo end"
        ).text
        == "end"
    )


def test_scratch_space_is_limited(bash):
    assert "No space left" in bash("for n in 1 2 3; do head -c 30M /dev/zero > $n; done").text


def test_processes_are_limited_in_number_and_in_total_memory(bash):
    assert "64 processes" in bash("for n in $(seq 80); do sleep 30 & done; wait", timeout_seconds=30).text
    hold = "python3 -c 'import time; x = b\"x\" * 40_000_000; time.sleep(30)'"
    assert (
        "memory limit"
        in bash(f"for n in 1 2 3 4; do {hold} & done; wait", memory_mb=100, timeout_seconds=30).text
    )


@pytest.mark.parametrize("ending", ["true", "exec >&- 2>&-; sleep 60"])
def test_nothing_outlives_the_run(bash, ending):
    marker = uuid.uuid4().hex

    def survivors():
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                yield marker.encode() in path.read_bytes()

    result = bash(
        f"setsid bash -c 'exec -a {marker} sleep 60' & sleep 0.1; {ending}",
        timeout_seconds=10 if ending == "true" else 0.5,
    )
    assert result.status == ("ok" if ending == "true" else "error")
    assert eventually(lambda: not any(survivors()))


@pytest.mark.parametrize("broken", [False, True])
def test_with_no_sandbox_nothing_runs(use, tmp_path, monkeypatch, broken):
    if broken:
        (tmp_path / "bwrap").write_text("#!/bin/sh\necho No permissions to create a namespace; exit 1")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    call = use(toolkits.code(sandbox="bubblewrap"))
    for result in call("run_bash", command=f": > {tmp_path}/ran"), call("run_python", code="1"):
        assert result.status == "denied"
        assert ("No permissions" if broken else "bubblewrap 0.8") in result.text
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "source", "review"),
    [
        ("run_python", "import re\nre.compile('eval(x)')", "Imports: re.\nNo risky calls found."),
        (
            "run_python",
            "import subprocess as s\nfrom os import environ\ns.run(['ls'])\neval(environ['A'])",
            "Imports: subprocess, os.\nRisky: line 3: subprocess.run starts or stops programs.\n"
            "Risky: line 4: eval runs generated code.\nRisky: line 4: os.environ reads the environment.",
        ),
        (
            "run_python",
            "x = 1  # \u202e",
            "Imports: none.\nRisky: invisible or direction-changing characters.",
        ),
        ("run_python", "def f(:", "Not reviewed: the code cannot be parsed"),
        ("run_bash", "grep 'rm' a | wc -l 2>&1", "Programs: grep, wc.\nNo risky calls found."),
        (
            "run_bash",
            '# it\'s tidy\nif true; then A=1 /bin/rm a; fi\necho "$(curl b)"',
            "Programs: true, rm, echo, curl.\nRisky: line 2: rm removes or alters files.\n"
            "Risky: line 3: curl uses the network.",
        ),
    ],
)
def test_the_code_and_its_review_reach_the_approver_and_the_record(registry, name, source, review):
    registry.register_all(toolkits.code())
    arguments = {"code" if name == "run_python" else "command": source}
    assert registry.execute(name, arguments).status == "pending"
    [approval] = registry.approvals.pending()
    assert approval.note.startswith(review)
    registry.approvals.reject(approval.id, by=Principal("boss", ["approver"]), reason="Not today")
    [record] = registry.audit.query()
    assert approval.arguments == record.arguments == arguments
    assert record.detail == approval.note


def test_the_review_stays_on_the_record_of_code_that_ran(registry):
    registry.register_all(toolkits.code())
    id = registry.execute("run_python", {"code": "import math"}).id
    registry.approvals.approve(id, by=Principal("boss", ["approver"]))
    assert registry.resume(id).status == "ok"
    assert registry.audit.query()[0].detail == "Imports: math.\nNo risky calls found."


def test_ordinary_threads_fit_into_the_memory_limit(bubblewrap, use):
    code = """import threading
from concurrent.futures import ThreadPoolExecutor
together = threading.Barrier(16, timeout=5)
len(list(ThreadPoolExecutor(16).map(lambda _: together.wait(), range(16))))"""
    assert use(toolkits.code(sandbox="bubblewrap"))("run_python", code=code).text == "16"
