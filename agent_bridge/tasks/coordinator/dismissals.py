"""The alerts that this peer's user has dismissed. One stays dismissed until it ends or says something new."""

import json
import re
from collections.abc import Iterable

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.tasks.records import Finding
from agent_bridge.tasks.settings import TaskSettings


def is_dismissed(peer_dir: PeerDir, key: str, text: str) -> bool:
    return _stored(peer_dir).get(key) == _without_ages(text)


def dismiss(peer_dir: PeerDir, finding: Finding) -> None:
    with peer_dir.journal.transaction():
        TaskSettings(peer_dir).dismissed = json.dumps(_stored(peer_dir) | {finding.key: _without_ages(finding.text)})


def forget(peer_dir: PeerDir, key: str) -> None:
    """Forget an alert that has ended, so that it is seen if it comes back."""
    forget_all_but(peer_dir, _stored(peer_dir).keys() - {key})


def forget_all_but(peer_dir: PeerDir, open_keys: Iterable[str]) -> None:
    """Forget the alerts that have ended, so that one which comes back is seen."""
    still_open = set(open_keys)
    if _stored(peer_dir).keys() <= still_open:
        return
    with peer_dir.journal.transaction():
        kept = {key: text for key, text in _stored(peer_dir).items() if key in still_open}
        TaskSettings(peer_dir).dismissed = json.dumps(kept)


def _stored(peer_dir: PeerDir) -> dict[str, str]:
    return dict(json.loads(TaskSettings(peer_dir).dismissed or "{}"))


def _without_ages(text: str) -> str:
    return re.sub(r"\b[\d.]+ ?(?:s|min|h|days|%)(?!\w)", "", text)
