"""Checking the tables within `[server]` without using them, so that a reload refuses what a start would."""

from toolcrib.base.checks import make
from toolcrib.server.console.settings import ConsoleSettings
from toolcrib.server.settings import Settings
from toolcrib.server.tokens import TokenSettings


def check_tables(settings: Settings) -> None:
    if settings.jwt is not None:
        make(TokenSettings, "[server.jwt]", settings.jwt)
    console = make(ConsoleSettings, "[console]", settings.console)
    if console.enabled and console.sso is not None:
        from toolcrib.server.console.openid import Provider

        Provider(console.sso, settings.jwt)
    if settings.notifications:
        from toolcrib.server.notifying import read_targets

        read_targets(settings.notifications)
