"""No toolkit reaches the registry's own tables and files, or by default the usual credential files."""

import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.support import missing
from toolcrib import ToolRegistry, toolkits

CREDENTIALS = [".env", "prod.env", ".envrc", ".netrc", ".npmrc", "id_rsa", "key.pem", ".aws/credentials"]
CREDENTIALS += [".env~", "key.pem.bak", ".toolcrib.keys.swp"]
JOINED = "(SELECT tool FROM (SELECT '' AS tool) AS a LEFT JOIN toolcrib_calls USING (tool)) AS b"
CONFIG = """
store = "state.db"
[policy]
threshold = "never"
[sources.own]
module = "reach_tools"
[sources.fs]
builtin = "files"
root = "."
exclude = ["!*"]
[sources.code]
builtin = "code"
root = "."
exclude = ["!*"]
sandbox = "%s"
"""


@pytest.fixture(params=["monty", "bubblewrap"])
def sandbox(request):
    if request.param == "bubblewrap" and not shutil.which("bwrap"):
        missing("bubblewrap")
    return request.param


def test_no_toolkit_reads_a_credential_file(use, tmp_path, sandbox):
    (tmp_path / ".aws").mkdir()
    for name in [*CREDENTIALS, "notes.txt"]:
        (tmp_path / name).write_text(f"hunter2 in {name}")
    (tmp_path / "soft").symlink_to(".env")
    (tmp_path / "hard").hardlink_to(tmp_path / ".netrc")
    kits = toolkits.files(tmp_path), toolkits.code(root=tmp_path, sandbox=sandbox)
    call = use([*kits[0], *kits[1], *toolkits.search(tmp_path, suffixes=[".env", ".pem", ".txt"])])
    for name in [*CREDENTIALS, "soft", "hard", "notes.txt"]:
        read = call("read_file", path=name), call("run_python", code=f"open('/workspace/{name}').read()")
        assert ["hunter2" in each.text for each in read] == [name == "notes.txt"] * 2, name
    assert [each["source"] for each in call("search", query="hunter2").value["passages"]] == ["notes.txt"]


def test_code_lists_and_reads_the_files_that_are_not_excluded(use, tmp_path, sandbox):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/订单.csv").write_text("1,2")
    code = """
from pathlib import Path
try:
    open("missing.txt")
except FileNotFoundError:
    print([(str(p), p.stat().st_size, p.read_bytes()) for p in Path().glob("**/*.csv")])
Path("data").resolve().name
"""
    result = use(toolkits.code(root=tmp_path, sandbox=sandbox))("run_python", code=code)
    assert result.text == "[('data/订单.csv', 3, b'1,2')]\n'data'"


def test_no_toolkit_reaches_the_config_the_store_or_the_tools_module(tmp_path, sandbox):
    (tmp_path / "reach_tools.py").write_text("from toolcrib import tool\n@tool\ndef ping(): ...")
    (tmp_path / "gateway.toml").write_text(CONFIG % sandbox)
    with ToolRegistry.from_config(tmp_path / "gateway.toml") as registry:
        for name in ("gateway.toml", "state.db", "state.db-wal", "reach_tools.py"):
            assert name not in registry.execute("fs__list_files").text
            assert registry.execute("fs__write_file", {"path": name, "content": ""}).status == "denied"
            read = registry.execute("code__run_python", {"code": f"open('{name}', 'rb').read()"})
            assert "PermissionError" in read.text
        shadow = {"path": "reach_tools/__init__.py", "content": ""}
        assert registry.execute("fs__write_file", shadow).status == "denied"


@pytest.mark.parametrize("tables", [None, ["orders", "history", "toolcrib_calls", "pg_stats"]])
def test_sql_cannot_read_the_stores_tables(store, tables):
    is_postgres = "://" in store
    with ToolRegistry(store) as registry:
        with closing(psycopg.connect(store) if is_postgres else sqlite3.connect(store)) as connection:
            connection.execute("CREATE TABLE orders AS SELECT 7 AS id")
            connection.execute("CREATE VIEW history AS SELECT * FROM toolcrib_calls")
            if is_postgres:
                body = "BEGIN RETURN (SELECT max(arguments) FROM toolcrib_calls); END"
                connection.execute(f"CREATE FUNCTION peek() RETURNS text STABLE LANGUAGE plpgsql AS '{body}'")
                connection.execute("CREATE VIEW peeked AS SELECT peek()")
                connection.execute("CREATE MATERIALIZED VIEW copied AS SELECT * FROM toolcrib_calls")
            connection.execute(f"CREATE VIEW joined AS SELECT * FROM {JOINED}")
            connection.commit()
        registry.register_all(toolkits.sql(store, tables=tables))
        assert "toolcrib" not in registry.execute("list_tables").text
        assert registry.execute("describe_table", {"table": "toolcrib_calls"}).status != "ok"
        barred = ["toolcrib_calls", '"toolcrib_tickets"', "TOOLCRIB_FACTORS", "history", "joined", JOINED]
        for table in barred + ["pg_stats", "peek()", "peeked", "copied"] * is_postgres:
            for columns in ("*", "count(*)"):
                result = registry.execute("query_data", {"sql": f"SELECT {columns} FROM {table}"})
                assert result.status == "denied", table
        assert registry.execute("query_data", {"sql": "SELECT * FROM orders"}).value["rows"] == [[7]]
