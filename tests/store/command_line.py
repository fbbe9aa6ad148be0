"""The `toolcrib` command in this process, which spares each run the start of a Python."""

import io
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess
from unittest.mock import patch

from toolcrib.cli import main


def run_command(folder, *words):
    """As `tests.support.run_command`. Modules that it imports from `folder` are forgotten afterwards."""
    argv, out, err, code = ["toolcrib", *map(str, words)], io.StringIO(), io.StringIO(), 0
    modules = set(sys.modules)
    with (
        chdir(folder),
        patch.multiple(sys, argv=argv, path=sys.path[:], stdin=io.StringIO()),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
    for name in sys.modules.keys() - modules:
        if Path(vars(sys.modules[name]).get("__file__") or "/").is_relative_to(folder):
            del sys.modules[name]
    return CompletedProcess(argv, code, out.getvalue(), err.getvalue())


def command(folder, *words):
    """What a command that must succeed has printed."""
    done = run_command(folder, *words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
