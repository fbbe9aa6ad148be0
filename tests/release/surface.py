"""The public surface, one fact a line, and the command reference.

`python -m tests.release.surface` adds new facts to surface.txt and rewrites docs/reference/commands.md
and the schema of a new SQLite store.
It never removes a fact: programs depend on them.
"""

import enum
import inspect
import re
from contextlib import closing
from importlib import import_module
from pathlib import Path

import typer
from starlette.testclient import TestClient

import toolcrib
from tests.support import ROOT
from toolcrib.agent.run import Usage
from toolcrib.api.toolset import Messages
from toolcrib.approvals.decisions import Approvals
from toolcrib.base.messages import Reason
from toolcrib.cli import build_app
from toolcrib.server import create_app, notifying
from toolcrib.server.console.settings import ConsoleSettings, SignOnSettings
from toolcrib.server.settings import Settings
from toolcrib.server.tokens import TokenSettings
from toolcrib.sources import config
from toolcrib.sources import settings as sources
from toolcrib.sources.loading.sources import _KINDS
from toolcrib.store import migrations
from toolcrib.store.audit import Audit
from toolcrib.store.db.sqlite import SQLite
from toolcrib.store.log.events import AuditEvent
from toolcrib.store.log.records import Verdict
from toolcrib.tools.definitions.options import ToolOptions
from toolcrib.tools.definitions.tool import Stats

SNAPSHOT = Path(__file__).with_name("surface.txt")
REFERENCE = ROOT / "docs" / "reference" / "commands.md"

MODULES = ("toolcrib", "toolcrib.toolkits", "toolcrib.frameworks", "toolcrib.server", "toolcrib.testing")
RETURNED = (
    Approvals,
    Audit,
    AuditEvent,
    Messages,
    Reason,
    Stats,
    Usage,
    Verdict,
)  # Reached only through the exported names.
MADE_BY_US = (toolcrib.Conversation, toolcrib.Tool, toolcrib.ToolSet)
TABLES = {
    "local": toolcrib.Principal,
    "policy": toolcrib.Policy,
    "policy.require": toolcrib.Require,
    "policy.quotas": toolcrib.Quota,
    "policy.rules": toolcrib.Rule,
    "limits": toolcrib.Limits,
    "selection": toolcrib.Selection,
    "server": Settings,
    "server.jwt": TokenSettings,
    "server.notifications": notifying.NotificationSettings,
    "console": ConsoleSettings,
    "console.sso": SignOnSettings,
}


def facts():
    return sorted({*python_facts(), *command_facts(), *config_facts(), *route_facts()})


def python_facts():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield from described(f"python {module.__name__}.{name}", getattr(module, name))
    for kind in RETURNED:
        yield from (
            fact for fact in described(f"python {kind.__name__}", kind) if f" {kind.__name__}." in fact
        )
    with toolcrib.ToolRegistry() as registry:
        for each in (registry, Messages()):
            yield from (f"python {type(each).__name__}().{name}" for name in vars(each) if name[0] != "_")


def described(path, thing):
    yield path
    if inspect.isclass(thing):
        yield from (
            f"{path} is a {base.__name__}" for base in thing.__mro__[1:] if issubclass(base, Exception)
        )
        if issubclass(thing, enum.Enum):
            yield from (f"{path}.{name} = {member.value}" for name, member in thing.__members__.items())
            return
        for name in {
            *vars(thing),
            *getattr(thing, "__annotations__", ()),
            *getattr(thing, "__dataclass_fields__", ()),
        }:
            if name[0] != "_":
                yield from described(f"{path}.{name}", getattr(thing, name, None))
        if "__init__" not in vars(thing) or thing in MADE_BY_US:
            return
    if inspect.isclass(thing) or inspect.isroutine(thing):
        yield from parameters(path, thing)


def parameters(path, function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name[0] != "_"]
    given = [each for each in given if each.name != "self"]
    # One line for all that are required, so that a new one changes it.
    named = [each for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"{path} requires ({', '.join(each.name for each in named if each.default is each.empty)})"
    for position, each in enumerate(named):
        where = "keyword" if each.kind is each.KEYWORD_ONLY else f"argument {position}"
        is_plain = isinstance(each.default, str | int | float | None)
        yield f"{path} {where} {each.name}{f' = {each.default!r}' if is_plain else ''}"


def commands(command=None, path="toolcrib"):
    command = command or typer.main.get_command(build_app())
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, f"{path} {name}")


