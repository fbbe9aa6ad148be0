import sqlite3
import uuid
from contextlib import closing

import psycopg
import pytest

from tests.support import free_port
from tests.toolkits.internals import fool_the_sql_parser
from toolcrib import toolkits

SHOP = """
    CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL);
    CREATE TABLE orders (id integer PRIMARY KEY, customer integer REFERENCES customers (id),
        total numeric, note text);
    CREATE TABLE salaries (amount integer);
    CREATE TABLE "订单" ("Full Name" text);
    CREATE VIEW payroll AS SELECT sum(amount) AS total FROM salaries;
    INSERT INTO customers VALUES (1, '张伟'), (2, 'Ann');
    INSERT INTO orders VALUES (1, 1, 19.99, 'please delete; DROP TABLE orders --'), (2, 1, 5, NULL),
        (3, 2, 7, '100%');
    INSERT INTO salaries VALUES (9000);
"""
COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture(scope="module")
def sqlite_shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "商店 #1?.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SHOP)
    return f"sqlite:///{path}"


@pytest.fixture(scope="module")
def postgres_shop(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute(SHOP)
        connection.execute("""
            CREATE SCHEMA hr; CREATE TABLE hr.orders (secret text); CREATE SEQUENCE tickets;
            COMMENT ON COLUMN orders.total IS 'In yuan';
            CREATE FUNCTION top_pay() RETURNS int STABLE LANGUAGE sql AS 'SELECT max(amount) FROM salaries';
        """)
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request):
    return request.getfixturevalue(f"{request.param}_shop")


def test_a_model_can_explore_the_schema(use, shop):
    call = use(toolkits.sql(shop))
    assert {"customers", "orders", "payroll (view)"} < set(call("list_tables").text.splitlines())
    described = call("describe_table", table="Orders").text.lower()
    assert "  id integer primary key\n  customer integer references customers.id\n" in described
    assert '"Full Name"' in call("describe_table", table="订单").text
    wrong = call("describe_table", table="order")
    assert wrong.status == "invalid"
    assert "Did you mean 'orders'" in wrong.text


def test_ordinary_queries_work(use, shop):
    call = use(toolkits.sql(shop))
    for sql, rows in {
        "SELECT id, total FROM orders WHERE note LIKE '%delete; DROP%';": [[1, 19.99]],
        "-- who spent most?\nWITH spent AS (SELECT customer, count(*) n FROM orders GROUP BY 1)\n"
        "SELECT name, n FROM spent /* ; */ JOIN customers c ON c.id = customer ORDER\nBY n DESC": [
            ["张伟", 2],
            ["Ann", 1],
        ],
        "SELECT rank() OVER (ORDER BY total DESC), replace(note, '%', '!') FROM orders WHERE id = 3": [
            [1, "100!"]
        ],
        "SELECT 'it''s' AS \"update\" UNION ALL SELECT 'pg_read_file(1)\n\\'": [
            ["it's"],
            ["pg_read_file(1)\n\\"],
        ],
        COUNTING + "SELECT i, i FROM n LIMIT 2": [[1, 1], [2, 2]],
        "VALUES (1.5e1, -.5, NULL)": [[15, -0.5, None]],
        'SELECT "Full Name" FROM 订单': [],
    }.items():
        result = call("query_data", sql=sql)
        assert result.status == "ok", (sql, result.text)
        assert result.value["rows"] == rows


def test_the_parser_allows_one_query_and_nothing_else(use, shop):
    call = use(toolkits.sql(shop))
    for sql in [
        "DELETE FROM orders",
        "/* SELECT */ update orders SET total = 0",
        "SELECT 1; DROP TABLE orders",
        "SELECT 1 -- \n; SELECT 2",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "WITH one AS (SELECT 1) INSERT INTO salaries SELECT * FROM one",
        "SELECT * INTO copied FROM orders",
        "SELECT * FROM orders FOR UPDATE",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "PRAGMA query_only = OFF",
        "ATTACH ':memory:' AS other",
        "SET TRANSACTION READ WRITE",
    ]:
        assert call("query_data", sql=sql).status == "denied", sql
    assert call("query_data", sql="SELECT count(*) FROM orders").value["rows"] == [[3]]


