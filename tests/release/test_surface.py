import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.release import surface

UPDATE = "run `python -m tests.release.surface` if this is meant"
HEAVY = (
    "sqlite3 psycopg sqlalchemy numpy fastapi starlette httpx2 aiohttp openai anthropic google mcp typer rich"
)


def is_relaxed(fact, now):
    """Whether a parameter that was required has only gained a default, which breaks no caller."""
    path, is_list, names = fact.partition(" requires ")
    if not is_list:
        return any(each.startswith(f"{fact} = ") for each in now)
    lists = [each.removeprefix(path + is_list) for each in now if each.startswith(path + is_list)]
    return any(set(re.findall(r"\w+", each)) < set(re.findall(r"\w+", names)) for each in lists)


def test_only_a_new_default_counts_as_relaxed():
    now = {"python f requires (a)", "python f keyword b = None"}
    assert is_relaxed("python f requires (a, b)", now) and is_relaxed("python f keyword b", now)
    for fact in ("f requires ()", "f requires (b, c)", "f keyword b = 1", "f keyword c", "g requires (a, b)"):
        assert not is_relaxed(f"python {fact}", now)


def test_what_was_released_is_still_there_and_additions_are_deliberate():
    released, now = set(surface.SNAPSHOT.read_text(encoding="utf-8").splitlines()), set(surface.facts())
    lost = {fact for fact in released - now if not is_relaxed(fact, now)}
    assert lost == set(), "programs written against a release depend on these"
    assert now - released == set(), UPDATE


def test_the_command_reference_is_current():
    assert surface.REFERENCE.read_text(encoding="utf-8") == surface.reference(), UPDATE


def test_help_lists_every_command_under_a_job():
    shown = CliRunner().invoke(surface.build_app(), ["--help"]).output
    names = [path.split()[1] for path, _ in surface.commands() if path.count(" ") == 1]
    assert sorted(re.findall(r"^  (\w+)  ", shown, re.M)) == sorted(names)
    assert "\nGuard calls:\n  policy " in shown


def run(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8", check=False)


def test_importing_the_registry_loads_nothing_heavy():
    loaded = run("import sys; from toolcrib import ToolRegistry; print(*sys.modules)").stdout.split()
    assert "toolcrib.api.registry" in loaded
    assert {name.partition(".")[0] for name in loaded} & set(HEAVY.split()) == set()


def test_a_client_does_not_load_the_engine():
    loaded = run("import sys; from toolcrib import connect; print(*sys.modules)").stdout.split()
    assert "toolcrib.client.backend" in loaded
    assert {"toolcrib.engine.runtime", "toolcrib.engine.flow", "toolcrib.approvals.service"}.isdisjoint(
        loaded
    )


def test_registering_a_function_loads_nothing_that_only_other_kinds_of_tool_need():
    program = (
        "import sys, toolcrib; toolcrib.ToolRegistry().register(lambda: 1, name='a'); print(*sys.modules)"
    )
    loaded = {name.removeprefix("toolcrib.tools.") for name in run(program).stdout.split()}
    assert "definitions.building" in loaded
    unneeded = {f"definitions.{name}" for name in ("binding", "foreign", "references", "wrappings")}
    assert loaded & {*unneeded, "arguments.near_json", "toolcrib.api.guarding"} == set()


@pytest.mark.parametrize(
    ("absent", "use", "extra"),
    [
        ("psycopg", "ToolRegistry('postgresql://127.0.0.1/shop')", "postgres"),
        ("limits", "ToolRegistry(redis='redis://127.0.0.1')", "redis"),
        ("anthropic", "Agent('anthropic:any', ToolRegistry()).run('Hello')", "anthropic"),
        ("httpx2", "connect('http://127.0.0.1')", "http"),
        ("fastapi", "from toolcrib.server import create_app", "server"),
        ("sqlglot", "from toolcrib import toolkits; toolkits.sql('shop.db')", "toolkits"),
    ],
)
def test_a_missing_extra_names_its_install_command(absent, use, extra):
    done = run(f"import sys; sys.modules[{absent!r}] = None\nfrom toolcrib import *\n{use}")
    assert f"pip install 'toolcrib[{extra}]'" in done.stderr.splitlines()[-1]


def test_a_new_store_is_what_the_migrations_make():
    assert surface.migrations.NEW_STORE.read_text(encoding="utf-8") == surface.new_store(), UPDATE