def command_facts():
    for path, command in commands():
        yield f"command {path} requires ({', '.join(each.name for each in command.params if each.required)})"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield from (f"command {path} argument {position}" for position in range(len(arguments)))
        yield from (
            f"command {path} {flag}" for each in command.params if each not in arguments for flag in each.opts
        )


def config_facts():
    yield from (f"config {key}" for key in config._KEYS)
    keys = (
        *_KINDS,
        *sources.OwnKeys.__annotations__,
        *sources._COMMON,
        *sources._TOOL_OPTIONS,
        "description",
    )
    yield from (f"config sources.NAME.{key}" for key in keys)
    yield from (f"config tools.NAME.{key}" for key in ToolOptions.__annotations__)
    for table, factory in TABLES.items():
        yield from (f"config {table}.{key}" for key in inspect.signature(factory).parameters)


def route_facts():
    with toolcrib.ToolRegistry() as registry:
        document = (
            TestClient(create_app(registry, auth=False), base_url="http://localhost")
            .get("/openapi.json")
            .json()
        )
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            yield route
            yield from (f"{route} {each['in']} {each['name']}" for each in operation.get("parameters", ()))
    for name, schema in document["components"]["schemas"].items():
        yield from (f"route body {name}.{field}" for field in schema.get("properties", ()))


def reference():
    common = ("--config", "--app", "--json")
    lines = [
        "# Commands",
        "",
        "<!-- Written by: python -m tests.release.surface -->",
        "",
        "Commands read [`toolcrib.toml`](configuration.md), or `--config FILE`, or a registry in your code",
        "with `--app MODULE:REGISTRY`. Those that print data take `--json`. The exit status is 0 for",
        "success, 1 for a refused call or findings, and 2 for wrong usage or unreadable input.",
    ]
    for path, command in list(commands())[1:]:
        if getattr(command, "commands", None) and not command.params:
            continue
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        words = {each: (each.metavar or each.name.upper()).strip("[]") for each in arguments}
        usage = [path, *(word if each.required else f"[{word}]" for each, word in words.items())]
        lines += [
            "",
            f"## `{' '.join(usage)}`",
            "",
            re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.cleandoc(command.help)),
        ]
        listed = [
            each for each in command.params if each.opts[0] not in common and (each.help or each not in words)
        ]
        lines += [""] * bool(listed)
        for each in listed:
            name = words.get(each) or ", ".join(each.opts)
            choices = re.search(r"Literal\[(.*?)\]", str(each.type_descriptor.annotation))
            among = f" ({choices[1].replace(chr(39), '')})" if choices else ""
            lines.append(f"- `{name}`{among}: {each.help or ''}".rstrip(": "))
    return "\n".join(lines) + "\n"


def new_store():
    """What the migrations make of an empty store, but for its chains, which each store starts by itself."""
    with closing(SQLite(":memory:")) as database, database.transaction() as session:
        migrations.run_scripts(session, set(), b"")
        session.execute("DELETE FROM toolcrib_chains")
        numbers = session.query("DELETE FROM toolcrib_migrations RETURNING number")
        made = [" ".join(each.split()) for each in session.connection.iterdump() if "toolcrib_" in each]
    applied = f"INSERT INTO toolcrib_migrations VALUES {', '.join(f'({n}, 0)' for (n,) in numbers)};"
    statements = [each for each in made if "sqlite_sequence" not in each]
    return "\n".join(
        ["-- Made from the migrations by `python -m tests.release.surface`.", *statements, applied, ""]
    )


if __name__ == "__main__":
    migrations.NEW_STORE.write_text(new_store(), encoding="utf-8")
    known = SNAPSHOT.read_text(encoding="utf-8").splitlines() if SNAPSHOT.exists() else []
    SNAPSHOT.write_text("\n".join(sorted({*known, *facts()})) + "\n", encoding="utf-8")
    REFERENCE.write_text(reference(), encoding="utf-8")
