from contextlib import ExitStack

import pytest

from tests.server.serving import served


@pytest.fixture
def serve():
    """`serve(registry, **settings)` gives a `Served`, which stops when the test ends.

    Name this fixture after `registry`, so that the server stops before the registry closes.
    """
    with ExitStack() as stack:
        yield lambda registry, **settings: stack.enter_context(served(registry, **settings))
