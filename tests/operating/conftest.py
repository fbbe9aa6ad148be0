import pytest

from toolcrib import ToolRegistry


@pytest.fixture
def configured(tmp_path):
    """A registry on the store that commands in `tmp_path` use."""
    (tmp_path / "toolcrib.toml").write_text('store = "toolcrib.db"')
    with ToolRegistry(tmp_path / "toolcrib.db") as registry:
        yield registry
