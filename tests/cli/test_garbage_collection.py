"""Start-up puts the garbage collector off. A command that lasts has to get it back."""

import subprocess
import sys
from pathlib import Path

_LASTING_COMMAND = """
import gc
from agent_bridge.cli import main
from tests.support.projects import until

usual = gc.get_threshold()
main._finish = lambda _: print(until(lambda: gc.get_threshold() == usual))
main.main()
"""


def test_a_command_that_lasts_collects_garbage_as_usual():
    line = [sys.executable, "-c", _LASTING_COMMAND]
    assert subprocess.run(line, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout == "True\n"
