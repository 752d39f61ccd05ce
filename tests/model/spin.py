"""Running Spin on the model, and reading what it reports."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

MODEL = Path(__file__).with_name("delivery.pml")
# Every state is stored whole and every order is tried: there is no bitstate hashing, and no partial order reduction.
_VERIFIER_FLAGS = ("-DNOREDUCE", "-DNOFAIR", "-DMEMLIM=4000")


class Search(NamedTuple):
    """The report of one run of the verifier that Spin generates."""

    output: str

    @property
    def violation(self):
        """The property that failed, or Spin's words for any other error, or None."""
        error = re.search(r"^pan:\d+: (?:assertion violated )?(.*?) \(at depth", self.output, re.MULTILINE)
        return error and error[1]

    @property
    def states(self):
        return int(float(re.search(r"(\S+) states, stored", self.output)[1]))

    @property
    def is_exhaustive(self):
        """Whether it visited every state and found no error, looking for endless runs too."""
        cut_short = re.search("Search not completed|max search depth too small|MEMLIM|out of memory", self.output)
        is_full = "Full statespace search" in self.output and re.search(r"acceptance +cycles\s+\+", self.output)
        return bool(is_full and not cut_short and "errors: 0" in self.output)

    @property
    def unreached(self):
        """The statements that no run executed, apart from the ends of processes that loop for ever."""
        lines = re.findall(rf"^\t({MODEL.name}:\d+, state .*)", self.output, re.MULTILINE)
        return [line for line in lines if not line.endswith('"-end-"')]


def search(folder, definitions):
    """Search the whole model in an empty folder. `definitions` is a string of macros, such as "FAULTS=2 SLOW=0"."""
    return _verify(folder, definitions, gcc_flags=["-O1"], pan_flags=["-a"])


def failed_assertion(folder, definitions):
    """Return the first property that fails, or None. Endless runs, which a broken model may have too, are ignored."""
    # Such a search is over sooner than the optimizer would be.
    return _verify(folder, definitions, gcc_flags=["-O0", "-DSAFETY"], pan_flags=[]).violation


def trace(folder, definitions):
    """Return the steps that led to the violation which `search` has found in this folder."""
    output = _run(folder, "spin", *_as_flags(definitions), "-t", "-T", "-B", MODEL.name)
    return "\n".join(line for line in output.splitlines() if not line.startswith("spin:"))


def _verify(folder, definitions, gcc_flags, pan_flags):
    shutil.copy(MODEL, folder)
    _run(folder, "spin", *_as_flags(definitions), "-a", MODEL.name)
    _run(folder, "gcc", *gcc_flags, "-w", *_VERIFIER_FLAGS, "-o", "pan", "pan.c")
    return Search(_run(folder, folder / "pan", *pan_flags, "-m10000", "-w21"))


def _as_flags(definitions):
    return [f"-D{definition}" for definition in definitions.split()]


def _run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
