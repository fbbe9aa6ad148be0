import asyncio
import threading

from tests.model_servers import Say
from tests.server.conftest import serve as serve_registry  # noqa: F401
from toolcrib import Agent, connect
from toolcrib.client.connection import Connection


def test_an_async_run_never_waits_for_the_server_on_its_loop(registry, serve_registry, chat, monkeypatch):  # noqa: F811
    registry.register(lambda: "noon", name="clock")
    server, threads, ask = serve_registry(registry), set(), Connection.ask

    def watched(*arguments, **options):
        threads.add(threading.current_thread())
        return ask(*arguments, **options)

    with connect(server.url, api_key=server.key("support")) as remote:
        monkeypatch.setattr(Connection, "ask", watched)
        # The tool list goes stale while a model thinks.
        chat.script += [
            lambda _: remote._backend._catalog.expire() or Say(calls=[("clock", {})]),
            Say("Noon."),
        ]
        asyncio.run(Agent(chat.model, remote).arun("What time is it?"))
    assert chat.results() == ["noon"] and threads and threading.current_thread() not in threads
