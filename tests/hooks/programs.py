"""The real coding agents, each driven by a script that stands in for its model.

A program gets a scratch project, a fresh home and an empty environment. Its own prompts and sandbox are off,
so that only a hook can stop a call: script nothing but harmless commands.
"""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.model_servers import AnthropicServer, ChatServer, GeminiServer, ResponsesServer, Say, sse
from tests.support import ROOT

INSTALLED = Path(os.environ.get("TOOLCRIB_TEST_AGENTS_HOME", ROOT / ".cache" / "agents"))
"""Where `.ci/agents` puts them."""
RUN_SECONDS = 120


class _Script:
    """Makes one call a turn, then ends. A request with no tools is a side errand, and gets only text."""

    def serve(self, request, stream):
        say = Say("Done.")
        if any(tool.get("functionDeclarations", True) for tool in request.get("tools") or ()):
            self.requests.append(request)
            if self.script:
                step = self.script.pop(0)
                say = Say(calls=[step() if callable(step) else step])
        self.turns += 1
        reply = self.reply(say, self.turns, request)
        if stream:
            return sse(self.events(reply))
        return json.dumps(reply, default=lambda arguments: json.loads(arguments.text)).encode()


class _Messages(_Script, AnthropicServer):
    pass


class _Chat(_Script, ChatServer):
    pass


class _Gemini(_Script, GeminiServer):
    pass


class _Responses(_Script, ResponsesServer):
    """Text in place of arguments calls a free-form tool, and `NAMESPACE.NAME` one of an MCP server."""

    def reply(self, say, turn, request):
        reply = super().reply(say, turn, request)
        reply["usage"]["total_tokens"] = 110
        for name, arguments in say.calls:
            call = reply["output"][-1]
            if isinstance(arguments, str):
                call.update(type="custom_tool_call", input=call.pop("arguments"))
            if "." in name:
                call["namespace"], call["name"] = name.split(".")
        return reply


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


class Program:
    name: str
    server: type
    settings: str
    """The file, in the project, that holds its hooks."""
    headless: tuple
    """The words that make it run one prompt, and ask nobody."""

    def __init__(self, folder):
        self.project, self.home, self.temporary = (folder.resolve() / n for n in ("project", "home", "tmp"))
        for each in (self.project, self.home, self.temporary):
            each.mkdir(parents=True)
        self.model = self.server()
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "PATH": f"{INSTALLED / 'bin'}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            # The stand-in is no proxy, so whatever a program would send elsewhere ends there.
            "HTTPS_PROXY": self.model.url,
            "NO_PROXY": "127.0.0.1,localhost",
            **self.model.environment,
        }
        self.set_up()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.model.close()

    @classmethod
    def executable(cls):
        return INSTALLED / "bin" / cls.name

    def set_up(self):
        """Write the user's own settings: the model, no telemetry, no updates."""
        raise NotImplementedError

    def shell(self, command):
        """The step that runs a command."""
        return "run_shell_command", {"command": command}

    def run(self, *steps, words=None):
        """Run one session, and return what the model was told of each call.

        A step is `(tool, arguments)`, or a function that gives one when its turn comes.
        """
        self.model.script[:], self.model.requests[:] = steps, []
        log = self.temporary / "output"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [self.executable(), *(words or self.headless)],
                cwd=self.project,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            process.wait(RUN_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self.output = log.read_text(encoding="utf-8", errors="replace")
        assert process.returncode == 0 and not self.model.script, self.output
        return [told if isinstance(told, str) else json.dumps(told) for told in self.model.results()]


class Claude(Program):
    name, server, settings = "claude", _Messages, ".claude/settings.json"
    headless = ("-p", "Tidy up.", "--permission-mode", "acceptEdits", "--allowedTools", "Bash")

    def set_up(self):
        self.environment |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}

    def shell(self, command):
        return "Bash", {"command": command}


class Codex(Program):
    name, server, settings = "codex", _Responses, ".codex/hooks.json"
    headless = (
        *("exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"),
        *("--dangerously-bypass-hook-trust", "Tidy up."),
    )

    def set_up(self):
        (self.home / ".codex").mkdir()
        (self.home / ".codex" / "config.toml").write_text(
            f"""
            model = "gpt-5.5"
            model_provider = "script"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            features.plugins = false
            features.shell_snapshot = false

            [model_providers.script]
            name = "script"
            base_url = "{self.model.url}/v1"
            wire_api = "responses"

            [projects.{json.dumps(str(self.project))}]
            trust_level = "trusted"
            """,
            encoding="utf-8",
        )

    def shell(self, command):
        return "exec_command", {"cmd": command}


_QUIET = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


class Gemini(Program):
    name, server, settings = "gemini", _Gemini, ".gemini/settings.json"
    headless = ("--model", "gemini-2.5-flash", "--yolo", "--prompt", "Tidy up.")

    def set_up(self):
        self.environment |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        write_json(
            self.home / self.settings, _QUIET | {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        )


class Qwen(Program):
    name, server, settings = "qwen", _Chat, ".qwen/settings.json"
    headless = ("--yolo", "--prompt", "Tidy up.")

    def set_up(self):
        self.environment["OPENAI_MODEL"] = "script"
        memory = {"enableManagedAutoMemory": False, "enableManagedAutoDream": False}
        write_json(
            self.home / self.settings,
            _QUIET | {"security": {"auth": {"selectedType": "openai"}}, "memory": memory},
        )


PROGRAMS = {program.name: program for program in (Claude, Codex, Gemini, Qwen)}
