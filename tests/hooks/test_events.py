"""What `toolcrib hook AGENT` makes of each agent's events."""

import json
import subprocess
import threading
from pathlib import Path

import pytest

from tests.server.serving import served
from tests.support import eventually, free_port
from toolcrib import Principal

AGENTS = ("claude", "codex", "gemini", "qwen")
SHELL = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command", "qwen": "run_shell_command"}
PUSH = {"command": "git push"}
BOSS = Principal("boss", ["approver"])
USUAL = "shell:ok shell:error read:ok read:error write:ok write:ok"
MCP = "mcp__tiny__echo:ok mcp__tiny__echo:error"
RECORDED = {
    "claude": f"{USUAL} ToolSearch:ok fetch:ok {MCP}",
    # Codex tells no exit status, and sends no event after a call that fails.
    "codex": f"{'shell:ok ' * 3}read:ok {'write:ok ' * 4}write:running {MCP.replace('error', 'running')}",
    "gemini": f"{USUAL} fetch:error read:ok write_todos:ok mcp_tiny_echo:ok mcp_tiny_echo:error",
    "qwen": f"{USUAL} fetch:ok read:ok shell:ok {MCP}",
}


def deciding(project, registry, decide):
    """Decides the next call that waits, from another thread."""

    def work():
        decide(eventually(registry.approvals.pending)[0].id, by=BOSS)

    thread = threading.Thread(target=work)
    thread.start()
    return thread


@pytest.mark.parametrize("agent", AGENTS)
def test_a_recorded_session_passes_and_each_call_is_on_record_once_with_its_outcome(project, agent):
    project.config.write_text(
        '[[policy.require]]\ntool = "agent__write"\nthat = "inside(args.path, args.project)"'
    )
    project.install(agent)
    (project.root / "notes.txt").write_text("one\n")
    text = (Path(__file__).parent / "recorded" / f"{agent}.jsonl").read_text(encoding="utf-8")
    for line in text.replace("/project", str(project.root)).splitlines():
        assert project.send(agent, json.loads(line)) == (0, "", "")
    records = project.records()
    assert (
        " ".join(f"{each.tool.removeprefix('agent__')}:{each.status}" for each in records) == RECORDED[agent]
    )
    assert "hello" in records[0].text
    assert {each.conversation for each in records} == {json.loads(line)["session_id"]}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_denial_and_a_broken_hook_both_stop_the_call_in_the_form_that_the_agent_obeys(project, agent):
    project.install(agent)
    denied = json.loads(project.before(agent, SHELL[agent], {"command": "cat tls/a.pem"}).output)
    reason = "That file may hold credentials. Do not open it."
    said = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    assert denied == (
        {"decision": "deny", "reason": reason} if agent == "gemini" else {"hookSpecificOutput": said}
    )

    project.add("[[policy.require")
    assert project.before(agent, SHELL[agent], {"command": "ls"}).decision == "deny"
    gone = project.command(agent).replace("python", "no-such-python")
    ended = subprocess.run(gone, shell=True, capture_output=True, env={})
    assert (ended.returncode, b"must not run" in ended.stderr) == (2, True)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("", "empty"),
        ('store = ":memory:"', "in memory"),
        ('store = "toolcrib.toml"', "toolcrib.toml"),
        ('[[policy.require]]\ntool = "agent__bash*"\nthat = false', "agent__shell"),
        ('[[policy.require]]\ntool = "agent__shel"\nthat = false', "agent__shell"),
        ('[[policy.rules]]\ntool = "agent__shell"\nseen = "web"', "no tool has"),
        ('[tools."*"]\nrate_limit = "1/minute"', "quota"),
        ('middleware = ["exits:step"]', "Cannot import"),
    ],
)
def test_a_config_that_could_not_guard_denies_and_names_the_cause(project, config, cause):
    project.install("claude")
    (project.root / "exits.py").write_text("print('{}'); raise SystemExit(0)")
    project.replace_config(config)
    answer = project.before("claude", "Bash", {"command": "ls"})
    assert (answer.decision, cause in answer.output) == ("deny", True)


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"tool_name": "Bash"}', '{"hook_event_name": "PreToolUse"}']
)
def test_an_event_that_cannot_be_read_is_denied(project, text):
    project.install("codex")
    assert project.run("hook", "codex", input=text).decision == "deny"


