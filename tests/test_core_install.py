"""What a user meets who has installed no extra."""

import subprocess
import sys

import pytest

from tests.support import run_command

EXTRAS = "aiohttp anyio bs4 fastapi httpx2 markdownify mcp openai pydantic_monty sqlglot starlette"
ADVICE = "pip install 'toolcrib[toolkits]'"


@pytest.fixture
def bare(tmp_path):
    def run(program):
        hidden = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS.split()}))\n"
        command = [sys.executable, "-c", hidden + program]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)

    return run


def test_every_public_name_can_be_imported(bare):
    assert bare("from toolcrib import *").stderr == ""


def test_a_call_imports_no_providers_format(bare):
    program = "import toolcrib; r = toolcrib.ToolRegistry(); r.register(lambda: 1, name='a'); r.execute('a')"
    assert bare(f"{program}; print('toolcrib.tools.providers' in sys.modules)").stdout == "False\n"


def test_the_sources_command_works(bare, tmp_path):
    run_command(tmp_path, "init")
    done = bare("from toolcrib.cli import main; sys.argv[1:] = ['sources']; main()")
    assert done.returncode == 0, done.stderr
    assert "no MCP or OpenAPI sources" in done.stdout + done.stderr


def test_the_code_toolkit_names_its_extra_before_any_call(bare):
    assert ADVICE in bare("from toolcrib import toolkits; toolkits.code()").stderr.splitlines()[-1]


def test_a_tool_that_meets_html_names_its_extra(bare, tmp_path):
    (tmp_path / "refunds.html").write_text("<p>Refunds take a week.</p>")
    done = bare(
        "from toolcrib import ToolRegistry, toolkits\n"
        "registry = ToolRegistry()\n"
        "registry.register_all(toolkits.search('.'))\n"
        "print(registry.execute('search', {'query': 'refunds'}).text)"
    )
    assert ADVICE in done.stdout