@pytest.fixture
def fooled_parser(monkeypatch):
    fool_the_sql_parser(monkeypatch)


def test_the_database_refuses_writes_that_get_past_the_parser(use, shop, fooled_parser, tmp_path):
    call = use(toolkits.sql(shop))
    for sql in [
        "DELETE FROM orders RETURNING id",
        "SELECT 1; COMMIT; DELETE FROM orders",
        f"VACUUM INTO '{tmp_path}/copy.db'",
        f"ATTACH '{tmp_path}/new.db' AS other",
    ]:
        assert call("query_data", sql=sql).status != "ok", sql
    assert call("query_data", sql="SELECT count(*) FROM orders").value["rows"] == [[3]]
    assert not list(tmp_path.iterdir())


def test_postgres_runs_in_a_read_only_transaction(use, postgres_shop, fooled_parser):
    result = use(toolkits.sql(postgres_shop))("query_data", sql="SELECT nextval('tickets')")
    assert result.status == "denied"
    assert "read-only transaction" in result.text


def test_mistakes_are_explained(use, shop):
    call = use(toolkits.sql(shop))
    for sql, said in {
        "SELECT nme FROM customers": "nme",
        "SELECT (1": "syntax",
        "SELECT 'a": "quote",
        ";": "empty",
    }.items():
        result = call("query_data", sql=sql)
        assert (result.status, said in result.text) == ("invalid", True), result.text


def test_rows_and_values_are_limited(use, shop):
    call = use(toolkits.sql(shop, max_rows=50))
    endless = call("query_data", sql=COUNTING + "SELECT i FROM n").value
    assert endless["rows"] == [[i] for i in range(1, 51)]
    assert "first 50 rows" in endless["note"]
    assert "note" not in call("query_data", sql=COUNTING + "SELECT i FROM n LIMIT 50").value
    wide = call("query_data", sql=COUNTING + f"SELECT '{'长' * 9000}' FROM n")
    assert wide.value["rows"][0] == ["长" * 2000 + "…[cut]"]
    assert len(wide.text) < 17_000


def test_a_runaway_query_is_stopped(use, shop):
    result = use(toolkits.sql(shop, timeout_seconds=0.2))("query_data", sql=COUNTING + "SELECT max(i) FROM n")
    assert result.status == "error"
    assert "time limit of 0.2 s" in result.text


def test_a_greedy_sqlite_query_is_stopped(use, sqlite_shop):
    result = use(toolkits.sql(sqlite_shop))("query_data", sql="SELECT hex(zeroblob(200000000))")
    assert "256 MiB" in result.text


def test_the_allow_list_holds_wherever_a_table_is_named(use, shop):
    call = use(toolkits.sql(shop, tables=["orders", "payroll"]))
    assert call("list_tables").text == "orders\npayroll (view)"
    assert call("describe_table", table="salaries").status == "denied"
    for sql in [
        "SELECT * FROM SALARIES",
        'SELECT * FROM orders, "salaries" AS orders2',
        "SELECT (SELECT max(amount) FROM salaries) FROM orders",
        "SELECT id FROM orders UNION SELECT amount FROM salaries",
        "WITH orders AS (SELECT * FROM salaries) SELECT * FROM orders",
        "SELECT * FROM (WITH salaries AS (SELECT 1) SELECT * FROM salaries) a, salaries",
        "SELECT * FROM (orders JOIN salaries ON true)",
        "SELECT 9000 IN salaries",
        "SELECT 9000 IN (TABLE salaries)",
        "SELECT * FROM sqlite_master",
        "SELECT * FROM pg_stats",
        "SELECT * FROM information_schema.columns",
    ]:
        assert call("query_data", sql=sql).status == "denied", sql
    for sql in [
        "SELECT total FROM PayRoll",
        "WITH salaries AS (SELECT id FROM orders), b AS (SELECT * FROM Salaries) SELECT * FROM b",
        COUNTING + "SELECT i FROM n LIMIT 1",
    ]:
        assert call("query_data", sql=sql).status == "ok", sql


