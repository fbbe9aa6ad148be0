"""A remote registry's requests, and its patience."""

from toolcrib.client import calls


def retry_at_once(monkeypatch):
    monkeypatch.setattr(calls, "_PAUSES", (0.01, 0.01))


def before_each_request(remote, hook):
    """`hook` is given the request, on the thread that sends it."""
    remote._backend._connection._http.event_hooks["request"].append(hook)


def expire_tool_list(remote):
    remote._backend._catalog.expire()
