"""The `send` command, and its dry run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from agent_bridge.api.conversation import Outcome, Preview, SendRequest, describe
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.cautions import CautionKind
from agent_bridge.cli.arguments import Timeout, at_most_one, duration
from agent_bridge.cli.bodies import outgoing_body
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import next_step, styled
from agent_bridge.cli.transfer_text import showing_transfers
from agent_bridge.coding_agents import listening
from agent_bridge.presentation import plain, presence_text, wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError, SavedForLater

_FINDINGS_SHOWN = 20


def send(
    call: Invocation,
    type_: Annotated[str, Option("--type", help="Such as question, bug_report or fix_ready.")],
    to: Annotated[list[str] | None, Option(help="A role, a peer id or '*'. May be repeated.")] = None,
    thread: Annotated[str | None, Option(help="By default the last one sent to or read.")] = None,
    new_thread: Annotated[bool, Option("--new-thread", help="Send with no thread, and forget it.")] = False,
    reply_to: Annotated[str | None, Option(help="A message id. Fills in thread and recipient.")] = None,
    body: Annotated[str | None, Option(help="JSON or text.")] = None,
    body_file: Annotated[str | None, Option(help="Read the body from a file; - is stdin.")] = None,
    file: Annotated[list[str] | None, Option(help="Attach a file or a folder, up to 1 GiB. May be repeated.")] = None,
    junit: Annotated[
        list[str] | None, Option(help="Add a test_progress's results from a JUnit XML file or folder. May be repeated.")
    ] = None,
    expires: Annotated[str | None, Option(help="Unread after this long, such as 30m, it wakes nobody.")] = None,
    redact: Annotated[bool, Option("--redact", help="Mask secrets instead of refusing them.")] = False,
    allow_secret: Annotated[
        str | None, Option(metavar="APPROVAL_ID", help="Send a secret that your user approved.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Send nothing. Show who would get it, and write the masked copies.")
    ] = False,
    wait: Annotated[
        bool, Option("--wait", help="Then listen, as `wait` does, unless the cycle has ended. Not with --json.")
    ] = False,
    timeout: Timeout = None,
) -> None:
    """Send a message."""
    at_most_one({"--wait": wait or None, "--dry-run": dry_run or None})
    at_most_one({"--wait": wait or None, "--json": call.output.is_json or None})
    if timeout is not None and not wait:
        raise BridgeError("usage", "--timeout is how long to listen.", "Give --wait too.")
    if wait:
        call.require_own_process()
    at_most_one({"--thread": thread, "--new-thread": new_thread or None})
    at_most_one({"--redact": redact or None, "--allow-secret": allow_secret})
    if junit and type_ != "test_progress":
        raise BridgeError("usage", "--junit makes test results.", "Give --type test_progress.")
    call.require_plain_files(path for path in (body_file, *(file or ()), *(junit or ())) if path and path != "-")
    request = SendRequest(
        type_,
        expires=None if expires is None else duration("--expires", expires),
        body=outgoing_body(call, body, body_file) or "",
        to=to,
        thread="" if new_thread else thread,
        reply_to=reply_to,
        files=file or (),
        redact=redact,
        allow_secret=allow_secret,
        forget_thread=new_thread,
        junit=list(map(Path, junit or ())),
        last=wait,
    )
    peer = call.open_peer()
    if dry_run:
        _show_preview(call, peer, peer.conversation.preview(request))
        return
    listening.adopt_if_free(peer)
    listen = ["wait", "--after-send", *(() if timeout is None else ("--timeout", f"{timeout:.15g}"))] if wait else None
    try:
        with showing_transfers(call.output, peer, "checking and encrypting the files" if file else ""):
            outcome = peer.conversation.send(request)
    except SavedForLater as saved:
        if not listen:
            raise
        call.output.show({}, [], [str(saved)])
        call.follow_with(listen)
        return
    except KeyboardInterrupt as interrupt:
        call.output.to_stderr(getattr(interrupt, "__notes__", ()))
        raise
    if listen and not peer.conversation.is_resting():
        call.follow_with(listen)
    _show_sent(call, peer, outcome, type_)


def _show_sent(call: Invocation, peer: LocalPeer, outcome: Outcome, kind: str) -> None:
    step = None if call.next_command else listening.after_sending(peer, kind, outcome.cautions)
    # After a hello, listening is simply the next step.
    is_news = step is not None and kind != "hello" and not peer.conversation.is_resting()
    warns_of_listener = is_news and peer.conversation.is_time_to_advise_listening()
    cautions = [one for one in outcome.cautions if warns_of_listener or one.kind is not CautionKind.NO_LISTENER]
    if call.next_command:
        # The mail that it has crossed is printed next.
        cautions = [one for one in cautions if one.kind is not CautionKind.CROSSED]
    warnings = listening.worded(peer, cautions)
    lines = [plain.sent_line(peer.roster(), outcome.sent), *([next_step(step)] if step else [])]
    call.output.show(fields_of(outcome.worded(warnings)) | {"next": step}, lines, warnings)


def _show_preview(call: Invocation, peer: LocalPeer, preview: Preview) -> None:
    refusal = preview.refusal
    warnings = listening.worded(peer, preview.cautions)
    lines = ["Dry run: nothing was sent.", *_address_lines(peer, preview), *_finding_lines(preview)]
    lines += [f"masked copy: {wording.escape(call.context.shown(path))}" for path in preview.copies]
    if refusal:
        lines.append(styled(f"It would be refused. {wording.escape(str(refusal))}", "red"))
    fields = {
        "dry_run": True,
        "thread": preview.thread,
        "recipients": preview.recipients,
        "observers": preview.observers,
        "secrets": [{"kind": one.kind, "place": one.place, "maskable": one.maskable} for one in preview.findings],
        "copies": preview.copies,
        "refusal": refusal and {"code": refusal.code, "message": refusal.message, "fix": refusal.fix},
        "warnings": warnings,
    }
    call.output.show(fields, lines, warnings)


def _address_lines(peer: LocalPeer, preview: Preview) -> Iterator[str]:
    roster = peer.roster()
    recipients = []
    for recipient in preview.recipients:
        presence = presence_text.of_peer(recipient) if preview.is_reachable else "unknown"
        recipients.append(f"{plain.label(roster, recipient.peer_id)} ({presence})")
    yield f"to: {', '.join(recipients) or 'the first peer that joins'}"
    if preview.observers:
        yield f"copies to: {', '.join(plain.label(roster, observer) for observer in preview.observers)}"
    if preview.thread:
        yield f"thread: #{preview.thread}"


def _finding_lines(preview: Preview) -> Iterator[str]:
    if not preview.findings:
        yield "The guard found no secret."
    masks = "masks" if preview.is_masked else "--redact would mask"
    for finding in preview.findings[:_FINDINGS_SHOWN]:
        yield f"{masks if finding.maskable else 'cannot mask'}: {describe(finding)}"
    if len(preview.findings) > _FINDINGS_SHOWN:
        yield f"and {len(preview.findings) - _FINDINGS_SHOWN} more, which --json lists"
