"""The `toolcrib` command in this process, which saves starting Python for each."""

import io
import json
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from tests.support import ROOT
from toolcrib.cli import main


class Done(NamedTuple):
    returncode: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def error(self):
        """Why a command was refused, which it must have been."""
        assert self.returncode != 0 and self.stderr.startswith("Error:"), self
        return self.stderr


class _Bytes(io.BytesIO):
    def close(self):
        """A command may close its output, which is still to be read."""


def run_in(folder, *words, input="", terminal=False):
    stdin, stdout, stderr = (
        io.TextIOWrapper(_Bytes(text.encode()), "utf-8", write_through=True) for text in (input, "", "")
    )
    stdin.isatty = lambda: terminal
    modules = set(sys.modules)
    with (
        chdir(folder),
        patch.multiple(sys, argv=["toolcrib", *map(str, words)], stdin=stdin, path=sys.path[:]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    for name in sys.modules.keys() - modules:  # The next command loads the folder's modules afresh.
        file = Path(vars(sys.modules[name]).get("__file__") or "/")
        if file.is_relative_to(folder) and not file.is_relative_to(ROOT):
            del sys.modules[name]
    return Done(int(ended.value.code or 0), *(each.buffer.getvalue().decode() for each in (stdout, stderr)))


def command(folder, *words):
    """What a command that must succeed has printed."""
    done = run_in(folder, *words)
    assert done.returncode == 0, done.output
    return done.stdout


def json_from(folder, *words):
    done = run_in(folder, *words, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
