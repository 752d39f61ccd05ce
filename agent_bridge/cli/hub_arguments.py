"""The arguments of the commands that ask a peer or an agent, and reading their prompts."""

from typing import Annotated

from typer import Argument, Option

from agent_bridge.api.conversation import Redirected

from .arguments import seconds
from .bodies import outgoing_body, warn_if_mangled
from .invocation import Invocation

PeerName = Annotated[str, Argument(metavar="PEER", help="A role or a peer id.")]
PeerNames = Annotated[list[str], Option("--to", help="A role, a peer id or '*'. May be repeated.")]
Prompt = Annotated[str, Argument(metavar="PROMPT", help="The text, or - for stdin.")]
Seconds = Annotated[float, Option(min=0, callback=seconds, help="Seconds until exit 2.")]
Key = Annotated[str | None, Option(help="Names the conversation, in place of a thread.")]
Files = Annotated[list[str] | None, Option("--file", help="Attach a file or a folder, up to 1 GiB. May be repeated.")]
Redact = Annotated[bool, Option("--redact", help="Mask secrets in the files instead of refusing them.")]


def read_prompt(call: Invocation, typed: str) -> str:
    """Return a prompt as it was typed, or stdin's text if that is a dash. A redirected file must pass the file gate."""
    if typed != "-":
        warn_if_mangled(call, typed, "Give - and pipe it in for exact text.")
        return typed
    given = outgoing_body(call, None, "-", "PROMPT")
    if not isinstance(given, Redirected):
        return str(given)
    if not call.project.peers():
        # With no bridge yet, `agent run` reaches only the user's own agent.
        return given.text
    return call.open_peer().board.text_for_everyone(given)
