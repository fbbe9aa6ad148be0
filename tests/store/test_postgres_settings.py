"""The store depends on no setting of its connection, and leaves none behind."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.services import PgBouncer
from toolcrib import Policy, Principal, Quota, StoreError, ToolRegistry, toolkits

MEI = Principal("mei", ["approver"])
SETTINGS = "SELECT array_agg(name || setting ORDER BY name) FROM pg_settings WHERE name <> 'application_name'"


def sql(url, statement):
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def configure(url, setting):
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting}")


def pay(url, times=1):
    """The statuses of approved calls under a quota of five, in a log that verifies."""
    with ToolRegistry(url, policy=Policy(quotas=[Quota(tool="pay", at_most=5)])) as registry:
        registry.register(lambda order: None, name="pay", risk="high")

        def approved(order):
            if (asked := registry.execute("pay", {"order": order})).status != "pending":
                return asked.status
            registry.approvals.approve(asked.id, by=MEI)
            return registry.resume(asked.id).status

        with ThreadPoolExecutor(4) as pool:
            statuses = sorted(pool.map(approved, range(times)))
        assert registry.audit.verify() == []
        return statuses


@pytest.fixture
def pooled(postgres):
    bouncer = PgBouncer(postgres)
    yield bouncer.url
    bouncer.stop()


@pytest.mark.parametrize(
    "setting",
    ["extra_float_digits = 0", "default_transaction_isolation = serializable", "client_encoding = 'LATIN1'"],
)
def test_approved_calls_run_whatever_the_database_is_set_to(postgres_url, setting):
    configure(postgres_url, setting)
    assert pay(postgres_url, 6) == ["ok"] * 5 + ["rate_limited"]


@pytest.mark.parametrize(("given", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_waits_for_the_disk(postgres_url, given, used):
    ToolRegistry(postgres_url).close()
    configure(postgres_url, f"synchronous_commit = {given}")
    sql(
        postgres_url,
        """CREATE TABLE seen (setting text);
        CREATE RULE note AS ON INSERT TO toolcrib_tickets
            DO ALSO INSERT INTO public.seen VALUES (current_setting('synchronous_commit'))""",
    )
    pay(postgres_url)
    assert sql(postgres_url, "SELECT * FROM seen") == [(used,)]


def test_another_search_path_does_not_start_an_empty_store(postgres_url):
    pay(postgres_url, 5)
    sql(postgres_url, "CREATE SCHEMA AUTHORIZATION CURRENT_USER")
    assert pay(postgres_url) == ["rate_limited"]
    sql(postgres_url, 'CREATE SCHEMA "Second"')
    configure(postgres_url, 'search_path = "Second"')
    with pytest.raises(StoreError, match="in the schema public"):
        pay(postgres_url)
    assert pay(f"{postgres_url}?options=-csearch_path%3D%22Second%22") == ["ok"]


def test_behind_pgbouncer_no_setting_reaches_the_application(pooled):
    before = sql(pooled, SETTINGS)
    assert pay(pooled, 6) == ["ok"] * 5 + ["rate_limited"]
    assert [sql(pooled, SETTINGS) for _ in range(4)] == [before] * 4


def test_behind_pgbouncer_no_setting_of_the_application_reaches_the_store(pooled):
    sql(pooled, "CREATE TABLE orders AS SELECT 0.1::float8 + 0.2 AS total")
    with ToolRegistry(pooled) as registry:
        registry.register(lambda: None, name="pay", risk="high")
        registry.register_all(toolkits.sql(pooled))
        for _ in range(4):
            sql(pooled, "SET search_path = nowhere; SET extra_float_digits = -3")
        asked = registry.execute("pay")
        registry.approvals.approve(asked.id, by=MEI)
        assert (registry.resume(asked.id).status, registry.audit.verify()) == ("ok", [])
        found = registry.execute("query_data", {"sql": "SELECT * FROM public.orders"})
        assert found.value["rows"] == [[0.1 + 0.2]]
