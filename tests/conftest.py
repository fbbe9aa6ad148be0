import asyncio
import gc
import os
import ssl
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings

import toolcrib
from tests.openid_provider import OpenIDProvider
from tests.services import Postgres, Redis
from tests.support import ROOT
from toolcrib.base import clock as package_clock

MAKE_THEIR_OWN_STORES = [ROOT / "tests" / name for name in ("operating", "release", "store")]
"""Their tests are about how a store begins: with an audit key, under an earlier release, or in a race."""

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Through the environment, so that the processes that tests start save the same."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads spin.
    # Each new HTTP client parses a whole bundle of certificates, but reads their folder only at need.
    bundle, folder, *_ = ssl.get_default_verify_paths()
    if bundle and folder and Path(bundle).resolve().parent == Path(folder).resolve():
        os.environ.pop("SSL_CERT_FILE", None)
        os.environ["SSL_CERT_DIR"] = folder


def pytest_collection_finish():
    """Every framework has been imported by now, and each full collection would walk through them all."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)  # Collecting less often saves a tenth of the run.


@pytest.fixture
def registry():
    with toolcrib.ToolRegistry() as registry:
        yield registry


class Clock:
    def move(self, seconds):
        """Forwards or backwards, for every registry in this process."""
        package_clock.offset += seconds


@pytest.fixture
def clock():
    yield Clock()
    package_clock.offset = 0.0


@pytest.fixture(params=["sync", "async"])
def execute(request):
    """`execute(registry, name, arguments, ...)`, through each of the two drivers."""
    if request.param == "sync":
        return lambda registry, *args, **kwargs: registry.execute(*args, **kwargs)
    return lambda registry, *args, **kwargs: asyncio.run(registry.aexecute(*args, **kwargs))


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def migrated_database(postgres):
    """An empty store with no audit key. Copying it costs a third of what the migrations do."""
    toolcrib.ToolRegistry(url := postgres.new_database()).close()
    with psycopg.connect(url) as connection:
        connection.execute("DELETE FROM toolcrib_policies")
    return url


@pytest.fixture
def postgres_url(request, postgres):
    if any(map(request.path.is_relative_to, MAKE_THEIR_OWN_STORES)):
        return postgres.new_database()
    return postgres.new_database(like=request.getfixturevalue("migrated_database"))


@pytest.fixture
def redis_server():
    server = Redis()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def openid_provider():
    provider = OpenIDProvider()
    yield provider
    provider.stop()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """An empty store on each of the two databases."""
    if request.param == "sqlite":
        return str(tmp_path / "toolcrib.db")
    return request.getfixturevalue("postgres_url")
