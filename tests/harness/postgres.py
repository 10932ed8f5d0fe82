"""A private PostgreSQL from Debian's package, on a socket in a folder of its own."""
import glob
import itertools
import os
import pathlib
import shutil
import subprocess
import tempfile

from .system import DEADLINE, lacking, wait_until

# It refuses to run as root.
OWNER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


class Postgres:
    def __init__(self):
        if not (found := sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))):
            lacking("Debian's postgresql")
        self.programs, self.numbers = pathlib.Path(found[-1]).parent, itertools.count()
        self.folder = tempfile.mkdtemp(prefix="relay-postgres-", dir="/tmp")
        if OWNER:
            os.chown(self.folder, OWNER["user"], OWNER["group"])
        self._run("initdb", "--no-sync", "--auth=trust", "--username=relay", "--encoding=UTF8",
                  "--locale=C", "data")
        self.start()

    def _run(self, program, *arguments, check=True):
        return subprocess.run([self.programs / program, *arguments], cwd=self.folder, text=True,
                              capture_output=True, check=check, timeout=DEADLINE, **OWNER)

    def start(self):
        self.process = subprocess.Popen(
            [self.programs / "postgres", "-D", "data", "-k", self.folder, "-h", "", "-F", "-N",
             "300"], cwd=self.folder, stderr=subprocess.DEVNULL, **OWNER)
        wait_until(lambda: self._run("pg_isready", "-h", self.folder, "-U", "relay",
                                     check=False).returncode == 0, "PostgreSQL is up")

    def stop(self):
        self._run("pg_ctl", "-D", "data", "--mode=fast", "--no-wait", "stop")
        self.process.wait(DEADLINE)

    def run(self, url, statement):
        return self._run("psql", "-XAt", "-c", statement, url).stdout.strip()

    def dump(self, url):
        return self._run("pg_dump", "--inserts", url).stdout

    def url_of(self, name):
        return f"postgresql://relay@/{name}?host={self.folder}"

    def new_database(self):
        self.run(self.url_of("postgres"), f"CREATE DATABASE d{(number := next(self.numbers))}")
        return self.url_of(f"d{number}")

    def new_database_with_limit(self, connections):
        """The limit would not hold for a superuser, so the URL is of another."""
        name = f"d{next(self.numbers)}"
        for statement in (f"CREATE ROLE {name} LOGIN CONNECTION LIMIT {connections}",
                          f"CREATE DATABASE {name} OWNER {name}"):
            self.run(self.url_of("postgres"), statement)
        return self.url_of(name).replace("relay@", name + "@")

    def close(self):
        if self.process.poll() is None:
            self.stop()
        shutil.rmtree(self.folder)
