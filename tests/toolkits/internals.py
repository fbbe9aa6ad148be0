"""What cannot be tried from outside without reaching another machine, or without a first guard that fails."""

from toolcrib.toolkits.database import postgres, sqlite
from toolcrib.toolkits.database.query import Query
from toolcrib.toolkits.mail import servers
from toolcrib.toolkits.web.addresses import address_allowed, host_allowed, may_send_headers, read_rule

__all__ = ["address_allowed", "host_allowed", "may_send_headers", "read_rule"]


def fool_the_sql_parser(monkeypatch):
    for backend in (sqlite, postgres):
        monkeypatch.setattr(backend, "read_query", lambda sql, dialect: Query(sql, sql, *[frozenset()] * 4))


def take_loopback_for_another_machine(monkeypatch):
    monkeypatch.setattr(servers, "_THIS_MACHINE", ())
