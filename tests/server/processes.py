"""`toolcrib serve` as real processes."""

import re
import subprocess
import uuid
from contextlib import contextmanager

from tests.support import COMMAND, eventually


class Process:
    def __init__(self, folder, *options, environment=None):
        self._log = folder / f"{uuid.uuid4().hex}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "--port", "0", *options], cwd=folder, stderr=log, env=environment
            )

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    @property
    def url(self):
        """Waits until the server has started."""
        found = eventually(
            lambda: re.search(r"tools at (\S+)\n", self.log) or self.process.poll() is not None, 90
        )
        assert found is not True, self.log
        return found[1]


@contextmanager
def serving(folder, *options, environment=None):
    server = Process(folder, *options, environment=environment)
    try:
        yield server
    finally:
        server.process.kill()
        server.process.wait()
