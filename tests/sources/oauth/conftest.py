import pytest

from tests.sources.oauth.protected import KEY, VARIABLE, Tracker


@pytest.fixture(autouse=True)
def encryption_key(monkeypatch):
    monkeypatch.setenv(VARIABLE, KEY)


@pytest.fixture
def provider(openid_provider):
    openid_provider.set_token_seconds(600)
    return openid_provider


@pytest.fixture(scope="module")
def shared_tracker(openid_provider):
    with Tracker(openid_provider).running() as tracker:
        yield tracker


@pytest.fixture
def tracker(shared_tracker):
    shared_tracker.calls.clear()
    return shared_tracker
