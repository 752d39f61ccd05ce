"""The `grant` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent_bridge.api.approvals import Approval
from agent_bridge.api.grants import GrantInfo, Kind
from agent_bridge.cli.arguments import at_most_one, duration
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock


def grant(
    call: Invocation,
    peer: Annotated[str | None, Argument(metavar="[PEER]", help="A role or a peer id. With none, it lists.")] = None,
    kind: Annotated[Kind | None, Argument(metavar="[KIND]", help="code, test-data or folder.")] = None,
    folder: Annotated[str | None, Option(help="For the kind folder: the one whose files may be sent.")] = None,
    length: Annotated[str | None, Option("--for", help="Such as 2h. By default, until the cycle ends.")] = None,
    revoke: Annotated[str | None, Option(metavar="GRANT_ID", help="End a grant.")] = None,
) -> None:
    """Say yes in advance to one kind of action for one peer. No agent can, and no grant covers a secret."""
    at_most_one({"PEER": peer, "--revoke": revoke})
    if (peer is None) != (kind is None) or (peer is None and (folder or length)):
        raise BridgeError("usage", "A grant names a peer and a kind.", "Such as: agent-bridge grant mobile test-data")
    grants = call.open_peer().grants
    settled: list[Approval] = []
    if revoke is not None:
        shown = [grants.revoke(revoke)]
    elif peer is not None and kind:
        term = None if length is None else duration("--for", length)
        made = grants.make(peer, kind, folder=Path(folder) if folder else None, duration=term, via="command")
        shown = [made.grant]
        settled = made.settled
    else:
        shown = grants.everything()
    lines = [*map(_line, shown), *map(_settled_line, settled)]
    fields = {"grants": [one._asdict() for one in shown], "settled": [approval.id for approval in settled]}
    call.output.show(fields, lines or ["No grants."])


def _settled_line(approval: Approval) -> str:
    return f"It approves {approval.id}, which was waiting: {wording.quote(approval.title)}"


def _line(one: GrantInfo) -> str:
    state = (
        f"ended ({one.ended})" if one.ended else f"given {wording.ago(clock.now_ms() - clock.to_ms(one.created_at))}"
    )
    return f"{one.id} {state}: {one.text}"
