"""`toolcrib lint` and `toolcrib diff`, on definitions that are given as data or as files."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from tests.in_process import run_in


def run(name, *sides, words=()):
    with TemporaryDirectory() as folder:
        files = [
            side if isinstance(side, Path) else Path(folder, f"{n}.json") for n, side in enumerate(sides)
        ]
        for file, side in zip(files, sides, strict=True):
            if file is not side:
                file.write_text(json.dumps(side))
        return run_in(folder, name, *files, *words)


def _report(done):
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout, object_hook=lambda data: SimpleNamespace(**data))


def lint(entries, off=()):
    return _report(run("lint", entries, words=["--json", *(f"--off={each}" for each in off)]))


def diff(old, new):
    return _report(run("diff", old, new, words=["--json"]))
