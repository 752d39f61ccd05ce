"""send, and its dry run."""

from typing import Annotated, Any

from typer import Option

from agent_bridge.api import Bridge, courier_of
from agent_bridge.client import handover, plain, sending, threads, wording
from agent_bridge.client.folder import Home
from agent_bridge.client.guards import secrets
from agent_bridge.client.handover import LAST_THREAD
from agent_bridge.client.json_text import fields_of
from agent_bridge.client.sending import NO_LISTENER
from agent_bridge.integrations import agent
from agent_bridge.protocol.errors import SavedForLater
from agent_bridge.system import files

from . import output
from .shared import END_TURN, at_most_one, duration, home_of, how_to_listen, next_step, open_bridge, outgoing_body

_FINDINGS_SHOWN = 20


def send(
    type_: Annotated[str, Option("--type", help="Such as question, bug_report or fix_ready.")],
    to: Annotated[list[str] | None, Option(help="A role, a peer id or '*'. May be repeated.")] = None,
    thread: Annotated[str | None, Option(help="By default the last one sent to or read.")] = None,
    new_thread: Annotated[bool, Option("--new-thread", help="Send with no thread, and forget it.")] = False,
    reply_to: Annotated[str | None, Option(help="A message id. Fills in thread and recipient.")] = None,
    body: Annotated[str | None, Option(help="JSON or text.")] = None,
    body_file: Annotated[str | None, Option(help="Read the body from a file; - is stdin.")] = None,
    file: Annotated[list[str] | None, Option(help="Attach a file. May be repeated.")] = None,
    expires: Annotated[str | None, Option(help="Unread after this long, such as 30m, it wakes nobody.")] = None,
    redact: Annotated[bool, Option("--redact", help="Mask secrets instead of refusing them.")] = False,
    allow_secret: Annotated[
        str | None, Option(metavar="APPROVAL_ID", help="Send a secret that your user approved.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Send nothing. Show who would get it, and write the masked copies.")
    ] = False,
) -> None:
    """Send a message."""
    at_most_one({"--thread": thread, "--new-thread": new_thread or None})
    at_most_one({"--redact": redact or None, "--allow-secret": allow_secret})
    life = None if expires is None else duration("--expires", expires)
    content: Any = outgoing_body(body, body_file) or ""
    bridge = open_bridge()
    home = home_of(bridge)
    options: dict[str, Any] = {
        "to": to,
        "thread": "" if new_thread else thread,
        "default_thread": home.journal.get(LAST_THREAD),
        "reply_to": reply_to,
        "files": file or (),
        "expires": life,
        "redact": redact,
        "allow_secret": allow_secret,
    }
    if dry_run:
        _show_preview(bridge, sending.compose(home, type_, content, **options))
        return
    agent.adopt_if_free(home)
    try:
        sent = bridge.send(type_, content, **options)
    except SavedForLater as saved:
        handover.remember_thread(home, saved.thread, forget=new_thread)
        raise
    handover.remember_thread(home, sent.thread, forget=new_thread)
    lines = [plain.sent_line(home.roster(), sent)]
    if threads.is_resting(home.journal, home.roster()):
        lines.append(next_step(home.command("report")))
    warnings = [said for warning in sent.warnings if (said := _for_this_agent(home, warning))]
    output.show(fields_of(sent) | {"warnings": warnings}, lines, warnings)


def _show_preview(bridge: Bridge, draft: sending.Draft) -> None:
    from agent_bridge.client import preview

    made = preview.make(courier_of(bridge), draft)
    home = home_of(bridge)
    roster = home.roster()
    recipients = [
        f"{plain.label(roster, peer.peer_id)} ({plain.presence(peer) if made.is_reachable else 'unknown'})"
        for peer in made.recipients
    ]
    lines = ["Dry run: nothing was sent.", f"to: {', '.join(recipients) or 'the first peer that joins'}"]
    if made.observers:
        lines.append(f"copies to: {', '.join(plain.label(roster, peer) for peer in made.observers)}")
    if made.thread:
        lines.append(f"thread: #{made.thread}")
    found = [(finding.kind, finding.place, finding.maskable) for finding in made.findings]
    for finding in made.findings[:_FINDINGS_SHOWN]:
        label = "cannot mask" if not finding.maskable else "masks" if made.is_masked else "--redact would mask"
        lines.append(f"{label}: {secrets.listed([finding])}")
    if len(found) > _FINDINGS_SHOWN:
        lines.append(f"and {len(found) - _FINDINGS_SHOWN} more, which --json lists")
    if not found:
        lines.append("The guard found no secret.")
    lines += [f"masked copy: {wording.escape(files.shown(path))}" for path in made.copies]
    refusal = made.refusal
    if refusal:
        lines.append(output.styled(f"It would be refused. {wording.escape(str(refusal))}", "red"))
    warnings = [said for warning in made.warnings if (said := _for_this_agent(home, warning))]
    fields = {
        "dry_run": True,
        "thread": made.thread,
        "recipients": made.recipients,
        "observers": made.observers,
        "secrets": [{"kind": kind, "place": place, "maskable": maskable} for kind, place, maskable in found],
        "copies": made.copies,
        "refusal": refusal and {"code": refusal.code, "message": refusal.message, "fix": refusal.fix},
        "warnings": warnings,
    }
    output.show(fields, lines, warnings)


def _for_this_agent(home: Home, warning: str) -> str | None:
    """A background `wait` is not every agent's way to listen."""
    if not warning.startswith(NO_LISTENER) or (step := how_to_listen(home)) == home.command("wait"):
        return warning
    return None if step == END_TURN else f"{NO_LISTENER} To get one, {step}"
