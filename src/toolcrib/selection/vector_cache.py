"""Vectors kept on disk, so that a definition is embedded once."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path

from toolcrib.base.errors import log


class VectorCache:
    """One SQLite file for each model, which processes may share. Without it, ranking only starts slower."""

    def __init__(self, model_identity: str) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache")
        self._path = home / "toolcrib" / f"vectors-{_key(model_identity).hex()}.db"
        self._database: sqlite3.Connection | None = None
        try:
            self._path = self._path.expanduser()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        except (OSError, RuntimeError, sqlite3.Error) as error:  # RuntimeError: there is no home folder.
            self._give_up(error)

    def read(self, texts: Iterable[str]) -> dict[str, bytes]:
        if self._database is None:
            return {}
        ask = "SELECT vector FROM vectors WHERE key = ?"
        try:
            return {text: row[0] for text in texts for row in self._database.execute(ask, [_key(text)])}
        except sqlite3.Error as error:
            self._give_up(error)
            return {}

    def write(self, vectors: Mapping[str, bytes]) -> None:
        if self._database is None:
            return
        try:
            with self._database:
                rows = [(_key(text), vector) for text, vector in vectors.items()]
                self._database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            self._give_up(error)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _give_up(self, error: Exception) -> None:
        log.warning("Vectors are not cached, because %s cannot be used: %s", self._path, error)
        self.close()


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]
