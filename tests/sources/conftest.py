import json
from contextlib import ExitStack

import pytest

from tests.sources.upstreams import Api, open_gateway


@pytest.fixture
def api():
    with Api() as server:
        yield server


@pytest.fixture
def gateway(tmp_path):
    """`gateway(sources, **tables)` opens a registry from a config, and closes it after the test."""
    with ExitStack() as stack:
        yield lambda sources, **more: stack.enter_context(open_gateway(tmp_path, sources, **more))


@pytest.fixture
def serve(api, gateway, tmp_path):
    """`serve(paths, ...)` imports a document as the source `api`, whose calls need no approval."""

    def start(paths, document=None, tools=None, **settings):
        version = {} if "swagger" in (document or {}) else {"openapi": "3.0.3"}
        (tmp_path / "api.json").write_text(json.dumps({**version, "paths": paths, **(document or {})}))
        source = {"openapi": "api.json", "base_url": api.url, "risk": "low"} | settings
        return gateway({"api": {k: v for k, v in source.items() if v is not None}}, tools=tools or {})

    return start
