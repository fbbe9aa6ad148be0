"""A hook is a new process for each event, and most of its time goes on imports."""

import json
import os
import subprocess

HEAVY = "asyncio chardet cryptography httpx2 numpy opentelemetry pydantic pydantic_core rapidfuzz rich typer"
UNNEEDED = (
    "engine.call.masking store.feed store.log.counts tools.arguments.near_json tools.definitions.docstrings"
)


def test_a_call_is_judged_and_recorded_without_loading_anything_heavy(project):
    project.install("claude")
    project.add("# 中文")
    call = {"session_id": "s1", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    for event in ("PreToolUse", "PostToolUse"):
        done = subprocess.run(
            project.command("claude"),
            shell=True,
            input=json.dumps(call | {"hook_event_name": event, "tool_response": {"stdout": "a.txt"}}),
            env=os.environ | {"HOME": str(project.home), "PYTHONPROFILEIMPORTTIME": "1"},
            capture_output=True,
            encoding="utf-8",
            check=True,
        )
        loaded = {line.split()[-1].removeprefix("toolcrib.") for line in done.stderr.splitlines()}
        assert done.stdout == "" and "engine.runtime" in loaded
        assert loaded & {*HEAVY.split(), *UNNEEDED.split()} == set()
    assert [record.status for record in project.records()] == ["ok"]