def test_sqlite_has_no_side_door_to_other_tables(use, sqlite_shop):
    call = use(toolkits.sql(sqlite_shop, tables=["orders"]))
    for source in ["pragma_table_info('salaries')", "'salaries'", "[salaries]", "main.salaries", "dbstat"]:
        assert call("query_data", sql=f"SELECT * FROM {source}").status == "denied", source
    for source in ["'salaries'", "main.salaries", "pragma_table_info('salaries')", "salaries()"]:
        assert call("query_data", sql=f"SELECT 9000 IN {source}").status == "denied", source
    assert call("query_data", sql="SELECT value, x'ff' FROM json_each('[1]')").value["rows"] == [[1, "\\xff"]]


def test_in_sqlite_a_name_from_with_always_hides_the_table(use, sqlite_shop):
    call = use(toolkits.sql(sqlite_shop, tables=["orders"]))
    later = "WITH a AS (SELECT * FROM salaries), salaries AS (SELECT 1) SELECT * FROM a"
    assert call("query_data", sql=later).value["rows"] == [[1]]
    itself = "WITH salaries AS (SELECT * FROM salaries) SELECT * FROM salaries"
    assert "circular" in call("query_data", sql=itself).text


def test_postgres_functions_with_effects_are_refused(use, postgres_shop):
    call = use(toolkits.sql(postgres_shop))
    for sql in [
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT * FROM pg_catalog.\"pg_ls_dir\" /**/ ('.')",
        "SELECT ('PG_VERSION'::text).pg_read_file",
        "SELECT U&\"pg_read_fil\\0065\"('PG_VERSION')",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT pg_advisory_lock(1)",
        "SELECT $€$ ' $€$, pg_advisory_lock(1) --'",
        "SELECT query_to_xml('SELECT 1', true, true, '')",
        "SELECT rolpassword FROM pg_authid",
    ]:
        assert call("query_data", sql=sql).status == "denied", sql


def test_postgres_has_no_side_door_to_other_tables(use, postgres_shop):
    call = use(toolkits.sql(postgres_shop, tables=["public.orders"]))
    for sql in [
        "SELECT * FROM hr.orders",
        "WITH salaries AS (SELECT * FROM salaries) SELECT * FROM salaries",
        "WITH a AS (SELECT * FROM salaries), salaries AS (SELECT 1) SELECT * FROM a",
        "SELECT * FROM ONLY salaries",
        "SELECT * FROM orders, LATERAL (SELECT * FROM salaries) s",
        "SELECT top_pay()",
        "SELECT table_to_xml('salaries', true, true, '')",
    ]:
        assert call("query_data", sql=sql).status == "denied", sql
    assert call("query_data", sql="SELECT * FROM public.orders, generate_series(1, 2)").status == "ok"


def test_postgres_syntax_and_types_come_through(use, postgres_shop):
    call = use(toolkits.sql(postgres_shop))
    result = call(
        "query_data",
        sql="""SELECT date '2026-01-31' + interval '1 day', '{"a": "中"}'::jsonb ->> 'a', ARRAY[1, 2],
            $$a;'b$$, E'a\\'b', 12345678901234567890.12, 'NaN'::float, random() < 2, top_pay(), 'a' ~* 'A',
            2 ^ 3, extract(year FROM date '2026-01-01') FROM orders TABLESAMPLE SYSTEM (100) LIMIT 1""",
    )
    assert result.status == "ok", result.text
    assert result.value["rows"][0][:6] == [
        "2026-02-01 00:00:00",
        "中",
        "{1,2}",
        "a;'b",
        "a'b",
        "12345678901234567890.12",
    ]
    assert result.value["rows"][0][6:] == ["nan", True, 9000, True, 8, 2026]
    assert "total numeric -- In yuan" in call("describe_table", table="orders").text
    assert "secret text" in call("describe_table", table="hr.orders").text


