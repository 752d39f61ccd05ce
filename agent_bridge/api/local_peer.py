"""A peer as this program's own front ends use it."""

from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agent_bridge.client.mailbox import notes, status
from agent_bridge.client.storage import disk, history
from agent_bridge.client.storage.disk import DiskUse
from agent_bridge.client.sync import transfers
from agent_bridge.protocol.roster import Member, Roster
from agent_bridge.records import Message, Peer, Transfer
from agent_bridge.states import Ending, ReportFormat
from agent_bridge.system import clock
from agent_bridge.system.background import Background
from agent_bridge.system.context import Context
from agent_bridge.tasks import appointment

from .bridge import Bridge
from .conversation import Conversation
from .waking import Waking

if TYPE_CHECKING:
    from agent_bridge.agents.hub.outcomes import Fanout
    from agent_bridge.report.export import WrittenReport

    from .approvals import Approvals
    from .board import Board
    from .coordinator import Coordinator
    from .diagnostics import Diagnostics
    from .grants import Grants
    from .history import History
    from .monitor import Monitor
    from .pruning import Pruned
    from .supervision import Supervision
    from .webhooks import Webhooks

__all__ = ["DiskUse", "LocalPeer"]


class LocalPeer(Bridge):
    """A `Bridge`, with what it takes to show it to a person or an agent. Get one from `Project`.

    Any thread may call it. The parts that `send` and `wait` do not need are imported when they are first used.
    """

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation(self._mailbox)

    @cached_property
    def waking(self) -> Waking:
        return Waking(self._mailbox)

    @cached_property
    def approvals(self) -> "Approvals":
        from .approvals import Approvals

        return Approvals(self._mailbox)

    @cached_property
    def grants(self) -> "Grants":
        from .grants import Grants

        return Grants(self._mailbox)

    @cached_property
    def history(self) -> "History":
        from .history import History

        return History(self._mailbox.peer_dir)

    @cached_property
    def board(self) -> "Board":
        from .board import Board

        return Board(self._mailbox.peer_dir)

    @cached_property
    def coordinator(self) -> "Coordinator":
        from .coordinator import Coordinator

        return Coordinator(self._mailbox)

    @cached_property
    def webhooks(self) -> "Webhooks":
        from .webhooks import Webhooks

        return Webhooks(self._mailbox)

    @cached_property
    def diagnostics(self) -> "Diagnostics":
        from .diagnostics import Diagnostics

        return Diagnostics(self._mailbox)

    @cached_property
    def supervision(self) -> "Supervision":
        from .supervision import Supervision

        return Supervision(self._mailbox.peer_dir)

    def monitor(self) -> "Monitor":
        """Keep mail moving, without taking any, until the result is closed."""
        from .monitor import Monitor

        return Monitor(self._mailbox)

    # Where it lives.

    @property
    def context(self) -> Context:
        return self._mailbox.peer_dir.context

    @property
    def state_folder(self) -> Path:
        return self._mailbox.peer_dir.state_dir.path

    @property
    def project_root(self) -> Path:
        return self._mailbox.peer_dir.state_dir.project

    @property
    def dashboard_process(self) -> Background:
        return self._mailbox.peer_dir.dashboard

    @property
    def callback_secret_file(self) -> Path:
        """The file with the secret that signs the callbacks of the tasks that this peer delegates."""
        from agent_bridge.agents.hub import callbacks

        return callbacks.secret_path(self._mailbox.peer_dir)

    def neighbours(self) -> list["LocalPeer"]:
        """Open the folder's other peers, apart from its services."""
        everyone = self._mailbox.peer_dir.state_dir.peers()
        return [LocalPeer(self._mailbox.for_peer(other)) for other in everyone if other.peer_id != self.peer_id]

    def require_folder(self) -> None:
        """Raise if the state folder has been moved, deleted or taken over."""
        self._mailbox.peer_dir.require_folder()

    def command(self, arguments: str) -> str:
        """Return a line for someone to run as this peer."""
        return self._mailbox.peer_dir.command(arguments)

    def keep_body(self, message_id: str, suffix: str, data: bytes) -> Path:
        """Save the whole of a body that is shown cut, and return where."""
        return self._mailbox.peer_dir.keep_body(message_id, suffix, data)

    def disk_use(self) -> DiskUse:
        return disk.use(self.state_folder)

    def prune(self, age: timedelta, *, history: bool, dry_run: bool) -> "Pruned":
        """Delete the state folder's files that are older than `age`, and with `history`, its messages."""
        from . import pruning

        before = clock.now_ms() - age // timedelta(milliseconds=1)
        return pruning.prune(self._mailbox.peer_dir.state_dir, before, history=history, dry_run=dry_run)

    # Its place in the bridge.

    @property
    def is_host(self) -> bool:
        return self._mailbox.peer_dir.is_host

    @property
    def dialled_address(self) -> str:
        """Where this peer itself reaches the relay, which for a host is not where its peers do."""
        return str(self._mailbox.peer_dir.address)

    @property
    def runs_relay(self) -> bool:
        """Whether the bridge's relay runs from this folder."""
        return self.is_host and not self._mailbox.peer_dir.state.is_on_team_relay

    @property
    def is_relay_running(self) -> bool:
        """Whether this folder's own relay process is there now."""
        from agent_bridge.hosting.control import Control  # Most commands need nothing of the hosting.

        return Control(self._mailbox.peer_dir.state_dir.path).is_running()

    @property
    def ended(self) -> Ending | None:
        return self._mailbox.peer_dir.ended

    @property
    def is_drained(self) -> bool:
        """Whether this peer has ended, and nothing more will come or go."""
        return self._mailbox.peer_dir.state.is_drained

    def require_membership(self) -> None:
        """Raise `Ended` if this peer is no longer in its bridge."""
        self._mailbox.peer_dir.require_membership()

    def roster(self) -> Roster:
        return self._mailbox.peer_dir.roster()

    def peers(self) -> tuple[Peer, ...]:
        """Return the other peers as the relay last described them, without asking it again."""
        return self._mailbox.peers()

    def services_elsewhere(self) -> list[Member]:
        """Return the service peers that do not run from this folder."""
        peer_dir = self._mailbox.peer_dir
        services = [member for member in peer_dir.roster().present if member.service]
        return [member for member in services if not peer_dir.shares_folder_with(member.id)]

    def coordinator_warnings(self) -> list[str]:
        """Return a warning for each peer that has the coordinator's role and was not given it."""
        return appointment.warnings(self._mailbox.peer_dir)

    def version_note(self) -> str | None:
        """Return a sentence on the peers that run another version."""
        return status.version_note(self._mailbox.peer_dir)

    # Mail that it holds.

    def sync_warnings(self) -> list[str]:
        """Return why `inbox` or `log` could not fetch all mail first, if that happened."""
        failure = self._mailbox.engine.last_failure
        if failure:
            return [str(failure)]
        is_arriving = transfers.has_slow_download(self._mailbox.peer_dir)
        return [f"More mail is still being downloaded. See: {self.command('status')}"] if is_arriving else []

    def transfers(self) -> list[Transfer]:
        """Return the slow download and upload that any of this peer's processes has under way, and the large files."""
        return [*transfers.slow(self._mailbox.peer_dir), *self.large_transfers()]

    def large_transfers(self) -> list[Transfer]:
        return list(transfers.large_files(self._mailbox.peer_dir))

    def request_file(self, message_id: str, number: int) -> None:
        """Have a large file downloaded in the background, by whichever process holds the mail poll."""
        from agent_bridge.client.mailbox import large_files

        large_files.ask_for(self._mailbox.peer_dir, self.message(message_id).id, [number])

    def fanouts(self, most: int) -> "list[Fanout]":
        """Return this peer's latest fan-outs with their outcomes, the newest first."""
        from agent_bridge.agents.hub.outcomes import FanoutStore

        return FanoutStore(self._mailbox.journal).latest(most)

    @property
    def last_thread(self) -> str | None:
        """The thread that the next `send` continues."""
        return self._mailbox.peer_dir.last_thread

    def message(self, prefix: str) -> Message:
        """Return the message with an id, or with any start of one that no other message has."""
        return history.find(self._mailbox.peer_dir, prefix)

    def write_note(self, text: str, thread: str | None, key: str) -> str:
        """Give this peer's agent a note from its user, and return its id. A repeat with the same `key` adds none."""
        return notes.write(self._mailbox.peer_dir, text, thread, key)

    def write_report(self, thread: str | None, form: ReportFormat, *, is_masked: bool) -> "WrittenReport":
        """Write the report of the latest test cycle, or of one thread."""
        from agent_bridge.report import export

        self._mailbox.engine.try_sync()
        return export.write(self._mailbox.peer_dir, thread, form, is_masked=is_masked)
