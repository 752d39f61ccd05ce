"""The `prune` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.arguments import duration
from agent_bridge.cli.disk_text import DETAILED_BYTES, disk_fields, disk_line
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import wording


def prune(
    call: Invocation,
    older_than: Annotated[str, Option(help="Such as 12h or 7d. With 0s, all that is not in use.")] = "30d",
    history: Annotated[bool, Option("--history", help="Delete old messages too, for good.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Delete nothing, and say what would go.")] = False,
) -> None:
    """Delete old attachments and drafts. Reports stay, and so do the files of unread mail and of open tasks."""
    age = duration("--older-than", older_than)
    peer = call.open_peer()
    pruned = peer.prune(age, history=history, dry_run=dry_run)
    use = peer.disk_use()
    what = f"{_counted(pruned.files, 'file')} ({wording.size(pruned.file_bytes)})"
    if history:
        what += f" and {_counted(pruned.messages, 'message')}"
    lines = [f"{'Would delete' if dry_run else 'Deleted'} {what} older than {older_than.strip()}.", disk_line(use)]
    if pruned.report_bytes >= DETAILED_BYTES:
        folder = wording.escape(call.context.shown(peer.state_folder / "reports"))
        lines.append(f"Reports hold {wording.size(pruned.report_bytes)}, and are yours to delete: {folder}")
    if use.in_transit >= DETAILED_BYTES:
        lines.append("What is in transit stays until all have fetched it, 7 days at most, or its sender retracts it.")
    call.output.show({**pruned._asdict(), "dry_run": dry_run, "disk": disk_fields(use)}, lines)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
