"""A throwaway PostgreSQL on loopback, from the programs in one folder, and a pooler for it."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

PASSWORD = "Zq7-not-shown"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs, durable=False):
        self.durable = durable  # Against a power cut. Tests only ever stop the process.
        self.programs = Path(programs)
        self.folder = Path(tempfile.mkdtemp())
        # The server refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        options = ["-U", "admin", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N"]
        assert self._run("initdb", *options, "--no-locale").wait() == 0
        self.start()

    def start(self):
        options = ["-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-c", f"fsync={self.durable}"]
        deadline = time.monotonic() + 60
        self.server = self._run("postgres", *options)
        while True:
            try:
                return self.sql("postgres", "SELECT 1")
            except psycopg.OperationalError:
                assert time.monotonic() < deadline
                time.sleep(0.1)
                if self.server.poll() is not None:  # The killed one's children were still there.
                    self.server = self._run("postgres", *options)

    def crash(self):
        """Stop at once, with no checkpoint, so that the next start is a recovery."""
        self.server.send_signal(signal.SIGQUIT)
        self.server.wait()

    def remove(self):
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, database, role="admin", password=PASSWORD):
        return f"postgresql://{role}:{password}@127.0.0.1:{self.port}/{database}"

    def sql(self, database, statement, role="admin"):
        with psycopg.connect(self.url(database, role), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    def new_database(self):
        name = f"team_{uuid.uuid4().hex}"
        self.sql("postgres", f"CREATE DATABASE {name}")
        return name

    @contextmanager
    def pooled(self, pgbouncer, database, reset):
        """The URL of a pgbouncer in transaction mode, which takes its server connections in turn.

        With `reset`, it also wipes a connection's state after every transaction.
        """
        port = free_port()
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": "transaction",
            "default_pool_size": 3,
            "server_round_robin": 1,
            "server_reset_query_always": int(reset),
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.folder / "pooler.ini").write_text("\n".join(lines) + "\n")
        (self.folder / "users").write_text(f'"admin" "{PASSWORD}"\n')
        command = [pgbouncer, "-q", "pooler.ini"]
        pooler = subprocess.Popen(command, cwd=self.folder, user=self.user, env={})
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert pooler.poll() is None
                time.sleep(0.05)
            yield self.url(database).replace(f":{self.port}/", f":{port}/")
        finally:
            pooler.kill()
            pooler.wait()

    def _run(self, program, *options):
        command = [self.programs / program, "-D", "data", *options]
        quiet = subprocess.DEVNULL
        return subprocess.Popen(
            command, cwd=self.folder, user=self.user, env={}, stdout=quiet, stderr=quiet
        )
