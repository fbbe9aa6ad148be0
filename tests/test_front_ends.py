"""The import rules keep the store out of the front ends. They cannot see what is reached as an attribute."""

import re
from pathlib import Path

import toolcrib

INSIDES = re.compile(r"runtime_of|runtime\.(store|pipeline|editor|policy)\b|calls\.(read|approvals|leases)\b")


def test_the_server_and_the_command_line_leave_the_runtimes_insides_to_the_host():
    source = Path(toolcrib.__file__).parent
    found = [
        f"{path.relative_to(source)}:{number}"
        for folder in ("server", "cli")
        for path in (source / folder).rglob("*.py")
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if INSIDES.search(line)
    ]
    assert found == [], "Ask toolcrib.api.host for it."
