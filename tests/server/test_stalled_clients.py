import asyncio
import socket
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from tests.server.serving import served
from tests.support import eventually

HEAD = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def connect(registry):
    with served(registry, auth=False, read_timeout_seconds=1) as server, ExitStack() as stack:

        def connect(sent):
            address = ("127.0.0.1", urlsplit(server.url).port)
            client = stack.enter_context(socket.create_connection(address, timeout=15))
            client.sendall(sent)
            return client

        yield connect


def read_to_end(client):
    data = b""
    with suppress(ConnectionResetError):
        while part := client.recv(1 << 20):
            data += part
    return data


def test_a_client_that_stalls_or_trickles_is_dropped(registry, connect, caplog):
    registry.register(lambda: 1, name="one")
    head = HEAD % (b"/v1/tools/one/call", 9999)
    others = [HEAD % (path, 99) + b"{" for path in (b"/mcp", b"/v1/respond/openai", b"/console/login")]
    stalled = [connect(sent) for sent in (b"", b"\r\n", head[:40], head + b"{", *others)]
    trickling = connect(head)

    def is_dropped():
        try:
            trickling.sendall(b" ")
        except ConnectionError:
            return True
        return False

    eventually(is_dropped)
    assert [read_to_end(client) for client in stalled[:4]] == [b""] * 4
    for client in stalled[4:]:
        read_to_end(client)
    assert not [record for record in caplog.records if record.exc_info]


def test_a_slow_call_and_a_slow_but_steady_upload_are_served(registry, connect):
    async def slow():
        await asyncio.sleep(2)

    registry.register(slow)
    registry.register(lambda: 1, name="one")
    waiting = connect(HEAD % (b"/v1/tools/slow/call", 2) + b"{}")
    uploading = connect(HEAD % (b"/v1/tools/one/call", 40_002) + b"{}")
    for _ in range(20):
        time.sleep(0.1)
        uploading.sendall(b" " * 2000)
    assert [client.recv(12) for client in (waiting, uploading)] == [b"HTTP/1.1 200"] * 2


def test_a_client_that_does_not_read_its_reply_is_dropped(registry, connect):
    size = 16_000_000
    registry.register(lambda: "a" * size, name="large", max_result_chars=size)
    client = connect(HEAD % (b"/v1/tools/large/call", 2) + b"{}")
    assert client.recv(12) == b"HTTP/1.1 200"

    def is_reset():
        return client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) or not client.send(b"\n")

    eventually(is_reset)
    assert len(read_to_end(client)) < size


@pytest.mark.parametrize("start", [b"GET /healthz HTTP/1.1\r\nCookie: ", b"GET /healthz?"])
def test_a_request_whose_head_never_ends_is_refused_at_once(connect, start):
    assert read_to_end(connect(start + b"a" * 1_000_000)).startswith(b"HTTP/1.1 431")


def test_long_headers_are_taken_up_to_the_limit(connect):
    request = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nCookie: %s\r\n\r\n"
    answers = [read_to_end(connect(request % (b"a" * size)))[9:12] for size in (60_000, 70_000)]
    assert answers == [b"200", b"431"]


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        (b"/v1/search", b"{%s}" % b",".join(b'"k%d":1' % n for n in range(1000)), b"over 100 keys"),
        (b"/mcp", b"[" + b"[]," * 600_000 + b"[]]", b"over 500,000 lists"),
        (b"/v1/search", b'{"query": "%s"}' % (b'\\"[' * 600_000), b'"tools"'),
        (b"/sign-in", b"name=" + b"%41" * 30_000, b"over the limit of 65536"),
    ],
    ids=["keys", "lists", "brackets in text", "a form"],
)
def test_a_body_that_is_dear_to_read_is_refused(connect, path, body, words):
    head = HEAD.replace(b"Host", b"Connection: close\r\nHost") % (path, len(body))
    assert words in read_to_end(connect(head + body))
