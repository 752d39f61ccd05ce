"""The `prune` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.arguments import duration
from agent_bridge.cli.disk_text import disk_fields, disk_line
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import wording


def prune(
    call: Invocation,
    older_than: Annotated[str, Option(help="Such as 12h or 7d. With 0s, all that is not in use.")] = "30d",
    history: Annotated[bool, Option("--history", help="Delete old messages too, for good.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Delete nothing, and say what would go.")] = False,
) -> None:
    """Delete old attachments and drafts. Unread mail, its files, reports and tasks stay."""
    age = duration("--older-than", older_than)
    peer = call.open_peer()
    pruned = peer.prune(age, history=history, dry_run=dry_run)
    use = peer.disk_use()
    what = f"{_counted(pruned.files, 'file')} ({wording.size(pruned.file_bytes)})"
    if history:
        what += f" and {_counted(pruned.messages, 'message')}"
    lines = [f"{'Would delete' if dry_run else 'Deleted'} {what} older than {older_than.strip()}.", disk_line(use)]
    call.output.show({**pruned._asdict(), "dry_run": dry_run, "disk": disk_fields(use)}, lines)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
