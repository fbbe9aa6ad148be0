import asyncio
import threading

from tests.client.insides import before_each_request, expire_tool_list
from tests.model_servers import Say
from tests.server.conftest import serve as serve_registry  # noqa: F401
from toolcrib import Agent, connect


def test_an_async_run_never_waits_for_the_server_on_its_loop(registry, serve_registry, chat):  # noqa: F811
    registry.register(lambda: "noon", name="clock")
    server, threads = serve_registry(registry), set()
    with connect(server.url, api_key=server.key("support")) as remote:
        before_each_request(remote, lambda _: threads.add(threading.current_thread()))
        # The tool list goes stale while a model thinks.
        chat.script += [
            lambda _: expire_tool_list(remote) or Say(calls=[("clock", {})]),
            Say("Noon."),
        ]
        asyncio.run(Agent(chat.model, remote).arun("What time is it?"))
    assert chat.results() == ["noon"] and threads and threading.current_thread() not in threads
