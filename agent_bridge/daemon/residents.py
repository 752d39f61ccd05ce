"""The peers whose mailboxes the daemon holds open: all of its folder's, apart from the services."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agent_bridge.agents.hub import callbacks
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.client.mailbox import listener_lock
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.mailbox.upkeep import Upkeep
from agent_bridge.client.storage import history, large_files, process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.client.storage.tables.transfers import Phase
from agent_bridge.client.sync import courier
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.coding_agents import conversations
from agent_bridge.config.caller import Caller
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import locks
from agent_bridge.system.context import Context
from agent_bridge.tasks.handler import MAILBOXES

log = logging.getLogger(__name__)

# A sandboxed command cannot signal the daemon, and asks several times in a row, so after one ask it looks more often.
_IDLE_COURIER_SECONDS = 0.5
_BUSY_COURIER_SECONDS = 0.02
_BUSY_FOR_SECONDS = 10.0
_REPORT_SECONDS = 1.5
_UPKEEP_SECONDS = 2.0


class Resident:
    """Owns one peer's mailbox, its mail poll, and the threads for its courier, its upkeep and its callbacks.

    The daemon's main thread calls it. Any thread may use `mailbox` and call `look_again`.
    """

    def __init__(self, peer_dir: PeerDir, on_use: Callable[[], None]) -> None:
        self.peer_dir = peer_dir
        self.mailbox = MAILBOXES.open(peer_dir)
        self._on_use = on_use
        self._closed = threading.Event()
        self._poster: threading.Thread | None = None
        self._callbacks_file = callbacks.process_of(peer_dir).status_file
        self.mailbox.engine.inbound.retry_set_aside()
        self._lock = locks.Lock(peer_dir.daemon_lock)
        self._lock.acquire(timeout=1)
        self._date_lock()
        self._subscription = self.mailbox.subscribe(Demand.DAEMON)
        threading.Thread(target=self._be_courier, daemon=True).start()
        threading.Thread(target=self._keep_up, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        poll = self._subscription.mail
        self._subscription.close()
        self._lock.release()
        if poll and poll.is_connected:
            # A closed bridge's relay stays up until it hears that this peer has everything.
            with suppress(BridgeError):
                self.mailbox.engine.report(_REPORT_SECONDS)

    def look_again(self) -> None:
        self._subscription.look_again()

    def tick(self) -> bool:
        """Do what is due, and return whether the peer still has mail to move or callbacks to post."""
        self._date_lock()
        try:
            if not self._is_posting() and self.owes_callbacks():
                self._poster = threading.Thread(target=self._post_callbacks, daemon=True)
                self._poster.start()
            return self._is_posting() or not _is_finished(self.peer_dir)
        except BridgeError:
            # The engine meets a damaged or locked journal too and reports it, and supervision has to go on.
            return True

    def owes_callbacks(self) -> bool:
        return self._callbacks_file.exists() and callbacks.are_owed(self.peer_dir)

    def problem(self) -> str | None:
        """Return why mail is not moving, if that is known."""
        poll = self._subscription.mail
        reason = self._subscription.fault or (poll and poll.outage)
        if reason is None:
            return None
        return reason.message if isinstance(reason, BridgeError) else f"Syncing fails ({type(reason).__name__})."

    def _date_lock(self) -> None:
        with suppress(OSError):
            os.utime(self._lock.path)

    def _is_posting(self) -> bool:
        return self._poster is not None and self._poster.is_alive()

    def _be_courier(self) -> None:
        busy_until = 0.0
        while not self._closed.wait(_BUSY_COURIER_SECONDS if time.monotonic() < busy_until else _IDLE_COURIER_SECONDS):
            self._subscription.set_listening(listener_lock.is_held_in_sandbox(self.peer_dir))
            if not courier.has_questions(self.peer_dir):
                continue
            self._on_use()
            try:
                self.mailbox.engine.for_command(self.peer_dir).serve_sandbox()
                self.look_again()
            except Exception:
                log.exception("a sandboxed command could not be served")
            else:
                busy_until = time.monotonic() + _BUSY_FOR_SECONDS

    def _keep_up(self) -> None:
        """This has a thread of its own, since it may have to wait for the relay or for the journal."""
        upkeep = Upkeep(self.mailbox.engine)
        peer = LocalPeer(self.mailbox)
        while not self._closed.wait(_UPKEEP_SECONDS):
            try:
                conversations.observe(peer)
                upkeep.step()
                history.extend_search_index(self.peer_dir, most_batches=2)
            except BridgeError:
                # The engine meets a full disk or a locked journal too, and reports it.
                continue
            except Exception:
                log.exception("presence and reminders could not be kept up")
                self._closed.wait(_BUSY_FOR_SECONDS)

    def _post_callbacks(self) -> None:
        from agent_bridge.agents.hub.callback_poster import CallbackPoster  # Most folders never owe a callback.

        try:
            CallbackPoster(self.peer_dir).post_while_owed(self._closed)
        except Exception:
            log.exception("callbacks could not be posted")
            self._closed.wait(_BUSY_FOR_SECONDS)


class Residents:
    """Keeps a `Resident` for each peer that still has mail to move.

    The daemon's main thread calls it. Any thread may call `project`, `use_https` and `look_again`.
    """

    def __init__(self, state_dir: StateDir, on_use: Callable[[], None]) -> None:
        self._state_dir = state_dir
        self._on_use = on_use
        self._by_id: dict[str, Resident] = {}
        """It is replaced and never changed, so that other threads can read it."""
        self._finished: set[str] = set()
        self._unreadable: str | None = None
        """Why a peer's journal could not be opened."""

    def all(self) -> list[Resident]:
        return list(self._by_id.values())

    def are_all_finished(self) -> bool:
        """Tell whether every peer that has ever joined from this folder is known to have ended."""
        self.take_in_newcomers()
        return not self._by_id and not self._unreadable

    def use_https(self) -> bool:
        return any(resident.peer_dir.address.scheme == "https" for resident in self.all())

    def problem(self) -> str | None:
        """Return why some peer's mail is not moving, if that is known."""
        return self._unreadable or next(filter(None, (resident.problem() for resident in self.all())), None)

    def take_in_newcomers(self) -> None:
        self._unreadable = None
        for peer_id in set(self._state_dir.peer_ids()) - self._by_id.keys() - self._finished:
            try:
                self._take_in(PeerDir(self._state_dir, peer_id))
            except BridgeError as error:
                # One damaged journal must not stop the folder's other peers.
                self._unreadable = str(error)

    def tick(self) -> None:
        for resident in self.all():
            if not resident.tick():
                self._let_go(resident)
                self._finished.add(resident.peer_dir.peer_id)

    def look_again(self) -> None:
        for resident in self.all():
            resident.look_again()

    def close(self) -> None:
        for resident in self.all():
            self._let_go(resident)

    def project(self, context: Context, peer: str | None, caller: Caller) -> Project:
        """Return the state folder as one command sees it, with the residents' mailboxes."""
        return _ResidentProject(context, peer, caller, {key: one.mailbox for key, one in self._by_id.items()})

    def _take_in(self, peer_dir: PeerDir) -> None:
        if not peer_dir.joined_at:
            return
        _sweep(peer_dir)
        if _is_finished(peer_dir) and not callbacks.are_owed(peer_dir):
            self._finished.add(peer_dir.peer_id)
            return
        self._by_id = {**self._by_id, peer_dir.peer_id: Resident(peer_dir, self._on_use)}
        process_records.note_daemon(self._state_dir, peer_dir.peer_id)

    def _let_go(self, resident: Resident) -> None:
        self._by_id = {key: other for key, other in self._by_id.items() if other is not resident}
        resident.close()
        _sweep(resident.peer_dir)
        with suppress(BridgeError):
            process_records.forget_daemon(self._state_dir.context, resident.peer_dir.peer_id)


