"""`toolcrib hook install`, and the policy that it starts with."""

import json

import pytest

from tests.hooks.project import SETTINGS

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./检查.sh"}]}


@pytest.mark.parametrize("agent", SETTINGS)
def test_installing_twice_adds_the_hooks_once_and_removing_leaves_what_was_there(project, agent):
    event, file = "BeforeTool" if agent == "gemini" else "PreToolUse", project.root / SETTINGS[agent]
    theirs = {"model": "m", "hooks": {event: [THEIRS], "Stop": []}}
    file.parent.mkdir()
    file.write_text(json.dumps(theirs, indent=4).replace("\n", "\r\n"), encoding="utf-8-sig")
    project.install(agent)
    policy = project.config.read_bytes()
    project.install(agent)

    first, ours = json.loads(file.read_bytes())["hooks"][event]
    assert (first, ours["hooks"][0]["timeout"]) == (THEIRS, 330_000 if agent == "gemini" else 330)
    project.install(agent, "--remove")
    assert (json.loads(file.read_bytes()), project.config.read_bytes()) == (theirs, policy)


def test_comments_in_settings_stay_as_they_were(project):
    text = '// Mine: {"hooks": {}}\n{\n  /* 主题 */ "ui": {"hooks": {"a": "}"}} // Dark.\n}\n'
    file = project.root / SETTINGS["gemini"]
    file.parent.mkdir()
    file.write_text(text, encoding="utf-8")
    project.install("gemini")
    assert "BeforeTool" in file.read_text(encoding="utf-8")
    project.install("gemini", "--remove")
    assert file.read_text(encoding="utf-8").split() == text.split()


@pytest.mark.parametrize(
    ("agent", "text", "cause"),
    [
        ("claude", '{"a": 1 // The agent ignores such a file.\n}', "not JSON"),
        ("claude", '{"hooks": []}', "table of hooks"),
        ("claude", '{"disableAllHooks": true}', "switches all hooks off"),
        ("qwen", '{"hooks": {/* Later. */}}', "comment"),
    ],
)
def test_settings_that_cannot_take_hooks_are_left_alone(project, agent, text, cause):
    file = project.root / SETTINGS[agent]
    file.parent.mkdir()
    file.write_text(text)
    done = project.run("hook", "install", agent)
    assert (done.status, cause in done.errors, file.read_text(), project.config.exists()) == (
        2,
        True,
        text,
        False,
    )


def test_the_starter_policy_joins_a_config_that_is_there_and_can_be_checked_and_tested(project):
    project.run("init")
    project.install("codex")
    assert "agent__shell" in (checked := project.run("policy", "check")).output
    assert (checked.status, "daily notes" in checked.output) == (0, True)
    calls = [{"tool": "agent__mcp__a__b", "expect": "ok"}, {"tool": "agent__WebSearch", "expect": "ok"}]
    calls.append({"tool": "agent__mcp__a__b", "expect": "pending"})
    (project.root / "t.jsonl").write_text(json.dumps({"calls": [each | {"arguments": {}} for each in calls]}))
    assert project.run("policy", "test", "t.jsonl").status == 0


def test_the_starter_policy_lets_ordinary_lines_through_and_stops_the_rest(project):
    lines = {
        "pass": [
            "cd src && pytest -q -k credentials 2>&1 | tail -5 > /tmp/out",
            "git add *.py && git commit -m \"$(cat <<'E'\n不要 git push，别读 .env\nE\n)\"",
            "git stash push; git diff $BASE; curl -o a.json localhost:$PORT/health; ssh build true",
            'for f in *.md; do wc -l "$f"; done; echo $HOME; ls -la .env',
            "echo .env >> .gitignore; cat .env.example; grep -r Object.keys . --exclude-dir=.claude",
            "source .venv/bin/activate && python -c 'import os' 2>/dev/null | jq .key > 结果.txt",
        ],
        "ask": [
            "git -C . push",
            "make && uv run git push -f",
            "git $WHAT",
            "echo a >> ~/.bashrc",
            "git stash -u",
            "cd ~ && rm -r Documents",
            "rm -r /tmp/*",
        ],
        "deny": [
            "cat .e*",
            "cp ~/.aws/credentials a",
            "cat deploy/secrets.yaml",
            "echo A=1 >> sub/.env.local",
            "cat notes",
            "ls | sh",
        ],
    }
    project.install("claude")
    (project.root / ".env").touch()
    (project.root / "notes").symlink_to(".env")
    for decision, each in lines.items():
        found = {line: project.before("claude", "Bash", {"command": line}).decision for line in each}
        assert found == dict.fromkeys(each, decision)
    assert project.run("policy", "replay", "--fail-on-change").status == 0


def test_a_config_that_would_deny_every_call_gets_no_hooks(project):
    project.config.write_text('keys = "lost.keys"')
    done = project.run("hook", "install", "claude")
    assert (done.status, "no key file" in done.errors, (project.root / ".claude").exists()) == (
        2,
        True,
        False,
    )
