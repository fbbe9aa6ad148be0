import asyncio
import gc

import pytest
from hypothesis import HealthCheck, settings

import toolcrib
from tests.openid_provider import OpenIDProvider
from tests.services import Postgres, Redis
from toolcrib.base import clock as package_clock

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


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
