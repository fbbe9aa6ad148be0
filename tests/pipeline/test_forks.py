import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys, time
from toolcrib import Context, Principal, ToolRegistry

def pay(context: Context):
    os.write(to_parent, b".")
    deadline = time.monotonic() + 10
    while not context.cancelled and time.monotonic() < deadline:
        time.sleep(0.02)
    return context.cancelled

registry = ToolRegistry(sys.argv[1])
registry.register(lambda: "hello", name="greet")
registry.register(pay, risk="high")
id = registry.execute("pay").id
registry.approvals.approve(id, by=Principal("boss", ["approver"]))
(from_parent, to_child), (from_child, to_parent) = os.pipe(), os.pipe()
if os.fork() == 0:
    os.read(from_parent, 1)
    print(ACTION)
    sys.exit()
os.close(to_parent)
registry.disable("greet")
os.write(to_child, b".")
os.read(from_child, 1)
registry.cancel(id)
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
@pytest.mark.parametrize(
    ("action", "printed"),
    [
        ("registry.execute('greet').status", "unavailable"),
        ("registry.tools()", "ToolSet(pay)"),
        ("registry.resume(id).value", "True"),
    ],
)
def test_a_forked_child_hears_of_other_processes_from_its_first_use(tmp_path, action, printed):
    command = [sys.executable, "-c", SCRIPT.replace("ACTION", action), tmp_path / "a.db"]
    assert subprocess.check_output(command, text=True, timeout=60).strip() == printed
