"""The program's commands as its parser holds them, without running any."""

from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import Streams
from agent_bridge.cli.program import Program
from agent_bridge.system.context import PROCESS


def root():
    return Program(Invocation([], PROCESS, Streams(None, None, None)))