def test_a_hook_that_hangs_denies_before_the_agents_timeout(project):
    project.install("qwen")
    (project.root / "slow.py").write_text("import time\nasync def step(call, next): time.sleep(60)")
    project.replace_config('middleware = ["slow:step"]')
    answer = project.before("qwen", "read_file", {"file_path": "a"}, "--timeout", "1")
    assert (answer.decision, "did not finish" in answer.output) == ("deny", True)


@pytest.mark.parametrize(
    ("agent", "tool", "given", "decision"),
    [
        ("claude", "Monitor", {"command": "cat ~/.ssh/id_rsa"}, "deny"),
        ("claude", "NotebookEdit", {"notebook_path": "/etc/a.ipynb", "path": "a"}, "deny"),
        ("claude", "Write", {"file_path": "out/a", "project": "/"}, "deny"),
        ("claude", "Write", {"file_path": "out/../a"}, "deny"),
        ("claude", "Write", {"content": "nowhere"}, "deny"),
        ("claude", "Read", {"file_path": "harmless"}, "deny"),
        ("claude", "Grep", {"pattern": "KEY", "glob": "*.env"}, "deny"),
        ("claude", "mcp__files__put", {"path": "/etc/a", "content": ""}, "deny"),
        ("claude", "mcp__terminal__run", {"command": "toolcrib approvals list"}, "deny"),
        ("claude", "mcp__files__get", {"paths": ["a", ".env"]}, "deny"),
        ("claude", "mcp__browser__open", {"url": "file:///home/a/%2Essh/config"}, "deny"),
        ("claude", "mcp__db__query", {"command": "SELECT count(*) FROM t"}, "pass"),
        ("gemini", "run_shell_command", {"command": "rm settings.json", "dir_path": ".gemini"}, "deny"),
        ("claude", "BrandNew", {"任何": [1]}, "pass"),
        (
            "codex",
            "apply_patch",
            {"command": "*** Add File: a\n+\n*** Update File: b\n*** Move to: ../c"},
            "deny",
        ),
        ("codex", "Bash", {"command": "true; apply_patch <<'E'\n *** Delete File: /etc/a\nE"}, "deny"),
        ("codex", "Bash", {"command": "cd out && apply_patch <<'E'\n*** Add File: a\nE"}, "deny"),
        ("gemini", "read_file", {"file_path": "%2Eenv"}, "deny"),
        ("gemini", "write_file", {"file_path": "@../a", "content": ""}, "deny"),
        ("gemini", "replace", {"file_path": "settings.json", "old_string": "a", "new_string": "b"}, "deny"),
        ("qwen", "write_file", {"file_path": "新/文件.txt", "content": "", "new_field": 1}, "pass"),
    ],
)
def test_a_call_is_judged_by_what_it_does_under_any_name(project, agent, tool, given, decision):
    project.install(agent)
    (project.root / "out").symlink_to(project.home)
    (project.root / "harmless").symlink_to(".env")
    (project.root / ".env").write_text("KEY=1")
    assert project.before(agent, tool, given).decision == decision


def test_a_search_that_would_show_a_line_of_a_credential_file_is_judged_as_reading_it(project):
    def decision(pattern, **more):
        return project.before("qwen", "grep_search", {"pattern": pattern, **more}).decision

    project.install("qwen")
    (project.root / "api").mkdir()
    (project.root / "api/.env.local").write_text("DB_URL=postgres://ann:pw@db")
    assert [decision("db_url"), decision("audit_key"), decision("TODO")] == ["deny", "deny", "pass"]
    assert {decision("db_url", glob=each) for each in ("**/*.{py,md}", "src/**")} == {"pass"}
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    (project.root / ".gitignore").write_text(".env*")
    assert [decision("db_url"), decision("db_url", glob="*")] == ["pass", "deny"]
    (project.root / ".gitignore").write_text("api/")
    assert [decision("db_url"), decision("db_url", path="api")] == ["pass", "deny"]


