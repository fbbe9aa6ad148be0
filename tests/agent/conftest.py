import asyncio

import pytest

from tests.model_servers import SERVERS


@pytest.fixture
def serve(monkeypatch):
    """`serve(format)` starts that API's stand-in, and points the SDK's usual variables at it."""
    servers = []

    def start(format):
        servers.append(server := SERVERS[format]())
        server.model = f"{format}:scripted"
        monkeypatch.delenv("GOOGLE_API_KEY", raising=False)
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        return server

    yield start
    for server in servers:
        server.close()
    assert [refusal for server in servers for refusal in server.refusals] == []


@pytest.fixture(params=SERVERS)
def server(request, serve):
    return serve(request.param)


@pytest.fixture
def chat(serve):
    return serve("openai")


@pytest.fixture(params=["sync", "async", "stream", "astream"])
def drive(request):
    """`drive(agent, "run" or "resume", ...)`, in each of the four ways."""

    async def last(events):
        return [event async for event in events][-1].run

    def drive(agent, verb, *args, **kwargs):
        streamed = "stream" if verb == "run" else "stream_resume"
        match request.param:
            case "sync":
                return getattr(agent, verb)(*args, **kwargs)
            case "async":
                return asyncio.run(getattr(agent, f"a{verb}")(*args, **kwargs))
            case "stream":
                return list(getattr(agent, streamed)(*args, **kwargs))[-1].run
        return asyncio.run(last(getattr(agent, f"a{streamed}")(*args, **kwargs)))

    drive.streams = "stream" in request.param
    return drive
