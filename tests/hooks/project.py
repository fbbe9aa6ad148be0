"""A scratch project with hooks, and a quick way to send them events.

Run as a program, it loads toolcrib once and forks the `toolcrib` command for each request.
"""

import gc
import io
import json
import os
import pkgutil
import shlex
import sys
import tempfile
import traceback
from contextlib import chdir, redirect_stdout
from importlib import import_module
from typing import NamedTuple

import typer

import toolcrib
import toolcrib.cli

SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "qwen": ".qwen/settings.json",
}


class Answer(NamedTuple):
    status: int
    output: str
    errors: str

    @property
    def decision(self):
        """ "pass" if the hook said nothing."""
        assert self.status == 0, self.errors
        said = json.loads(self.output or '{"decision": "pass"}')
        return said.get("decision") or said["hookSpecificOutput"]["permissionDecision"]


class Project:
    def __init__(self, forker, folder):
        self.forker, self.home, self.root = forker, folder / "home", folder / "项目 a"
        self.config = self.root / "toolcrib.toml"
        self.home.mkdir()
        self.root.mkdir()

    def run(self, *words, input="", **variables):
        request = [list(map(str, words)), input, str(self.root), {"HOME": str(self.home), **variables}]
        print(json.dumps(request), file=self.forker.stdin, flush=True)
        return Answer(*json.loads(self.forker.stdout.readline()))

    def install(self, agent, *options):
        done = self.run("hook", "install", agent, *options)
        assert done.status == 0, done.errors

    def command(self, agent):
        """The installed line that comes before a call."""
        hooks = json.loads((self.root / SETTINGS[agent]).read_text(encoding="utf-8"))["hooks"]
        return hooks["BeforeTool" if agent == "gemini" else "PreToolUse"][-1]["hooks"][0]["command"]

    def send(self, agent, event, *options, **variables):
        words = shlex.split(self.command(agent).partition(" || ")[0].partition("-m toolcrib ")[2])
        event = {"session_id": "s1", "cwd": str(self.root), **event}
        return self.run(*words, *options, input=json.dumps(event), **variables)

    def before(self, agent, tool, given, *options, **more):
        name = "BeforeTool" if agent == "gemini" else "PreToolUse"
        event = {"hook_event_name": name, "tool_name": tool, "tool_input": given, **more}
        return self.send(agent, event, *options)

    def after(self, agent, tool, given, response="", **more):
        name = "AfterTool" if agent == "gemini" else "PostToolUse"
        event = {"hook_event_name": name, "tool_name": tool, "tool_input": given, "tool_response": response}
        assert self.send(agent, event | more) == (0, "", "")

    def add(self, text):
        self.config.write_text(f"{self.config.read_text(encoding='utf-8')}\n{text}", encoding="utf-8")

    def replace_config(self, text):
        """With a new store, since the one that is there needs its keys."""
        for each in self.root.glob("toolcrib.db*"):
            each.unlink()
        self.config.write_text(text, encoding="utf-8")

    def registry(self):
        return toolcrib.ToolRegistry.from_config(self.config)

    def records(self):
        with self.registry() as registry:
            return registry.audit.query(limit=1000)[::-1]


def _fork(words, text, folder, variables):
    files = [tempfile.TemporaryFile("w+", encoding="utf-8") for _ in range(3)]  # noqa: SIM115
    files[0].write(text)
    files[0].seek(0)
    if not (child := os.fork()):
        for number, file in enumerate(files):
            os.dup2(file.fileno(), number)
        os.chdir(folder)
        os.environ.update(variables)
        sys.argv[1:], sys.stdin = words, open(0, closefd=False)  # noqa: SIM115
        try:
            toolcrib.cli.main()
        except SystemExit as ending:
            sys.stdout.flush()
            os._exit(ending.code or 0)
        finally:
            traceback.print_exc()
            os._exit(70)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return [status, *(file.seek(0) or file.read() for file in files[1:])]


def _warm_up():
    """Do once what each command would: the imports, and the building of the command line."""
    command = typer.main.get_command(toolcrib.cli.build_app())
    toolcrib.cli.build_app = lambda: command
    for package in map(import_module, ("toolcrib.hooks", "toolcrib.policy.shell")):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(io.StringIO()):
        os.environ["HOME"] = folder
        command(["hook", "install", "claude"], standalone_mode=False)
        with toolcrib.ToolRegistry.from_config() as registry:
            registry.authorize("agent__shell", {"command": "ls"})
    gc.freeze()  # Or a child's collections would copy every page.


if __name__ == "__main__":
    _warm_up()
    for line in sys.stdin:
        print(json.dumps(_fork(*json.loads(line))), flush=True)
