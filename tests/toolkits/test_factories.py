import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.in_process import json_from
from tests.sources.upstreams import read_only_tools
from toolcrib import ToolcribError, ToolRegistry, toolkits


@pytest.fixture
def everything(registry, tmp_path):
    sqlite3.connect(tmp_path / "shop.db").close()
    given = {"files": [tmp_path], "search": [tmp_path], "sql": [tmp_path / "shop.db"], "http": ["localhost"]}
    for name in toolkits.__all__:
        registry.register_all(getattr(toolkits, name)(*given.get(name, [])), group=name)
    return list(registry.tools())


def test_exactly_the_tools_with_effects_need_approval(everything):
    assert len(everything) == 20
    assert {tool.name: tool.risk for tool in everything if tool.risk != "low"} == {
        "api_call": "medium",
        "edit_file": "medium",
        "run_bash": "high",
        "run_python": "medium",
        "send_email": "medium",
        "write_file": "medium",
    }


def test_exactly_the_low_risk_tools_are_read_only(registry, everything):
    assert read_only_tools(registry) == [tool.name for tool in everything if tool.risk == "low"]


def test_the_linter_is_quiet_on_the_definitions(registry, everything, tmp_path, monkeypatch):
    for name in toolkits.__all__:
        registry.add_scene(f"only_{name}", [name])
    monkeypatch.setitem(sys.modules, "every_toolkit", SimpleNamespace(registry=registry))
    assert json_from(tmp_path, "lint", "--app", "every_toolkit:registry") == []


@pytest.mark.parametrize("url", ["shop.db", "sqlite:///shop.db", "sqlite:///{folder}/shop.db"])
def test_paths_in_a_config_count_from_its_folder(tmp_path, url):
    (tmp_path / "wheels").mkdir()
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    (tmp_path / "toolcrib.toml").write_text(f"""
        sources.data = {{ builtin = "sql", url = '{url.format(folder=tmp_path)}' }}
        sources.code = {{ builtin = "code", packages = "wheels" }}
    """)
    with ToolRegistry.from_config(tmp_path / "toolcrib.toml") as registry:
        assert registry.execute("data__list_tables", {}).text == "orders"


def test_two_of_one_toolkit_stay_apart(registry, tmp_path):
    for name in ("docs", "notes"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(name)
        registry.register_all(toolkits.files(tmp_path / name), prefix=name)
    assert registry.execute("docs__read_file", {"path": "a.txt"}).text == "docs"
    assert registry.execute("notes__read_file", {"path": "a.txt"}).text == "notes"


@pytest.mark.parametrize(
    ("toolkit", "options", "said"),
    [
        ("files", {}, "root"),
        ("files", {"root": "no/such/folder"}, "none at 'no/such/folder'"),
        ("files", {"root": ""}, "must be a folder"),
        ("files", {"root": ".", "readonly": True}, "Did you mean 'read_only'"),
        ("files", {"root": ".", "exclude": ["keys/*"]}, "single names"),
        ("search", {"root": ".", "suffixes": ".md"}, "suffixes"),
        ("sql", {"url": "absent.db"}, "no SQLite file"),
        ("sql", {"url": "mysql://ann:hunter2@localhost/shop"}, "cannot read mysql://"),
        ("sql", {"url": "postgresql://ann:hunter2%zz@localhost/shop"}, "url is not like"),
        ("sql", {"url": "a.db", "max_rows": 0}, "max_rows"),
        ("http", {"allow": []}, "allow"),
        ("http", {"allow": ["https://example.com/a"]}, "no scheme or path"),
        ("http", {"allow": "localhost", "headers": {"localhost": {"Key": "hunter2\r\nX: y"}}}, "headers"),
        ("code", {"sandbox": "none"}, "'monty' or 'bubblewrap'"),
        ("code", {"timeout_seconds": -1}, "timeout_seconds"),
        ("calculator", {"digits": 3}, "no option 'digits'"),
        ("email", {"smtp": "smtp://localhost"}, "needs address"),
        ("email", {"address": "me@a.test", "smtp": "smtp://me:hunter2@localhost"}, "username and password"),
        ("email", {"address": "me@a.test", "imap": "imap://localhost"}, "needs password"),
        ("email", {"contacts": "absent.vcf"}, "absent.vcf"),
    ],
)
def test_bad_options_are_refused_at_once_and_show_no_password(toolkit, options, said):
    with pytest.raises(ToolcribError, match=said) as caught:
        getattr(toolkits, toolkit)(**options)
    assert "hunter2" not in str(caught.value)


def test_importing_the_toolkits_loads_no_extra():
    heavy = {"bs4", "httpx2", "imapclient", "numpy", "psycopg", "pydantic_monty", "sqlglot", "vobject"}
    program = f"import sys, toolcrib.toolkits; print(sorted(sys.modules.keys() & {heavy}))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
