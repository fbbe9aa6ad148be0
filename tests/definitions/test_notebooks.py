import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from toolcrib import DefinitionError

CELL = """
@registry.{decorator}
def greet({parameters}):
    return {value!r}
"""


@pytest.fixture
def run(registry, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    shell = InteractiveShell.instance(
        user_ns={"registry": registry}, config=Config(HistoryManager=Config(enabled=False))
    )

    def run(text):
        outcome = shell.run_cell(text)
        outcome.raise_error()
        return outcome.result

    yield run
    InteractiveShell.clear_instance()


@pytest.mark.parametrize("decorator", ["tool", "guarded"])
def test_running_a_cell_again_registers_the_changed_function(registry, run, decorator):
    run(CELL.format(decorator=decorator, parameters="", value="one"))
    tools = registry.tools()
    for parameters, value, version in [("", "二", "1"), ("name: str = ''", "three", "2"), ("", "four", "1")]:
        run(CELL.format(decorator=decorator, parameters=parameters, value=value))
        assert run("registry.execute('greet').value") == run("greet()") == value
        assert registry.get("greet").version == version
        if value == "二":
            assert tools.execute("greet", {}).value == value


def test_one_name_twice_in_a_cell_is_still_a_mistake(run):
    with pytest.raises(DefinitionError, match="already registered"):
        run(CELL.format(decorator="tool", parameters="", value=1) * 2)


def test_a_cell_does_not_replace_the_applications_own_tool(registry, run):
    registry.register(lambda: 0, name="greet")
    with pytest.raises(DefinitionError, match="already registered"):
        run(CELL.format(decorator="tool", parameters="", value=1))


def test_a_sync_call_to_an_async_tool_works_under_the_notebooks_loop(run):
    run("@registry.tool\nasync def later():\n    return 1")
    assert run("(await registry.aexecute('later')).value + registry.execute('later').value") == 2
