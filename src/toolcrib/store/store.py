"""The parts of one open store."""

from os import PathLike

from toolcrib.base.limits import Limits
from toolcrib.store import open_database
from toolcrib.store.audit_log import AuditLog
from toolcrib.store.calls.tickets import Tickets
from toolcrib.store.db.encryption import Cipher
from toolcrib.store.encrypting import encrypt_clear
from toolcrib.store.log import chains
from toolcrib.store.suspensions import Suspensions
from toolcrib.store.writer import Writer


class Store:
    def __init__(
        self, location: str | PathLike[str] | None, limits: Limits, audit_key: bytes, encryption_key: str = ""
    ) -> None:
        self.database = open_database(location, audit_key)
        try:
            chains.unlock(self.database, audit_key)
            self.database.cipher = Cipher(encryption_key)
            if self.database.cipher and self.database.shared:
                encrypt_clear(self.database)
        except BaseException:
            self.database.close()
            raise
        self.writer = Writer(self.database, limits)
        self.calls = Tickets(self.database)
        self.audit = AuditLog(self.database, self.writer, self.calls)
        self.suspensions = Suspensions(self.database, self.writer.flush, self.calls.watchers.wake_all)
