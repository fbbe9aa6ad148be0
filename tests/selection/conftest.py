from contextlib import suppress

import pytest

from toolcrib import ToolRegistry

TOOLS = {
    "orders": {
        "get_order": "Look up an order and its delivery status.",
        "refund_order": "Refund an order to the original payment method.",
        "cancel_order": "Cancel an order that has not shipped.",
    },
    "files": {
        "read_file": "Read a text file.",
        "delete_file": "Delete a file.",
        "create_directory": "Create a directory.",
    },
    "生活": {"tianqi": "查询城市的天气预报。", "jipiao": "预订两个城市之间的机票。"},
}


@pytest.fixture(autouse=True)
def vector_cache(tmp_path, monkeypatch):
    with suppress(ModuleNotFoundError):  # It reads the variable once, and must keep the real cache.
        import huggingface_hub.constants  # noqa: F401

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "toolcrib"


@pytest.fixture
def stocked():
    """`stocked(**options)` gives a registry with a few tools in three groups."""
    opened = []

    def stocked(**options):
        opened.append(registry := ToolRegistry(**options))
        for group, tools in TOOLS.items():
            for name, description in tools.items():
                registry.register({"name": name, "description": description}, lambda: "done", group=group)
        return registry

    yield stocked
    for registry in opened:
        registry.close()
