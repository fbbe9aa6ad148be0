import os
import subprocess
import sys
import tarfile

import pytest

from tests.support import ROOT, missing

RELEASE_0_1 = "ac503a59db62947b5b2d2ba2f91634eb4caf15b4"
RELEASE_0_2 = "bc5b0af4dca5fd98292d8edf62518d46799edf5d"


class Release:
    """An earlier release's own code, run by this environment's Python."""

    def __init__(self, folder):
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder / "src"), str(folder)])}
        self._folder = folder

    def run(self, program, *arguments):
        command = [sys.executable, "-c", program, *map(str, arguments)]
        done = subprocess.run(
            command,
            env=self.environment,
            cwd=self._folder,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return check_out(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def release_0_2(tmp_path_factory):
    return check_out(tmp_path_factory.mktemp("release"), RELEASE_0_2)


def check_out(folder, commit=RELEASE_0_1):
    command = ["git", "archive", "-o", folder / "code.tar", commit, "src", "tests/release"]
    if subprocess.run(command, cwd=ROOT, capture_output=True, check=False).returncode:
        missing("the project's git history")
    with tarfile.open(folder / "code.tar") as archive:
        archive.extractall(folder, filter="data")
    (folder / "tests" / "__init__.py").touch()
    return Release(folder)