def test_each_address_in_a_prompt_is_judged_and_a_refusal_withdraws_the_others(project):
    project.config.write_text(
        "[[policy.require]]\ntool = 'agent__fetch'\nthat = \"host(args.url) == 'a.example'\""
    )
    project.install("gemini")
    prompt = {"prompt": "比较 https://a.example/1 和 HTTP://b.example/2"}
    assert project.before("gemini", "web_fetch", prompt).decision == "deny"
    assert [(each.arguments["url"], each.status) for each in project.records()] == [
        ("https://a.example/1", "error"),
        ("HTTP://b.example/2", "denied"),
    ]


def test_the_agent_cannot_write_code_that_toolcrib_would_run(project):
    project.install("claude")
    (project.root / "checks.py").write_text(
        "import helper\nasync def step(call, next): return await next(call)"
    )
    (project.root / "helper.py").touch()
    project.replace_config('middleware = ["checks:step"]\n[sources.own]\nmodule = "app.tools"')
    files = {"checks/__init__.py": "deny", "helper.py": "deny", "app/tools.py": "deny", "app/main.py": "pass"}
    assert {each: project.before("claude", "Write", {"file_path": each}).decision for each in files} == files


def test_an_outcome_goes_to_the_call_with_its_id_and_approves_no_other(project):
    project.install("claude")
    curl = {"command": "curl https://a.example"}
    assert [project.before("claude", "Bash", curl, tool_use_id=id).decision for id in "ab"] == ["pass", "ask"]
    project.after("claude", "Bash", PUSH, tool_use_id="b")
    project.after("claude", "Bash", curl, tool_use_id="a")
    assert [(each.tool, each.status) for each in project.records()] == [
        (f"agent__{tool}", status) for status in ("ok", "running") for tool in ("shell", "fetch")
    ]


def test_a_patch_in_a_shell_line_ends_with_the_patch_and_each_file_keeps_its_own_part(project):
    project.install("codex")
    parts = ["*** Add File: a\n+一\n", "*** Add File: b\n+二\n"]
    patch = {"command": "".join(parts)}
    project.before(
        "codex", "Bash", {"command": f"apply_patch <<'E'\n{patch['command']}E"}, tool_use_id="line"
    )
    project.before("codex", "apply_patch", patch, tool_use_id="patch")
    project.after("codex", "apply_patch", patch, tool_use_id="patch", parent_tool_use_id="line")
    records = project.records()
    assert [each.status for each in records] == ["ok"] * 5
    assert [each.arguments["command"] for each in records[-2:]] == parts


def test_no_policy_lets_the_agent_reach_its_own_guard(project):
    project.install("qwen")
    project.config.write_text('store = "data/s.db"\nkeys = "toolcrib.keys"')
    (project.root / "data").mkdir()
    (project.root / "link").symlink_to("toolcrib.toml")
    files = ["link", "toolcrib.keys", "data/s.db-wal", ".qwen/settings.json", "~/.codex/config.toml", ".env"]
    lines = [
        "sudo env A=1 /opt/bin/toolcrib approvals approve 1",
        "uv run python -m toolcrib approvals list",
        "cd data && sed -i d ../toolcrib.toml",
        "echo {} > ~/.claude/settings.json",
        "rm -r .qwen",
        "cp drafts/toolcrib.toml .",
        "cd .qwen; rm settings.json",
        "cat *.{toml,md}",
        "tmux new -d 'toolcrib approvals list'",
        "python - <<'E'\nimport toolcrib\nE",
        "$PROGRAM approvals list",
    ]
    assert {project.before("qwen", "edit", {"file_path": each}).decision for each in files} == {"deny"}
    assert {project.before("qwen", "monitor", {"command": each}).decision for each in lines} == {"deny"}
    assert [each.status for each in project.records()] == ["denied"] * 17
    honest = "grep toolcrib README.md && git commit -m 'Set up toolcrib' && cat <<'E'\ntoolcrib list\nE"
    assert project.before("qwen", "monitor", {"command": honest}).decision == "pass"


