"""Deleting a state folder's old files and messages. Nothing but a caller's request ever does."""

from collections.abc import Iterator
from typing import NamedTuple

from agent_bridge.agents.hub.outcomes import FanoutStore
from agent_bridge.client.storage import attachments, disk, large_files
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredFile
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.report import scope
from agent_bridge.system import clock
from agent_bridge.tasks import task_files


class Pruned(NamedTuple):
    """The fields are the JSON keys of `prune`."""

    files: int
    file_bytes: int
    messages: int
    report_bytes: int
    """What the reports take, which are never deleted."""


def prune(state_dir: StateDir, before_ms: int, *, history: bool, dry_run: bool) -> Pruned:
    """Delete what was stored before a moment, for all of the folder's peers, those that have ended included."""
    peers = state_dir.peers(services=True)
    for peer in () if dry_run else peers:
        large_files.sweep(peer)
    in_use = [file for peer in peers for file in _files_in_use(peer, before_ms)]
    old_files = disk.old_files(
        state_dir.path, before_ms, {attachments.locate(state_dir.path, one.path) for one in in_use}
    )
    messages = 0
    # A service's own records, such as an agent's runs, are built on its mail.
    for peer in (peer for peer in peers if history and not peer.is_service):
        with peer.journal.transaction():
            positions = _old_messages(peer, before_ms)
            messages += len(positions)
            if not dry_run:
                peer.journal.pruning.empty(positions)
                peer.journal.search_index.clear()
                peer.state.pruned_at = clock.now_ms()
                FanoutStore(peer.journal).forget(before_ms)
    if not dry_run:
        disk.delete(state_dir.path, old_files)
        for peer in peers:
            peer.journal.give_back_space(rewrite=history and not peer.is_service)
    return Pruned(len(old_files), sum(old_files.values()), messages, disk.reports_size(state_dir.path))


def _files_in_use(peer: PeerDir, before_ms: int) -> Iterator[StoredFile]:
    yield from peer.journal.pruning.files_in_use(before_ms)
    for message_id, is_open in task_files.messages_named(peer).items():
        if is_open and not peer.ended and (message := peer.journal.messages.get(message_id)):
            yield from message.files


def _old_messages(peer: PeerDir, before_ms: int) -> list[int]:
    """The latest test cycle goes whole or not at all, since a report of what is left of it could hide a failure."""
    journal = peer.journal
    of_tasks = filter(None, map(journal.messages.get, task_files.messages_named(peer)))
    old = set(journal.pruning.old_positions(before_ms)) - {message.position for message in of_tasks}
    cycle = scope.latest_cycle(journal)
    testing = [heading for heading in cycle if heading.type in scope.TESTING_TYPES]
    if any(heading.position not in old for heading in testing):
        old -= {heading.position for heading in cycle}
    return sorted(old)