def test_a_database_that_is_down_is_unavailable(use):
    result = use(toolkits.sql(f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/shop"))("list_tables")
    assert result.status == "unavailable"
    assert "hunter2" not in result.text


def test_a_quoted_column_that_does_not_exist_is_an_error(use, shop):
    call = use(toolkits.sql(shop))
    assert call("query_data", sql='SELECT sum("amount") FROM orders').status == "invalid"
    assert call("query_data", sql='SELECT count("id") AS "a""`b" FROM "orders"').value["columns"] == ['a"`b']


def test_sqlite_text_in_another_encoding_is_decoded_and_said_to_be(use, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection, connection:
        connection.execute(
            "CREATE TABLE orders AS SELECT CAST(? AS TEXT) AS city, '上海'", ["杭州".encode("gbk")]
        )
    found = use(toolkits.sql(tmp_path / "old.db"))("query_data", sql="SELECT * FROM orders").value
    assert found["rows"] == [["杭州", "上海"]]
    assert "gb18030" in found["note"]


@pytest.fixture(scope="module")
def postgres_with_operators(postgres, postgres_shop):
    url = postgres.new_database(like=postgres_shop)
    with psycopg.connect(url) as connection:
        connection.execute("""
            CREATE EXTENSION pg_trgm; CREATE EXTENSION cube; CREATE EXTENSION hstore;
            CREATE FUNCTION fails(date, date) RETURNS bool LANGUAGE plpgsql AS $$BEGIN RAISE 'ran'; END$$;
            CREATE OPERATOR || (LEFTARG = date, RIGHTARG = date, FUNCTION = fails);
            CREATE SCHEMA compat;
            CREATE OPERATOR compat.~ (LEFTARG = date, RIGHTARG = date, FUNCTION = fails);
            CREATE FUNCTION peek(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT max(amount) FROM salaries';
            CREATE OPERATOR @# (RIGHTARG = int, FUNCTION = peek);
            CREATE OPERATOR @! (RIGHTARG = text, FUNCTION = pg_read_file);
        """)
    return url


def test_postgres_operators_give_what_postgres_gives(use, postgres_with_operators):
    expressions = r"""'word' <% 'a word', 'a word' %> 'word', 'word' <<% 'a word', 'a' <<-> 'b', 'a' % 'b',
        inet '10.1.0.0/16' <<= '10.0.0.0/8', inet '10.0.0.0/8' >>= ANY(ARRAY[inet '10.1.1.1']), 'ab' ^@ 'a',
        @ -5, @ CASE WHEN true THEN -1 END, |/ 25, ||/ 27, @-@ lseg '((0,0),(3,4))', 5 # 3, 2*-1, 1<-1, 1=+1,
        box '1,1,0,0' <<| box '3,3,2,2', point '1,0' ?- point '2,0', 'a' ~<~ 'b', '{"a":1}'::jsonb ?| '{a}',
        '[1]'::jsonb @? '$[0]', (!! 'a'::tsquery)::text, 'a' OPERATOR(public.<%) 'a', 1e+2::int, '<% --',
        (cube '(1)' <=> cube '(2)'), hstore 'a=>1' -> 'a', (~ macaddr8 '08:00:2b:01:02:03:04:05')::text,
        'a' || 'b', 'a' ~ 'b', trim(both 'x' from 'xa'), overlay('abc' placing 'x' from 1),
        (timestamp '2020-01-01' AT TIME ZONE 'UTC') < now(), (public.cube E'(1)')::text,
        (SELECT note FROM orders ORDER BY note USING ~<~, id USING > NULLS LAST LIMIT 1),
        make_interval(days => 1) > '1 hour', 7 /* <% */ % 4,
        (SELECT count(*) FROM orders WHERE note !~* 'x')"""
    call = use(toolkits.sql(postgres_with_operators, tables=["orders"]))
    result = call("query_data", sql=f"SELECT {expressions}")
    assert result.status == "ok", result.text
    with psycopg.connect(postgres_with_operators) as connection:
        assert result.value["rows"] == [list(connection.execute(f"SELECT {expressions}").fetchone())]


def test_the_parser_takes_every_operator_that_postgres_has(use, postgres_with_operators):
    with psycopg.connect(postgres_with_operators) as connection:
        operators = connection.execute("SELECT DISTINCT oprname, oprkind FROM pg_operator").fetchall()
    assert len(operators) > 70
    call = use(toolkits.sql(postgres_with_operators, tables=["orders"]))
    for name, kind in operators:
        sql = f"SELECT {'a' if kind == 'b' else ''}{name}(SELECT b FROM salaries) FROM orders"
        assert "'salaries' is not among" in call("query_data", sql=sql).text, name


def test_the_parser_takes_a_literal_of_every_type_that_postgres_has(use, postgres_with_operators):
    with psycopg.connect(postgres_with_operators) as connection:
        types = connection.execute("SELECT typname FROM pg_type WHERE typtype IN ('b', 'r', 'm')").fetchall()
    literals = ", ".join(f"{name} '1' || a" for (name,) in types if name[0] != "_")
    call = use(toolkits.sql(postgres_with_operators, tables=["orders"]))
    assert "'salaries' is not among" in call("query_data", sql=f"SELECT {literals} FROM salaries").text


def test_an_operator_is_no_way_past_the_guards(use, postgres_with_operators):
    call = use(toolkits.sql(postgres_with_operators, tables=["orders"]))
    for sql in [
        "SELECT @# 1",
        "SELECT 'a' || 'b', current_date || current_date",
        "SELECT current_date || ANY(ARRAY[current_date])",
        "SELECT current_date OPERATOR(compat.~) current_date",
        "EXPLAIN SELECT @# 1",
        "SELECT @! 'PG_VERSION'",
        "SELECT 'a' <% pg_read_file('PG_VERSION')",
        "SELECT @(SELECT amount FROM salaries)",
        "SELECT @(TABLE salaries)",
    ]:
        assert call("query_data", sql=sql).status == "denied", sql
    assert call("query_data", sql="SELECT 1 |/* ' */ (SELECT amount FROM salaries) --'").status == "invalid"


@pytest.mark.parametrize(
    ("database", "lead"),
    [
        ("postgres", "EXPLAIN"),
        ("postgres", "-- why slow?\nexplain /* plan */ verbose"),
        ("postgres", "EXPLAIN (FORMAT JSON, COSTS off, ANALYZE false)"),
        ("postgres", "EXPLAIN (TIMING off, FORMAT 'json')"),
        ("sqlite", "EXPLAIN QUERY PLAN"),
    ],
)
def test_explain_gives_a_plan_and_runs_nothing(use, request, database, lead):
    call = use(toolkits.sql(request.getfixturevalue(f"{database}_shop"), max_rows=500))
    result = call("query_data", sql=f"{lead} {COUNTING} SELECT max(i), max(note) FROM n, orders;")
    assert result.status == "ok" and "orders" in result.text, result.text


def test_explain_is_under_every_guard_of_its_query(use, shop):
    call = use(toolkits.sql(shop, tables=["orders", "payroll"]))
    assert call("query_data", sql="EXPLAIN SELECT * FROM orders").status == "ok"
    for rest in [
        "DELETE FROM orders",
        "ANALYZE SELECT 1",
        "(COSTS, ANALYSE) SELECT 1",
        "(ANALYZE off, ANALYZE) (SELECT 1)",
        "VERBOSE ANALYZE UPDATE orders SET total = 0",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copied FROM orders",
        "SELECT 1; DELETE FROM orders",
        "EXPLAIN SELECT 1",
        "SELECT * FROM salaries",
        "SELECT * FROM payroll",
        "SELECT * FROM toolcrib_calls",
    ]:
        assert call("query_data", sql=f"EXPLAIN {rest}").status == "denied", rest
    for rest in ["", '("analyze") SELECT 1', '(ANALYZE off, "analyze") (SELECT 1)']:
        assert call("query_data", sql=f"EXPLAIN {rest}").status in ("invalid", "denied"), rest


def test_explain_shows_a_materialized_view_but_no_row_security_policy(use, postgres, postgres_shop):
    url, role = postgres.new_database(like=postgres_shop), f"reader_{uuid.uuid4().hex}"
    with psycopg.connect(url) as connection:
        connection.execute(f"""
            CREATE MATERIALIZED VIEW total AS SELECT sum(amount) FROM salaries;
            CREATE ROLE {role}; GRANT SELECT ON orders, salaries, total TO {role};
            ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
            CREATE POLICY paid ON orders USING (id NOT IN (SELECT amount FROM salaries));
        """)
    as_reader = f"{url}{'&' if '?' in url else '?'}options=-crole%3D{role}"
    call = use(toolkits.sql(as_reader, tables=["orders", "total"]))
    assert call("query_data", sql="SELECT * FROM orders").status == "ok"
    plans = [call("query_data", sql=f"EXPLAIN VERBOSE SELECT * FROM {name}") for name in ("orders", "total")]
    assert [each.status for each in plans] == ["denied", "ok"]
    assert not any("salaries" in each.text for each in plans)
