import json
import tomllib

import pytest
from typer.testing import CliRunner

from tests.sources.upstreams import Api, installed, write_config
from toolcrib.cli import build_app

SECRET = "sk-literal-secret"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(build_app(), words)


@pytest.fixture
def take_over(run, tmp_path):
    def take(servers, *flags, key="mcpServers"):
        (tmp_path / "client.json").write_text(json.dumps({key: servers}))
        return run("import", "client.json", *flags)

    return take


def test_an_imported_server_works_and_importing_again_changes_nothing(take_over, run, tmp_path):
    config = tmp_path / "toolcrib.toml"
    config.write_text("# 我的配置")
    servers = {
        "time": {"command": installed("python/bin/mcp-server-time"), "disabledTools": ["convert_time"]}
    }
    assert take_over(servers).exit_code == 0
    written = config.read_text()
    assert written.startswith("# 我的配置\n")
    assert "already has" in take_over(servers).output and config.read_text() == written
    assert json.loads(run("sources", "--json").stdout) == [
        {"name": "time", "problem": None, "tools": 1, "skipped": {}}
    ]


def test_no_credential_is_copied_or_printed(take_over, tmp_path):
    arguments = [
        "--api-key",
        SECRET,
        f"--token={SECRET}",
        f"postgres://ann:{SECRET}@db/x",
        "--no-auth",
        "--port",
        "1",
    ]
    result = take_over(
        {
            "数据 库": {"command": "db", "args": arguments, "env": {"API_KEY": SECRET, "DEBUG": True}},
            "other": {
                "command": "x",
                "env": {"API_KEY": SECRET, "PAT": "${env:MINE}", "B": "${input:b-key}"},
            },
            "web": {
                "url": f"http://127.0.0.1/mcp?key={SECRET}&v=2",
                "headers": {"Authorization": f"Bearer {SECRET}"},
            },
        },
        key="servers",
    )
    written = (tmp_path / "toolcrib.toml").read_text(encoding="utf-8")
    assert SECRET not in written + result.output and "Set WEB_TOKEN" in result.output
    assert tomllib.loads(written)["sources"] == {
        "数据-库": {
            "command": [
                *("db", "--api-key", "${MCP_API_KEY}", "--token=${MCP_TOKEN}"),
                *("postgres://ann:${MCP_PASSWORD}@db/x", "--no-auth", "--port", "1"),
            ],
            "env": {"API_KEY": "${API_KEY}", "DEBUG": "true"},
        },
        "other": {
            "command": ["x"],
            "env": {"API_KEY": "${OTHER_API_KEY}", "PAT": "${MINE}", "B": "${b_key}"},
        },
        "web": {
            "url": "http://127.0.0.1/mcp?key=${WEB_KEY}&v=2",
            "headers": {"Authorization": "Bearer ${WEB_TOKEN}"},
        },
    }


def test_what_cannot_be_taken_over_is_skipped_with_a_reason(take_over, tmp_path):
    servers = {
        "off": {"command": "x", "disabled": True},
        "old": {"type": "sse", "url": "http://127.0.0.1/sse"},
        "self": {"command": "uvx", "args": ["toolcrib", "mcp"]},
        "odd": {"command": "x", "args": "--flag"},
        "empty": {},
        "fine": {"command": "C:\\bin\\x.exe"},
    }
    report = json.loads(take_over(servers, "--dry-run", "--json").stdout)
    assert report["skipped"].keys() == servers.keys() - {"fine"} and "SSE" in report["skipped"]["old"]
    assert tomllib.loads(take_over(servers, "--dry-run").stdout) == {
        "sources": {"fine": {"command": ["C:\\bin\\x.exe"]}}
    }
    assert not (tmp_path / "toolcrib.toml").exists()
    assert "lists no MCP servers" in str(take_over(servers, key="other").exception)


def test_only_the_reviewed_version_is_accepted(run, tmp_path):
    def publish(summary):
        paths = {"/pets": {"get": {"operationId": "list", "summary": summary}}}
        (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))

    with Api() as api:
        write_config(tmp_path, {"pets": {"openapi": "api.json", "base_url": api.url}})
        publish("List pets.")
        assert "Nothing is held" in run("changes", "list").output
        publish("列出宠物。\x1b[2K")
        shown = run("changes", "list").output
        assert "- List pets." in shown and "+ 列出宠物。\\u{001B}[2K" in shown
        assert "toolcrib changes accept pets__list 2" in shown
        publish("Something else.")
        assert "is withdrawn" in str(run("changes", "accept", "pets__list", "2").exception)
        assert run("call", "pets__list", "{}").exit_code == 1 and not api.seen
        publish("列出宠物。\x1b[2K")
        (held,) = json.loads(run("changes", "list", "--json").stdout)
        assert (held["version"], held["accepted"]["version"], held["served"]) == ("2", "1", True)
        assert run("changes", "accept", "pets__list", "2").exit_code == 0
        assert run("call", "pets__list", "{}").exit_code == 0
        assert "not held" in str(run("changes", "accept", "pets__list", "1").exception)
