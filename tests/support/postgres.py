"""A throwaway real PostgreSQL."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .needs import POSTGRES
from .projects import free_port, until


class Postgres:
    def __init__(self, prefix=(), host="127.0.0.1"):
        """`prefix` runs it in a network namespace. Tools reach it through its Unix socket, wherever it is."""
        self.folder, self.port, self.host = Path(tempfile.mkdtemp(prefix="pg-")), free_port(), host
        # It refuses to run as root.
        as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
        if as_nobody:
            os.chown(self.folder, 65534, 65534)
        self._programs, self._numbers, data = Path(POSTGRES).resolve().parent, itertools.count(), self.folder / "data"
        initdb = [
            *as_nobody,
            POSTGRES,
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
        (data / "pg_hba.conf").write_text("local all all trust\nhost all all all trust\n")
        server = [self._programs / "postgres", "-D", data, "-p", str(self.port), "-k", self.folder, "-h", host]
        self._command = [*prefix, *as_nobody, *server]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL, cwd="/")
        until(lambda: self.tool("pg_isready", check=False).returncode == 0, 60)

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
