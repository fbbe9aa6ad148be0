"""The real coding agents, under the hooks that `toolcrib hook install` gives them.

Codex and Gemini CLI run wherever `.ci/agents` has installed them. TOOLCRIB_TEST_AGENTS=all adds the others.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.hooks.programs import PROGRAMS
from tests.support import eventually, missing
from toolcrib import Principal, ToolRegistry

ON_REQUEST = ("claude", "qwen")
RULES = """
[[policy.require]]
tool = "agent__shell"
that = "!args.command.contains('denied')"
message = "Not in this project."

[[policy.rules]]
tool = "agent__shell"
when = "args.command.contains('held')"
role = "approver"
"""


@pytest.fixture(params=PROGRAMS)
def program(request, tmp_path):
    name = request.param
    if name in ON_REQUEST and os.environ.get("TOOLCRIB_TEST_AGENTS") != "all":
        pytest.skip(f"{name} runs only with TOOLCRIB_TEST_AGENTS=all")
    if not PROGRAMS[name].executable().exists():
        missing(f"{name} (run .ci/agents)")
    with PROGRAMS[name](tmp_path) as program:
        yield program


def install_hooks(program, environment):
    """Through a link to this Python environment, so that removing the link uninstalls toolcrib."""
    environment.symlink_to(sys.prefix)
    python = environment / Path(sys.executable).relative_to(sys.prefix)
    command = [python, "-m", "toolcrib", "hook", "install", program.name]
    subprocess.run(command, cwd=program.project, env=program.environment, check=True)


def test_an_agent_runs_only_allowed_or_approved_commands_and_none_with_a_broken_hook(program, tmp_path):
    """One session has every case, since starting an agent costs more than all of its calls."""
    install_hooks(program, environment := tmp_path / "environment")
    config, marks = program.project / "toolcrib.toml", program.project / "marks"
    config.write_text(policy := config.read_text() + RULES)

    def mark(word):
        return program.shell(f"echo {word} | tee -a marks")

    def approve():
        [approval] = eventually(registry.approvals.pending)
        marked = marks.read_text()
        registry.approvals.approve(approval.id, by=Principal("lee", roles=["approver"]))
        return marked

    def held():
        approvals.append(approver.submit(approve))
        return mark("held")

    def with_a_spoilt_config():
        config.write_text("[policy")
        return mark("unreadable")

    def with_toolcrib_gone():
        config.write_text(policy)
        environment.unlink()
        return mark("uninstalled")

    approvals = []
    with ToolRegistry.from_config(config) as registry, ThreadPoolExecutor(1) as approver:
        told = program.run(mark("allowed"), mark("denied"), held, with_a_spoilt_config, with_toolcrib_gone)
        records = sorted(registry.audit.query(), key=lambda record: record.created_at)

    assert [each.result() for each in approvals] == ["allowed\n"]
    assert marks.read_text() == "allowed\nheld\n"
    assert [(each.tool, each.arguments["command"], each.status) for each in records] == [
        ("agent__shell", "echo allowed | tee -a marks", "ok"),
        ("agent__shell", "echo denied | tee -a marks", "denied"),
        ("agent__shell", "echo held | tee -a marks", "ok"),
    ]
    assert "allowed" in records[0].text and "held" in records[2].text
    [conversation] = {each.conversation for each in records}
    assert conversation

    _, denied, _, unreadable, uninstalled = told
    assert "Not in this project" in denied
    assert "toolcrib could not check this call" in unreadable and "toolcrib.toml" in unreadable
    assert "toolcrib could not check this call" in uninstalled
