"""Other people's servers, all at once behind one config."""

import json
import subprocess
from base64 import b64decode

import pytest

from tests.sources.upstreams import installed, open_gateway
from toolcrib import Media, Principal

PIXEL = b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("项目")
    for command in ("init -q", "config user.name Test", "config user.email test@example.com"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def registry(folder, tmp_path_factory):
    commands = {
        "time": [installed("python/bin/mcp-server-time")],
        "git": [installed("python/bin/mcp-server-git"), "--repository", "${PROJECT}"],
        "files": [installed("node/node_modules/.bin/mcp-server-filesystem"), "${PROJECT}"],
    }
    sources = {
        name: {"command": command, "connect_timeout_seconds": 60} for name, command in commands.items()
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROJECT", str(folder))
        with open_gateway(tmp_path_factory.mktemp("config"), sources) as registry:
            yield registry


def approved(registry, name, arguments):
    waiting = registry.execute(name, arguments)
    assert waiting.status == "pending"
    registry.approvals.approve(waiting.id, by=Principal("operator", roles=["approver"]))
    return registry.resume(waiting.id)


def test_every_tool_is_imported(registry):
    assert [len(registry.tools(group=name)) for name in ("time", "git", "files")] == [2, 12, 14]


def test_the_time_server_answers_and_its_arguments_are_checked(registry):
    arguments = {"source_timezone": "UTC", "time": "04:30", "target_timezone": "Asia/Shanghai"}
    assert (
        "T12:30" in json.loads(registry.execute("time__convert_time", arguments).text)["target"]["datetime"]
    )
    assert registry.execute("time__get_current_time", {}).status == "invalid"
    assert registry.execute("time__get_current_time", {"timezone": "Mars/Base"}).status == "error"


def test_files_are_written_only_after_approval(registry, folder):
    path = str(folder / "笔记.txt")
    assert approved(registry, "files__write_file", {"path": path, "content": "你好"}).status == "ok"
    assert "你好" in registry.execute("files__read_text_file", {"path": path}).text
    assert str(folder) in registry.execute("files__list_allowed_directories", {}).text
    assert registry.execute("files__read_text_file", {"path": str(folder / "absent")}).status == "error"


def test_an_image_is_media(registry, folder):
    (folder / "dot.gif").write_bytes(PIXEL)
    result = registry.execute("files__read_media_file", {"path": str(folder / "dot.gif")})
    assert result.media == (Media(PIXEL, "image/gif"),)


def test_the_git_server_commits_after_approval(registry, folder):
    (folder / "a.txt").write_text("a")
    here = {"repo_path": str(folder)}
    assert "a.txt" in registry.execute("git__git_status", here).text
    assert approved(registry, "git__git_add", here | {"files": ["a.txt"]}).status == "ok"
    assert approved(registry, "git__git_commit", here | {"message": "第一次提交"}).status == "ok"
    assert "第一次提交" in registry.execute("git__git_log", here | {"max_count": "1"}).text
