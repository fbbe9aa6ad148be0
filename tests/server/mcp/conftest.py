import pytest

from tests.server.mcp.clients import LEGACY, MODERN


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=[MODERN, LEGACY])
def protocol(request):
    return request.param
