"""The `completion` command."""

from typing import Annotated, Literal

from typer import Argument
from typer._completion_shared import get_completion_script

from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.program import COMPLETE_VARIABLE, NAME


def completion(
    call: Invocation,
    shell: Annotated[Literal["bash", "zsh", "fish", "powershell"], Argument(help="The shell that will load it.")],
) -> None:
    """Print the script that completes commands and flags.

    Load it from your shell's start-up file.

    In bash, and likewise in zsh after compinit: `eval "$(agent-bridge completion bash)"`.

    In fish: `agent-bridge completion fish | source`.

    In PowerShell: `agent-bridge completion powershell | Out-String | Invoke-Expression`.
    """
    script = get_completion_script(prog_name=NAME, complete_var=COMPLETE_VARIABLE, shell=shell)
    call.output.show({"shell": shell, "script": script}, script.split("\n"))
