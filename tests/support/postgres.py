"""A throwaway real PostgreSQL."""

import importlib.util
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .needs import POSTGRES, need
from .projects import free_port, until


def _initdb_with_pgvector():
    """Return the `initdb` of a PostgreSQL that has pgvector: the one in PGVECTOR_BIN, or else the usual one."""
    for initdb in filter(None, (shutil.which("initdb", path=os.environ.get("PGVECTOR_BIN", "")), POSTGRES)):
        prefix = Path(initdb).resolve().parents[1]
        # The first is where conda-forge and a build from source put it, and the second where Debian does.
        debian = Path("/usr/share/postgresql", prefix.name, "extension/vector.control")
        if any(prefix.glob("share/**/extension/vector.control")) or debian.exists():
            return initdb
    return None


PGVECTOR = _initdb_with_pgvector()
pgvector = need(
    PGVECTOR and importlib.util.find_spec("psycopg"),
    "needs PostgreSQL with pgvector, on PATH or in PGVECTOR_BIN (conda-forge has postgresql and pgvector)",
)


class Postgres:
    def __init__(self, prefix=(), host="127.0.0.1", program=POSTGRES, log=os.devnull):
        """`prefix` runs it in a network namespace. Tools reach it through its Unix socket, wherever it is."""
        self.folder, self.port, self.host = Path(tempfile.mkdtemp(prefix="pg-")), free_port(), host
        # It refuses to run as root.
        as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
        if as_nobody:
            os.chown(self.folder, 65534, 65534)
        self._programs, self._numbers, data = Path(program).resolve().parent, itertools.count(), self.folder / "data"
        initdb = [
            *as_nobody,
            program,
            "-D",
            data,
            "-U",
            "relay",
            "--auth=trust",
            "--no-sync",
            "--locale=C",
            "-E",
            "UTF8",
        ]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/")
        rules = ["local all all trust", "host all guarded all scram-sha-256", "host all all all trust"]
        (data / "pg_hba.conf").write_text("".join(f"{rule}\n" for rule in rules))
        server = [self._programs / "postgres", "-D", data, "-p", str(self.port), "-k", self.folder, "-h", host]
        self._command = [*prefix, *as_nobody, *server]
        self._log = Path(log)
        self.start()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stderr=log, cwd="/")
        try:
            until(lambda: self.tool("pg_isready", check=False).returncode == 0, 60)
        except BaseException:
            self.crash()
            raise

    def crash(self):
        """With no checkpoint, so that it has to recover from its log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def tool(self, name, *arguments, check=True, **options):
        line = [self._programs / name, "-h", self.folder, "-p", str(self.port), "-U", "relay", *arguments]
        return subprocess.run(line, check=check, capture_output=True, **options)

    def new_database(self):
        self.tool("createdb", name := f"relay{next(self._numbers)}")
        return f"postgresql://relay@{self.host}:{self.port}/{name}"

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)
