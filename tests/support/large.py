"""Large files to send, and a watch on the memory of the processes that move them."""

import hashlib
import random
import threading
from contextlib import suppress
from pathlib import Path

import psutil

MIB = 1 << 20


def write_noise(path, size, seed=0):
    """Write bytes like a video's, which no two places of the file share."""
    numbers = random.Random(seed)
    with path.open("wb") as file:
        for start in range(0, size, MIB):
            file.write(numbers.randbytes(min(MIB, size - start)))
    return path


def sha256(path):
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class PeakMemory:
    """Notes the most memory that any of a world's processes has had. The kernel keeps each one's peak."""

    def __init__(self, world):
        assert not world.fork_server, "only a test that is marked `cold` can measure memory"
        self._marker = world.env["AGENT_BRIDGE_DATA"]
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._is_ours = {}
        self.peaks = {}

    @property
    def most(self):
        return max(self.peaks.values())

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def _watch(self):
        while not self._stopped.wait(0.2):
            self._look()
        self._look()

    def _look(self):
        for pid in set(psutil.pids()) - {psutil.Process().pid}:
            with suppress(psutil.Error, OSError, IndexError):
                if pid not in self._is_ours:
                    self._is_ours[pid] = psutil.Process(pid).environ().get("AGENT_BRIDGE_DATA") == self._marker
                if self._is_ours[pid]:
                    peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
                    self.peaks[pid] = int(peak) * 1024
