"""The tasks and messages that one of our own sentences names by id, so that the page can show titles and links."""

import re
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.api.history import Entry, bodies, gist
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Message
from agent_bridge.states import Origin

from .views import View

_ID = re.compile(r"\b(?:task|msg)_[0-9a-z]{10,20}\b")
_MOST = 20
_TITLE_CHARACTERS = 60
# An id may be longer than its title, so a notice is read this many times further than it is shown.
_READ_AHEAD = 4


class _Reference(NamedTuple):
    title: str
    route: View


def is_ours(entry: Entry) -> bool:
    """Tell whether a message was worded on this side. An id in a peer's own words stays as the peer wrote it."""
    return entry.is_derived or entry.message.origin != Origin.PEER


def named_in(peer: LocalPeer, text: str) -> dict[str, View]:
    """Return the title and the place of each id in a text, for those that this peer holds."""
    return {cited: {"title": wording.escape(one.title), "route": one.route} for cited, one in _find(peer, text).items()}


def preview(peer: LocalPeer, entry: Entry, most: int) -> str:
    """Return a message in one line, not yet escaped. In one of ours, titles take the place of ids."""
    if not is_ours(entry):
        return gist(entry.message, most)
    is_task_move = entry.is_derived and entry.message.is_json
    read = _task_move if is_task_move else gist
    text = read(entry.message, _READ_AHEAD * most)
    titles = {cited: one.title for cited, one in _find(peer, text).items()}
    titled = _ID.sub(lambda match: titles.get(match[0], match[0]), text)
    return wording.cut(titled, most)


def _task_move(message: Message, most: int) -> str:
    """Return a task's move as its card has it: the task's id, its state, and then the other fields."""
    fields = dict(bodies.words(message).other)
    task = fields.pop("task", "")
    fields.pop("title", "")
    # An offer has no state, and its type says what it is.
    state = fields.pop("state", message.type.removeprefix("task_")).replace("_", " ")
    line = f"{task} ({state}) {bodies.joined(tuple(fields.items()))}"
    return " ".join(line[:most].split())


def _find(peer: LocalPeer, text: str) -> dict[str, _Reference]:
    found = {}
    for cited in list(dict.fromkeys(_ID.findall(text)))[:_MOST]:
        with suppress(BridgeError):
            found[cited] = _task(peer, cited) if cited.startswith("task_") else _message(peer, cited)
    return found


def _task(peer: LocalPeer, cited: str) -> _Reference:
    task = peer.board.get(cited)
    return _Reference(wording.cut(task.title, _TITLE_CHARACTERS), {"view": "board", "task": task.id})


def _message(peer: LocalPeer, cited: str) -> _Reference:
    message = peer.history.get(peer.message(cited).id)
    words = gist(message, _TITLE_CHARACTERS) or message.type.replace("_", " ")
    return _Reference(words, {"thread": message.thread, "m": message.id})
