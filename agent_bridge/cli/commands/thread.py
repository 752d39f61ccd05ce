"""Manage threads."""

from typing import Annotated

from typer import Argument

from agent_bridge.cli.invocation import Invocation


def resume(
    call: Invocation,
    name: Annotated[str | None, Argument(metavar="[ID]", help="By default every paused thread.")] = None,
) -> None:
    """Let a thread that the loop guard paused wake the agent again."""
    resumed = call.open_peer().resume_thread(name)
    listed = ", ".join(f"#{thread}" if thread else "unthreaded mail" for thread in resumed)
    call.output.show({"resumed": resumed}, [f"Resumed {listed}."])


SUBCOMMANDS = {"resume": resume}
