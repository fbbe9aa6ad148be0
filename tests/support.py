"""What many tests share."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("TOOLCRIB_TEST_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "toolcrib"]
PATIENCE_SECONDS = 15
"""How long a test waits for what must happen, before it fails."""


def data_path(relative):
    """A file of other people's test data, which the project does not ship. Skips the test if absent."""
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"the third-party data {relative} is absent; set TOOLCRIB_TEST_DATA to its folder")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def missing(service):
    """Skip for want of a service or program; in CI, fail."""
    if os.environ.get("CI"):
        pytest.fail(f"{service} is required in CI")
    pytest.skip(f"{service} is not installed")


def run_command(folder, *words, input=""):
    """Run `toolcrib` in a process of its own, with no terminal."""
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(
        command, cwd=folder, input=input, capture_output=True, encoding="utf-8", check=False
    )


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(check, seconds=PATIENCE_SECONDS):
    """The first true value that `check` returns."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value
