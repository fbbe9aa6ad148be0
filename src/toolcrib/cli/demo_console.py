"""`toolcrib demo --web`: the script is played, and what needs approval is left waiting in the console."""

import secrets
import sys
import threading
import webbrowser
from dataclasses import replace
from pathlib import Path

from toolcrib.api.host import Host
from toolcrib.api.registry import ToolRegistry
from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.base.messages import Phrase
from toolcrib.cli.printing import say
from toolcrib.cli.serve import run_server
from toolcrib.demos.demo import Demo, Language
from toolcrib.demos.playing import arguments_of
from toolcrib.sources.config import Config

_INVITATION = Phrase(
    "Open the console with this one-time link:\n  {link}\n"
    "To sign in again, the account is demo and the password {password}\nCtrl-C stops.",
    "用这个一次性链接打开控制台：\n  {link}\n如需再次登录，账号是 demo，密码是 {password}\n按 Ctrl-C 停止。",
)


def serve_demo(demo: Demo, folder: Path, language: Language, port: int) -> None:
    with needs_extra("server"):
        from toolcrib.server.console.passwords import hashed

    # A visitor may look round first, so the request waits for longer than usual.
    with ToolRegistry(folder / "toolcrib.db", policy=replace(demo.policy, expires_seconds=3600)) as registry:
        accounts, password = Host(registry).accounts, secrets.token_urlsafe(12)
        if not accounts.is_empty() and accounts.find("demo") is None:
            raise ToolcribError(f"{folder} holds a store with real accounts. Give the demo another --folder.")
        user = demo.set_up(registry, folder, language)
        texts: list[str] = []
        conversation = registry.conversation(principal=user)
        for step in demo.script:
            if step.user:
                conversation.add_user_message(step.user(language))
            result = conversation.execute(step.tool, arguments_of(step, language, texts))
            if result.status == "pending":
                break
            texts.append(result.text)

        if accounts.is_empty():
            accounts.create("demo", ["admin", "approver", *user.roles], by="")
        accounts.set_password("demo", hashed(password))

        def invite(url: str) -> None:
            link = f"{url}/welcome/{accounts.link('entry', 'demo')}"
            say(_INVITATION(language, link=link, password=password), err=True)
            if sys.stderr.isatty():  # Opening may block until the browser is closed.
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

        run_server(
            registry, Config(folder / "toolcrib.toml", {}), on_ready=invite, language=language, port=port
        )