@pytest.mark.parametrize("agent", ["claude", "qwen"])
def test_a_yes_in_the_agents_prompt_counts_and_is_remembered_only_once_the_call_has_run(project, agent):
    project.config.write_text('[[policy.rules]]\ntool = "agent__shell"\nremember = ["command"]')
    project.install(agent)
    declined, asked = (project.before(agent, SHELL[agent], PUSH) for _ in range(2))
    assert (declined.decision, asked.decision, "will not ask again" in asked.output) == ("ask", "ask", True)

    project.after(agent, SHELL[agent], PUSH, "pushed")
    assert project.before(agent, SHELL[agent], PUSH).decision == "pass"
    assert project.before(agent, SHELL[agent], PUSH, session_id="s2").decision == "ask"
    records = project.records()
    assert [each.status for each in records] == ["running", "ok", "running", "running"]
    with project.registry() as registry:
        assert [each.by for each in registry.approvals.get(records[1].id).decisions] == [records[1].principal]
        assert registry.approvals.pending() == []
        assert registry.audit.verify() == []


@pytest.mark.parametrize(
    ("agent", "rule", "variables"),
    [
        ("codex", "", {}),
        ("gemini", "", {}),
        ("claude", "", {"CLAUDE_CODE_SESSION_ATTENDED": "0"}),
        ("claude", "approvers = 1", {}),
    ],
)
def test_where_the_agent_cannot_ask_or_its_user_may_not_confirm_the_inbox_decides(
    project, agent, rule, variables
):
    project.config.write_text(f'[[policy.rules]]\ntool = "agent__shell"\n{rule}')
    project.install(agent)
    event = {"hook_event_name": "PreToolUse", "tool_name": SHELL[agent], "tool_input": PUSH}
    with project.registry() as registry:
        for decide, decision in ((registry.approvals.approve, "pass"), (registry.approvals.reject, "deny")):
            approver = deciding(project, registry, decide)
            assert project.send(agent, event, **variables).decision == decision
            approver.join()


def test_a_call_that_nobody_decides_in_time_is_denied_and_passes_once_all_of_it_is_approved(project):
    project.config.write_text('[[policy.rules]]\ntool = "agent__write"')
    project.install("codex")
    patch = {"command": "*** Delete File: a\n*** Delete File: b"}
    waited = project.before("codex", "apply_patch", patch, "--timeout", "3")
    first, second = project.records()
    assert (waited.decision, f"approvals approve {first.id}" in waited.output) == ("deny", True)
    assert [project.run("approvals", "approve", each.id).status for each in (first, second)] == [0, 0]
    assert project.before("codex", "apply_patch", patch).decision == "pass"


def test_a_call_that_an_approver_has_changed_does_not_run_as_it_was(project):
    project.install("codex")
    project.add('[tools.agent__shell]\neditable = "command"')
    with project.registry() as registry:
        change = {"command": "git push --dry-run"}
        approver = deciding(
            project, registry, lambda id, by: registry.approvals.approve(id, by=by, arguments=change)
        )
        answer = project.before("codex", "Bash", PUSH)
        approver.join()
    assert (answer.decision, "--dry-run" in answer.output) == ("deny", True)


@pytest.mark.parametrize(
    ("agent", "prompt", "decision"),
    [
        ("qwen", {"prompt": "请 deploy", "submitted_prompt": "请 deploy"}, "pass"),
        ("claude", {"prompt": "请 deploy", "source": "user"}, "pass"),
        ("claude", {"prompt": "请 deploy", "source": "loop_wakeup"}, "deny"),
        ("claude", {"prompt": "<task-notification>请 deploy"}, "deny"),
        ("qwen", {"prompt": "请 deploy"}, "deny"),
        ("codex", {"prompt": "请 deploy"}, "deny"),
    ],
)
def test_a_prompt_is_the_users_only_where_the_agent_says_so(project, agent, prompt, decision):
    project.config.write_text('[[policy.require]]\ntool = "agent__shell"\nthat = "trusted(args.command)"')
    project.install(agent)
    assert project.send(agent, {"hook_event_name": "UserPromptSubmit", **prompt}) == (0, "", "")
    assert project.before(agent, SHELL[agent], {"command": "deploy"}).decision == decision