class _ResidentProject(Project):
    """It judges the folder and the caller as any project does, and then shares what the daemon has open."""

    def __init__(self, context: Context, peer: str | None, caller: Caller, mailboxes: dict[str, Mailbox]) -> None:
        super().__init__(context, peer=peer, caller=caller)
        self._mailboxes = mailboxes

    def _state_dir(self, start: Path | None = None) -> StateDir:
        state_dir = super()._state_dir(start)
        # Another folder may hold the same peer, if it is a copy of this one.
        here = [one.peer_dir for one in self._mailboxes.values() if one.peer_dir.state_dir.path == state_dir.path]
        for peer_dir in here:
            peer_dir.journal.require_known_tables()
        state_dir.open_peers = {peer_dir.peer_id: peer_dir for peer_dir in here}
        return state_dir

    def _mailbox_of(self, peer_dir: PeerDir) -> Mailbox:
        if peer_dir.peer_id not in peer_dir.state_dir.open_peers:
            return super()._mailbox_of(peer_dir)
        return self._mailboxes[peer_dir.peer_id].for_command(peer_dir)


def _sweep(peer_dir: PeerDir) -> None:
    """The engine meets a full disk or a locked journal too, and reports it."""
    with suppress(BridgeError):
        large_files.sweep(peer_dir)


def _is_finished(peer_dir: PeerDir) -> bool:
    if peer_dir.ended is None:
        return False
    has_files_to_move = any(transfer.phase is Phase.MOVING for transfer in peer_dir.journal.transfers.unfinished())
    return (peer_dir.state.is_drained and not has_files_to_move) or peer_dir.relay_has_stopped()
