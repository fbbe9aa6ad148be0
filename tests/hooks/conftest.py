import getpass
import subprocess
import sys

import pytest

from tests.hooks import project as forking


@pytest.fixture(scope="session")
def forker():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(
        [sys.executable, "-P", forking.__file__], env={"USER": getpass.getuser()}, **pipes
    ) as process:
        yield process


@pytest.fixture
def project(forker, tmp_path):
    return forking.Project(forker, tmp_path.resolve())