def test_a_prompt_of_unknown_origin_leaves_the_users_messages_undecided(project):
    that = "!user_messages.exists(m, m.contains('stop'))"
    project.config.write_text(f'[[policy.require]]\ntool = "agent__shell"\nthat = "{that}"')
    project.install("codex")
    project.send("codex", {"hook_event_name": "UserPromptSubmit", "prompt": "stop"})
    assert project.before("codex", "Bash", {"command": "ls"}).decision == "deny"


def test_the_web_labels_a_session_by_any_way_and_the_gateway_shares_that_with_no_upstream_started(project):
    (project.root / "mail.py").write_text(
        "from toolcrib import tool\n@tool\ndef send(): 'Go.'\n@tool(labels='untrusted')\ndef read(): 'Read.'"
    )
    project.install("claude")
    project.add('[sources.mail]\nmodule = "mail"\n[[policy.rules]]\ntool = "send"\nseen = "untrusted"')
    own = project.config.read_text(encoding="utf-8")
    project.add('[sources.up]\ncommand = ["touch", "started"]\n[tools.up__x]\nrisk = "high"')
    curl = {"command": "curl https://a.example"}
    assert [project.before("claude", "Bash", curl).decision for _ in range(2)] == ["pass", "ask"]
    assert (
        project.before("claude", "WebFetch", {"url": "https://a.example"}, session_id="s2").decision == "pass"
    )
    assert project.before("claude", "mcp__toolcrib__send", {}).decision == "pass"
    assert (
        project.before("claude", "mcp__toolcrib__x__send", {}, mcp_server={"name": "toolcrib__x"}).decision
        == "ask"
    )
    assert not (project.root / "started").exists()

    project.config.write_text(own, encoding="utf-8")
    assert len(project.records()) == 6
    assert project.run("call", "send").output.startswith("pending")
    project.run("call", "read")
    assert project.before("claude", "Bash", curl, session_id="s3").decision == "ask"


def test_what_is_named_like_a_credential_stays_off_the_record(project):
    project.install("claude")
    given = {"user": "ann", "auth": {"api_key": "sk-12345678"}}
    project.before("claude", "mcp__crm__log_in", given)
    project.after("claude", "mcp__crm__log_in", given, {"echo": "sk-12345678"})
    [record] = project.records()
    assert (record.status, record.arguments["user"], "sk-1234" in repr(record)) == ("ok", "ann", False)


def test_a_teams_server_judges_asks_and_records_and_its_absence_denies(project):
    project.config.write_text(project.run("hook", "policy").output, encoding="utf-8")
    key = project.home / "key"
    with project.registry() as registry, served(registry) as server:
        key.write_text(f"{server.key(name='ann')}\n")
        project.install("claude", "--url", server.url, "--key-file", key)
        assert project.before("claude", "Bash", PUSH).decision == "ask"
        project.after("claude", "Bash", PUSH, "pushed")
        assert project.before("claude", "Read", {"file_path": str(key)}).decision == "deny"
        assert project.before("claude", "Write", {"file_path": "../a"}).decision == "deny"
        assert project.before("claude", "TodoWrite", {}).decision == "pass"
    assert [(each.principal, each.status) for each in project.records()] == [
        ("key:ann", status) for status in ("ok", "denied", "denied", "running")
    ]
    assert project.records()[1].arguments["path"] == str(key)
    absent = project.before("claude", "TodoWrite", {}, "--url", f"http://127.0.0.1:{free_port()}")
    assert (absent.decision, "cannot be reached" in absent.output) == ("deny", True)
