"""A real PostgreSQL server on loopback, which asks for a password."""

import glob
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.sshd import free_port

PASSWORD = "hunter@two/Secret"


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self.folder = programs, folder
        self._names = (f"db{number}" for number in itertools.count())
        self._user = {}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # which the server refuses to be
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        self.port = free_port()
        self._call("initdb", "-U", "bench", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "-N")

    def _call(self, program, *arguments, check=True):
        command = [self._programs / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._user)
        assert not check or done.returncode == 0, done.stdout + done.stderr

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -F -c shared_buffers=16MB"
        self._call("pg_ctl", "start", "-w", "-t", "120", "-l", "log", "-o", options)

    def stop(self):
        self._call("pg_ctl", "stop", "-w", "-m", "fast", check=False)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def url(self, database, password=PASSWORD):
        return f"postgresql://bench:{quote(password, safe='')}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        import psycopg

        name = next(self._names)
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


def find_programs():
    found = [shutil.which("initdb"), *glob.glob("/usr/lib/postgresql/*/bin/initdb"), *glob.glob("/usr/*/initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


@pytest.fixture(scope="session")
def postgres():
    programs = find_programs() or pytest.skip("PostgreSQL's server is not installed")
    with tempfile.TemporaryDirectory(prefix="bench-postgres-") as folder:
        server = Postgres(programs, Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
