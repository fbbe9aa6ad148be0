"""The command line, without the cost of starting Python."""

import json
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from subprocess import CompletedProcess
from unittest.mock import patch

from toolcrib.cli import main


def run_in_process(folder, *words):
    """As `run_command`."""
    argv, out, err, code = ["toolcrib", *map(str, words)], StringIO(), StringIO(), 0
    with chdir(folder), patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as ending:
            code = ending.code or 0
    return CompletedProcess(argv, code, out.getvalue(), err.getvalue())


def json_from(folder, *words):
    done = run_in_process(folder, *words, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
