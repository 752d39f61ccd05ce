"""Finding the program that ran a process."""

import os
import subprocess
import sys

import psutil

from agent_bridge.system import processes


def test_the_program_that_ran_a_process_is_found_though_one_above_it_cannot_be_looked_at(monkeypatch):
    parent_of = psutil.Process.parent

    def refuse_above_this_test(process):
        if process.pid == os.getpid():
            raise psutil.AccessDenied(process.pid)
        return parent_of(process)

    monkeypatch.setattr(psutil.Process, "parent", refuse_above_this_test)
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as child:
        assert processes.first_ancestor_that_is_no_shell(child.pid) == os.getpid()
