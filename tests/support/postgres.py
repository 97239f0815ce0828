"""A real PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from cachewatch.postgres.address import DatabaseAddress
from tests.support.requirements import require_program
from tests.support.servers import PATIENCE_S, free_address

PASSWORD = "s3cr3t-Xyzzy"
AS_INSTALLED = ()
FAST = ("fsync=off", "shared_buffers=32MB")


class Server:
    """It sorts text by an English locale, as most do, and its clients log in with a password."""

    def __init__(self, folder, settings):
        self._folder, self._settings, self._names = folder, settings, itertools.count()
        # PostgreSQL refuses to run as root.
        self._as_user = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}
        self.place = free_address()
        self.process = None

    def create(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._as_user:
            shutil.chown(self._folder, "nobody")
        options = "--no-sync --auth=scram-sha-256 --encoding=UTF8 --locale=C --locale-provider=icu --icu-locale=en"
        login = ["--username=admin", f"--pwfile={self._folder / 'password'}"]
        command = [require_program("initdb"), *options.split(), *login, self._folder / "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_user)

    def start(self):
        host, port = self.place.split(":")
        command = [require_program("postgres"), "-D", self._folder / "data", "-h", host, "-p", port, "-k", ""]
        with (self._folder / "log").open("a") as log:
            options = [f"--{setting}" for setting in self._settings]
            self.process = subprocess.Popen([*command, *options], stderr=log, **self._as_user)
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                return self.run("SELECT 1")
            time.sleep(0.05)
        raise RuntimeError((self._folder / "log").read_text())

    def processes(self):
        main = psutil.Process(self.process.pid)
        return [main, *main.children()]

    def signal_all(self, number):
        """The main process is stopped first, so that it starts no other meanwhile."""
        self.process.send_signal(signal.SIGSTOP)
        processes = self.processes()
        for process in reversed(processes):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes

    def kill(self):
        """As a crash does, with no word to any client."""
        if self.process.poll() is None:
            processes = self.signal_all(signal.SIGKILL)
            self.process.wait()
            while any(map(_is_alive, processes)):
                time.sleep(0.01)

    def stop(self):
        if self.process.poll() is None:
            self.signal_all(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def url(self, database="postgres"):
        return f"postgresql://admin:{PASSWORD}@{self.place}/{database}"

    def run(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        name = f"test{next(self._names)}"
        self.run(f"CREATE DATABASE {name}")
        return DatabaseAddress(self.url(name))

    @contextmanager
    def database(self):
        address = self.new_database()
        yield address
        self.run(f"DROP DATABASE {address.url.rpartition('/')[2]} WITH (FORCE)")


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def running_server(settings=FAST):
    with tempfile.TemporaryDirectory(prefix="cachewatch-postgres-") as folder:
        server = Server(Path(folder), settings)
        server.create()
        server.start()
        try:
            yield server
        finally:
            server.stop()
