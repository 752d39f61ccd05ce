"""The page's list of threads, and what each has cost."""

import threading
from dataclasses import dataclass

from agent_bridge.api.history import Entry, Outline
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import plain, wording

from . import references
from .views import View

_PREVIEW_CHARACTERS = 120


@dataclass
class _Thread:
    name: str
    messages: int = 0
    characters_written: int = 0
    last_rank: int = 0
    last_id: str = ""

    def add(self, outline: Outline) -> None:
        self.messages += 1
        self.characters_written += outline.characters_written
        if outline.rank >= self.last_rank:
            self.last_rank = outline.rank
            self.last_id = outline.id


class ThreadIndex:
    """Owns each thread's totals, and adds to them as mail arrives, so that no request reads the whole journal.

    Any thread may call it. The empty thread is unthreaded mail.
    """

    def __init__(self, peer: LocalPeer) -> None:
        self._peer = peer
        self._history = peer.history
        self._lock = threading.Lock()
        self._threads: dict[str, _Thread] = {}
        self._unread: dict[str, int] = {}
        self._position = 0
        self._removals = (0, 0)
        self._revision: object = None
        # The one long read is made now, so that the first page does not wait for it.
        self._catch_up()

    def newest(self, most: int) -> View:
        """Return the threads with the latest mail, and the totals of all."""
        with self._lock:
            self._catch_up()
            ordered = sorted(self._threads.values(), key=lambda thread: -thread.last_rank)
            shown = ordered[:most]
            last_messages = self._history.entries(thread.last_id for thread in shown)
            return {
                "total": len(ordered),
                "messages": sum(thread.messages for thread in ordered),
                "threads": [self._row(thread, last) for thread, last in zip(shown, last_messages, strict=True)],
            }

    def spent(self, name: str | None) -> View:
        """Return what a thread has cost this peer's agent. None is every thread."""
        with self._lock:
            self._catch_up()
            threads = [thread for thread in self._threads.values() if name in (None, thread.name)]
        spent = self._history.spent(name)
        return {
            "messages": sum(thread.messages for thread in threads),
            "written": sum(thread.characters_written for thread in threads),
            "wakes": spent.wakes,
            "read": spent.characters,
        }

    def _row(self, thread: _Thread, entry: Entry) -> View:
        last = entry.message
        sender = last.sender.peer_id
        return {
            "name": thread.name,
            "messages": thread.messages,
            "unread": self._unread.get(thread.name, 0),
            "at": last.sent_at,
            "from": plain.label(self._peer.roster(), sender) if sender else "",
            "type": last.type,
            "retracted": last.retracted,
            "text": wording.escape(references.preview(self._peer, entry, _PREVIEW_CHARACTERS)),
        }

    def _catch_up(self) -> None:
        revision = self._history.revision()
        if revision == self._revision:
            return
        self._start_afresh_after_removal()
        for outline in self._history.outlines_after(self._position):
            self._position = outline.position
            if not outline.hidden:
                thread = self._threads.setdefault(outline.thread, _Thread(outline.thread))
                thread.add(outline)
        self._unread = self._history.unread_by_thread()
        self._revision = revision

    def _start_afresh_after_removal(self) -> None:
        """Forget the totals after a kick or a `prune`, which are the only things that take messages out of view."""
        removals = (sum(member.kicked for member in self._peer.roster().members.values()), self._history.pruned_at())
        if removals != self._removals:
            self._removals = removals
            self._threads = {}
            self._position = 0
