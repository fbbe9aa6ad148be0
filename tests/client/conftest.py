from contextlib import ExitStack

import pytest

import toolcrib
from tests.server.conftest import serve  # noqa: F401


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda url, key, **more: stack.enter_context(toolcrib.connect(url, api_key=key, **more))
