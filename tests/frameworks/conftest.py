from contextlib import ExitStack

import pytest

from tests.frameworks.shop import effects_in, open_shop


@pytest.fixture
def shop(tmp_path):
    """Opens one more registry on the same store."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(open_shop(tmp_path, **settings))


@pytest.fixture
def effects(tmp_path):
    return lambda: effects_in(tmp_path)
