"""Start-up puts the garbage collector off. A command that lasts has to get it back."""

import subprocess
import sys
from pathlib import Path

import pytest

_LASTING_COMMAND = """
import gc, threading
from unittest.mock import Mock
from agent_bridge.cli import main
from tests.support.projects import until

if not {has_threads}:
    threading.Thread.start = Mock(side_effect=RuntimeError("can't start new thread"))
usual = gc.get_threshold()
main._finish = lambda _: print(until(lambda: gc.get_threshold() == usual))
main.main()
"""


@pytest.mark.parametrize("has_threads", [True, False])
def test_a_command_that_lasts_collects_garbage_as_usual(has_threads):
    line = [sys.executable, "-c", _LASTING_COMMAND.format(has_threads=has_threads)]
    assert subprocess.run(line, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout == "True\n"
