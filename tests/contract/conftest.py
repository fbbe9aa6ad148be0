from contextlib import ExitStack

import pytest

import toolcrib
from tests.server.serving import served


@pytest.fixture(params=["local", "remote"])
def backend(request, registry):
    """The registry under test. Tools are defined and approved on `registry`, which it is or connects to."""
    with ExitStack() as stack:
        if request.param == "local":
            yield registry
        else:
            server = stack.enter_context(served(registry))
            yield stack.enter_context(toolcrib.connect(server.url, api_key=server.key("delegate")))
