"""Second factors without the console's pages, which are the only public way to them."""

import itertools
import time

import pyotp

from tests.approvals.reaching.devices import URL, Passkey
from toolcrib.approvals.factors.errors import FactorError
from toolcrib.approvals.factors.second_factors import SETTINGS, SecondFactors
from toolcrib.store.identity.accounts import Accounts

__all__ = ["SETTINGS", "Desk", "FactorError"]


class Desk:
    """One process's view: its registry, and the second factors on its store."""

    amounts = itertools.count(1)

    def __init__(self, registry):
        self.registry, runtime = registry, registry._runtime
        self.factors = SecondFactors(runtime.store.database, runtime.calls.approvals)
        self.accounts = Accounts(runtime.store.database)

    def person(self, name="ann", contact="", roles=("approver",)):
        return self.accounts.create(name, roles, contact=contact, by="test")

    def ask(self):
        return self.registry.execute("refund", {"amount": next(self.amounts)}).id

    def app(self, person):
        """An enrolled authenticator, as a function that gives a code not used yet."""
        app = pyotp.parse_uri(self.factors.begin_authenticator(person).uri)
        self.factors.add_authenticator(person, app.now(), name="phone")
        return lambda: app.at(time.time() + 30)

    def passkey(self, person):
        device = Passkey()
        self.factors.add_passkey(person, device.create(self.factors.begin_passkey(person, url=URL)), url=URL)
        return device
