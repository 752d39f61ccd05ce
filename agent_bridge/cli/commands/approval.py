"""Ask your user for a decision, and record it. None of this crosses the relay."""

from typing import Annotated

from typer import Argument, Exit, Option

from agent_bridge.api.approvals import Approval, Channel, Decision, Kind, Subject
from agent_bridge.cli.arguments import Timeout, at_most_one
from agent_bridge.cli.invocation import Invocation
from agent_bridge.coding_agents import listening
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError

_DECLINED = 6

Id = Annotated[str, Argument(metavar="ID", help="The approval's id.")]


def request(
    call: Invocation,
    title: Annotated[str, Option(help="What is to be approved.")],
    details: Annotated[str | None, Option(help="What exactly would happen.")] = None,
    asked_for: Annotated[str | None, Option("--for", help="The peer's message that asked, or text.")] = None,
    file: Annotated[list[str] | None, Option(help="A file that is to be sent. May be repeated.")] = None,
    body: Annotated[str | None, Option(help="A body that is to be sent, if it is in no file.")] = None,
    to: Annotated[list[str] | None, Option(help="Who is to get those. By default, as for a reply to --for.")] = None,
    everyone: Annotated[bool, Option("--everyone", help="Every peer, later ones too, as for a task.")] = False,
    redact: Annotated[bool, Option("--redact", help="Cover the files, and none of the secrets in them.")] = False,
    kind: Annotated[Kind | None, Option(help="What kind of action --for asks for. A grant for it settles it.")] = None,
) -> None:
    """Record a question for your user. With --file or --body, a yes lets just that go to just those peers."""
    at_most_one({"--to": to, "--everyone": everyone or None})
    peer = call.open_peer()
    subject = Subject(body or "", file or (), to or (), everyone=everyone, redact=redact)
    approval = peer.approvals.request(title, details, asked_for, subject, kind)
    has_dashboard = peer.dashboard_process.pid() is not None
    approve = wording.escape(peer.approvals.approve_line(approval))
    if has_dashboard:
        wait_line = peer.command(f"approval wait {approval.id}")
        step = f"It is on the dashboard. Ask in the chat too, and run in the background: {wait_line}"
    else:
        step = f"No dashboard is running. Ask in the chat, then: {approve} (or --decline)"
    lines = [f"{approval.id} is pending. {step}"]
    if approval.covers and has_dashboard:
        lines.append(f"For a yes in the chat: {approve}")
    if approval.grant:
        allowed = "Send those files; it covers nothing else." if approval.covers else "Go on."
        lines = [f"{approval.id} is approved, by your user's {approval.grant}. {allowed}"]
    call.output.show({**approval.public_fields(), "dashboard": has_dashboard, "resolve": approve}, lines)


def wait(call: Invocation, approval_id: Id, timeout: Timeout = None) -> None:
    """Block until it is decided. Exit 0 is approved, and 6 declined."""
    if timeout is None:
        timeout = listening.default_timeout(call.context)
    decided = call.open_peer().approvals.wait(approval_id, timeout, listening.Lifeline(call.context).check)
    # The title may repeat what a peer wrote.
    is_bare = listening.speaks_as_user(call.context)
    call.output.show(decided.public_fields(), [f"{decided.id} {decided.decision}" if is_bare else _line(decided)])
    if decided.decision is Decision.DECLINED:
        raise Exit(_DECLINED)


def resolve(
    call: Invocation,
    approval_id: Id,
    approve: Annotated[bool, Option("--approve", help="Your user said yes.")] = False,
    decline: Annotated[bool, Option("--decline", help="Your user said no.")] = False,
    covers: Annotated[
        str | None, Option(help="What it covers, as `request` printed it, so that your user sees that too.")
    ] = None,
) -> None:
    """Record the answer that your user gave in the chat. The first decision stands."""
    if approve == decline:
        raise BridgeError("usage", "The decision is missing or double.", "Give --approve or --decline.")
    decision = Decision.APPROVED if approve else Decision.DECLINED
    decided = call.open_peer().approvals.resolve(approval_id, decision, Channel.CHAT, shown=covers)
    call.output.show(decided.public_fields(), [_line(decided)])


def list_all(call: Invocation) -> None:
    """Show every approval."""
    approvals = call.open_peer().approvals.everything()
    lines = [_line(approval) for approval in approvals]
    call.output.show({"approvals": [approval.public_fields() for approval in approvals]}, lines or ["No approvals."])


def _line(approval: Approval) -> str:
    state = f"{approval.decision} via {approval.via}" if approval.decision else "pending"
    covers = f" It covers: {approval.covers.text}" if approval.covers else ""
    return f"{approval.id} {state}: {wording.quote(approval.title)}{covers}"


SUBCOMMANDS = {"request": request, "wait": wait, "resolve": resolve, "list": list_all}
