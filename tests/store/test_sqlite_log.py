import sqlite3
from contextlib import closing

from toolcrib import Policy, ToolRegistry

MIB = 2**20


def fill(path):
    """Commits over 40 MiB, and returns the largest size of the write-ahead log."""
    log, sizes = path.resolve().with_suffix(".db-wal"), []
    with ToolRegistry(path, policy=Policy(threshold="never")) as registry:
        registry.register(lambda: "x" * MIB, name="dump", risk="high")
        for _ in range(40):
            assert registry.execute("dump").status == "ok"
            sizes.append(log.stat().st_size)
    return max(sizes)


def test_the_log_stays_small_even_behind_a_link(tmp_path):
    (tmp_path / "real.db").touch()
    (tmp_path / "link.db").symlink_to("real.db")
    assert fill(tmp_path / "link.db") < 12 * MIB


def test_nobody_can_write_during_a_checkpoint(tmp_path, monkeypatch):
    """The overlap does harm only if a process is paused at one instruction, so this looks for the lock."""
    path, connect, could_write = tmp_path / "a.db", sqlite3.connect, []

    def intrude(sql):
        if "wal_checkpoint" in sql:
            with closing(connect(path, timeout=0)) as other:
                try:
                    could_write.append(bool(other.execute("BEGIN IMMEDIATE")))
                except sqlite3.OperationalError:
                    could_write.append(False)

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute(
            "PRAGMA wal_autocheckpoint = 1"
        )  # Left on, this would forestall every one seen here.
        connection.set_trace_callback(intrude)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    fill(path)
    assert set(could_write) == {False}
