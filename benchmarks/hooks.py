"""What a coding agent's hook costs for each event, against release 0.2's `toolcrib call`, in one run.

    python benchmarks/hooks.py [--rounds 15] [--records 100000]

The hook is the command that `toolcrib hook install claude` writes, with the starter policy. 0.2 makes one
call under one CEL requirement. They take turns, so that a noisy machine slows all alike. A figure is the
median CPU time of a whole process, after a round that writes the bytecode, and a ratio the median of the
rounds' ratios. With a server, which is on loopback, the figure is the hook's alone.

The long store has sessions of 200 calls, but a tenth of its calls are in the session that is measured.
"""

import argparse
import asyncio
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from engine import sources

from toolcrib import Principal, ToolRegistry
from toolcrib.sources.config import os_user

TARGET, AIM = 0.6, 0.3
TOOLCRIB = [sys.executable, "-m", "toolcrib"]
SESSION, LINE = "measured", "git status --short && pytest -q tests | tail -5"
SHELL = {"tool_name": "Bash", "tool_input": {"command": LINE}}
READ = {"tool_name": "Read", "tool_input": {"file_path": "README.md"}}
BEFORE, AFTER = {"hook_event_name": "PreToolUse"}, {"hook_event_name": "PostToolUse"}
EVENTS = {
    "before a shell call": BEFORE | SHELL,
    "after a shell call": AFTER | SHELL | {"tool_response": {"stdout": "12 passed", "stderr": ""}},
    "before a read": BEFORE | READ,
    "after a read": AFTER | READ | {"tool_response": {"file": {"content": "A line of text.\n" * 200}}},
}
OLD_FILES = {
    "toolcrib.toml": """
[sources.own]
module = "tools"

[[policy.require]]
tool = "shell"
that = "!args.command.contains('rm')"
""",
    "tools.py": '''
from toolcrib import tool

@tool
def shell(command: str) -> str:
    """Run a command."""
    return ""
''',
}


def environment(source):
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONDONTWRITEBYTECODE", "TOOLCRIB_CONFIG")}
    return kept | {"PYTHONPATH": str(source)}


def run(command, folder, source, given=""):
    """The CPU seconds of a whole process, and what it printed. Text is a command for the shell."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        command,
        shell=isinstance(command, str),
        cwd=folder,
        env=environment(source),
        input=given,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"This command failed:\n{command}\n{done.stdout}{done.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def install(folder, source, *options):
    folder.mkdir(exist_ok=True)
    run([*TOOLCRIB, "hook", "install", "claude", *options], folder, source)
    return folder


def handle(event, project, source):
    """The CPU seconds that the installed hook takes for an event."""
    hooks = json.loads((project / ".claude" / "settings.json").read_text())["hooks"]
    command = hooks[event["hook_event_name"]][0]["hooks"][0]["command"]
    seconds, answer = run(
        command, project, source, json.dumps(event | {"session_id": SESSION, "cwd": str(project)})
    )
    if answer:
        sys.exit(f"The call should have passed in silence: {answer}")
    return seconds


async def fill(project, count):
    async def work(numbers):
        for n in numbers:
            session = registry.conversation(f"session-{n // 200}" if n % 10 else SESSION, principal=user)
            tool, subject = ("shell", {"command": f"ls {n}"}) if n % 3 else ("read", {"path": f"/{n}.txt"})
            permit = await session.aauthorize(f"agent__{tool}", subject | place)
            assert (await session.areport(permit.id, "done")).status == "ok", permit

    user, place = (
        Principal(os_user()),
        {"cwd": str(project), "project": str(project), "credentials": [], "writes": []},
    )
    with ToolRegistry.from_config(project / "toolcrib.toml") as registry:
        numbers = iter(range(count))
        await asyncio.gather(*(work(numbers) for _ in range(64)))  # So that they share their commits.


@contextmanager
def served(project, source):
    """A project whose hooks ask a server, which has a copy of this one's config and store."""
    home = shutil.copytree(project, project.with_name(f"{project.name}-server"))
    made = run([*TOOLCRIB, "keys", "create", "agent", "--json"], home, source)[1]
    (key_file := home / "api.key").write_text(json.loads(made)["key"])
    with subprocess.Popen(
        [*TOOLCRIB, "serve", "--port", "0"],
        cwd=home,
        env=environment(source),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as server:
        try:
            url = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            client = project.with_name(f"{project.name}-client")
            yield install(client, source, "--url", url, "--key-file", key_file)
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--records", type=int, default=100_000)
    settings = parser.parse_args()
    old_times, times = [], defaultdict(list)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        now, release = sources(folder)
        (old := folder / "old").mkdir()
        for name, text in OLD_FILES.items():
            (old / name).write_text(text)
        new, long = install(folder / "new", now), install(folder / "long", now)
        asyncio.run(fill(long, settings.records))
        stores = {"new store": new, f"{settings.records:,} records": long}
        projects = {f"local, {name}": each for name, each in stores.items()}
        projects |= {
            f"server, {name}": stack.enter_context(served(each, now)) for name, each in stores.items()
        }
        for turn in range(settings.rounds + 1):
            for place, project in projects.items():
                base = run([*TOOLCRIB, "call", "shell", json.dumps({"command": "ls"})], old, release)[0]
                taken = {name: handle(event, project, now) for name, event in EVENTS.items()}
                if turn:
                    old_times.append(base)
                    for name, seconds in taken.items():
                        times[place, name].append((seconds, seconds / base))
    print(f"0.2's `toolcrib call` takes {median(old_times) * 1000:.0f} ms of CPU.")
    print(f"The target is {TARGET} of that, and the aim {AIM}.\n")
    print(f"| CPU ms (against 0.2) | {' | '.join(EVENTS)} |")
    print("|---" * (len(EVENTS) + 1) + "|")
    for place in projects:
        figures = (map(median, zip(*times[place, name], strict=True)) for name in EVENTS)
        print(f"| {place} | {' | '.join(f'{s * 1000:.0f} ({ratio:.2f})' for s, ratio in figures)} |")


if __name__ == "__main__":
    main()
