"""Real PostgreSQL, PgBouncer and Redis servers on loopback, started and stopped by the tests."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis

from tests.support import eventually, free_port, missing


class Postgres:
    def __init__(self, *, autovacuum=False):
        self.autovacuum = autovacuum
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or [shutil.which("pg_ctl")]
        if not found[-1]:
            missing("PostgreSQL")
        self.bin = Path(found[-1]).parent
        # Each test's database is 300 files, which a disk is slow to make and remove.
        roomy = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 8 * 2**30
        self.folder = Path(tempfile.mkdtemp(prefix="toolcrib-pg-", dir="/dev/shm" if roomy else None))
        self.port = free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-N", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale=C")
        self.start()

    def _run(self, program, *arguments):
        command = [self.bin / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off -c max_connections=200"
        # Vacuuming would visit every past test's database each minute, and a copy need not be logged.
        options += f" -c autovacuum={self.autovacuum} -c wal_level=minimal -c max_wal_senders=0"
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def remove(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def new_database(self, like="template1"):
        """Empty, or a copy of the database at that URL."""
        name = f"test_{uuid.uuid4().hex}"
        server = f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            quickly = " STRATEGY FILE_COPY" if connection.info.server_version >= 150000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}{quickly}")
        return f"{server}/{name}"


class PgBouncer:
    """In transaction mode, with so few sessions that its clients must share them."""

    def __init__(self, postgres):
        if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
            missing("PgBouncer")
        self.port = free_port()
        (config := postgres.folder / f"pgbouncer-{self.port}.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        self.url = postgres.new_database().replace(f":{postgres.port}/", f":{self.port}/")
        self.process = subprocess.Popen([program, "-q", config], user=postgres.user, cwd=postgres.folder)
        eventually(self._answers)

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()


class Redis:
    def __init__(self):
        if not shutil.which("redis-server"):
            missing("Redis")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        command = ["redis-server", "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def _answers(self):
        try:
            with redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()
