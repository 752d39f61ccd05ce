"""The tasks and messages that one of our own sentences names by id, so that the page can show titles and links."""

import re
from contextlib import suppress

from agent_bridge.api.history import gist
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError

from .views import View

_ID = re.compile(r"\b(?:task|msg)_[0-9a-z]{10,20}\b")
_MOST = 20
_TITLE_CHARACTERS = 60


def named_in(peer: LocalPeer, text: str) -> dict[str, View]:
    """Return the title and the place of each id in a text, for those that this peer holds."""
    found = {}
    for cited in list(dict.fromkeys(_ID.findall(text)))[:_MOST]:
        with suppress(BridgeError):
            found[cited] = _task(peer, cited) if cited.startswith("task_") else _message(peer, cited)
    return found


def _task(peer: LocalPeer, cited: str) -> View:
    task = peer.board.get(cited)
    return {"title": _title(task.title), "route": {"view": "board", "task": task.id}}


def _message(peer: LocalPeer, cited: str) -> View:
    message = peer.history.get(peer.message(cited).id)
    words = gist(message, _TITLE_CHARACTERS) or message.type.replace("_", " ")
    return {"title": _title(words), "route": {"thread": message.thread, "m": message.id}}


def _title(text: str) -> str:
    return wording.escape(wording.cut(text, _TITLE_CHARACTERS))
