"""What every request to one console shares."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from toolcrib.approvals.access import ADMIN, APPROVER
from toolcrib.server.console.rendering import environment
from toolcrib.server.console.settings import ConsoleSettings
from toolcrib.server.console.statistics import Statistics
from toolcrib.server.console.verification import Verifier
from toolcrib.server.service import Service

if TYPE_CHECKING:
    from toolcrib.server.console.openid import Provider


class ConsoleState:
    def __init__(self, service: Service, settings: ConsoleSettings) -> None:
        self.service = service
        self.settings = settings
        self.registry = service.registry
        self.host = host = service.host
        self.runtime = host.runtime
        self.accounts = host.accounts
        self.factors = host.second_factors()
        self.statistics = Statistics()
        self.verifier = Verifier(host)
        self.provider: Provider | None = None
        if settings.sso is not None:
            from toolcrib.server.console import openid  # Authlib is slow to import.

            self.provider = openid.Provider(settings.sso, service.settings.jwt)
        self.public_prefix = urlsplit(service.settings.public_url or "").path.rstrip("/")
        """For a proxy that takes the prefix off without telling us."""

        self.static_files = {
            path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("static").iterdir())
        }
        self.static_version = hashlib.sha256(b"".join(self.static_files.values())).hexdigest()[:12]
        self.templates = environment()

    @property
    def roles(self) -> list[str]:
        """The roles that mean something here, under the policy in force."""
        return list(dict.fromkeys([APPROVER, ADMIN, *self.host.approving_roles]))
