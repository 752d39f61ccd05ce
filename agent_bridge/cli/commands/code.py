"""The `code` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.arguments import duration
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.pairing_text import invitation_lines, open_code_line
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError


def code(
    call: Invocation,
    role: Annotated[str | None, Option(help="The role that it admits, even one that a peer has.")] = None,
    observer: Annotated[bool, Option("--observer", help="The peer gets a copy of every message.")] = False,
    expires: Annotated[
        str | None, Option(help="How long it lasts, such as 7d: up to 30d. Over the default of 15m, it needs --role.")
    ] = None,
    list_: Annotated[bool, Option("--list", help="Issue none, and list the open codes.")] = False,
    revoke: Annotated[
        str | None, Option(metavar="CODE_ID", help="Issue none, and revoke the open code with this id, role or link.")
    ] = None,
) -> None:
    """Issue another single-use code, or list or revoke open ones (host only)."""
    is_issuing = role is not None or observer or expires is not None
    if is_issuing + list_ + (revoke is not None) > 1:
        raise BridgeError("usage", "--list and --revoke each go alone.", "Leave out the other flags.")
    life = None if expires is None else duration("--expires", expires)
    call.refuse_in_sandbox(hiding=revoke)
    host = call.open_peer()
    if list_:
        codes = host.open_codes()
        call.output.show({"codes": codes}, list(map(open_code_line, codes)) or ["No code is open."])
    elif revoke is not None:
        revoked = host.revoke_code(revoke)
        call.output.show({"revoked": revoked}, [f"Revoked {revoked.code_id}, for {revoked.for_role or 'any role'}."])
    else:
        invitation = host.invite(role, observer=observer, expires=life)
        host.conversation.expect_mail()
        call.output.show(fields_of(invitation), invitation_lines(invitation), invitation.warnings)
