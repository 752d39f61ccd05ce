"""Standing permissions: the user's yes, given in advance, to one kind of action for one peer.

A grant is a file in the user's data folder, which neither the project nor an allow rule reaches. Only the user makes
one. Whether it still holds is worked out each time, from the roster, the clock and the cycle.
"""

import os
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from types import NoneType
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config.caller import Caller
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import limits
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock, files

# A peer could keep a cycle going for ever, by never writing its final report.
LONGEST_CYCLE_MS = 24 * 60 * limits.MINUTE_MS
_LONGEST_MS = 30 * LONGEST_CYCLE_MS


class Kind(StrEnum):
    CODE = "code"
    TEST_DATA = "test-data"
    FOLDER = "folder"


class Grant(NamedTuple):
    """One standing permission. The fields are those of its file, and times are in milliseconds."""

    id: str
    peer_id: str
    kind: str
    folder: str | None
    """With every link followed."""
    observers: Sequence[str]
    """Who got a copy of mail to that peer when it was granted. A folder's files may go to nobody else."""
    created_at: int
    expires_at: int
    ends_with_cycle: bool
    via: str
    revoked_at: int | None = None

    @property
    def action(self) -> str:
        """What it allows, in words."""
        if self.kind == Kind.FOLDER:
            return f"sending files from {wording.escape(str(self.folder))}"
        return "changing code in this project" if self.kind == Kind.CODE else "creating and sharing test data"


def make(peer_dir: PeerDir, peer_id: str, kind: Kind, folder: Path | None, duration_ms: int | None, via: str) -> Grant:
    """Record a grant, for a time or with None until the cycle ends."""
    if peer_dir.caller is not Caller.USER:
        fix = "Your user can give one in the dashboard, or run the same command in their own terminal."
        raise BridgeError("not_allowed", "Only the user makes a grant, and no agent can.", fix)
    peer_dir.require_membership()
    if (kind is Kind.FOLDER) != (folder is not None):
        raise BridgeError("usage", "A folder goes with the kind `folder`, and only with that.", "Give both or neither.")
    if duration_ms is not None and not 0 < duration_ms <= _LONGEST_MS:
        raise BridgeError("usage", "A grant lasts for some time, and 30 days at most.", "Such as 2h.")
    now = clock.now_ms()
    grant = Grant(
        id="grant_" + base32(os.urandom(7), 10),
        peer_id=peer_id,
        kind=kind.value,
        folder=str(_checked_folder(peer_dir, folder)) if folder else None,
        observers=list(peer_dir.roster().observers(peer_dir.peer_id, [peer_id])),
        created_at=now,
        expires_at=now + (duration_ms or LONGEST_CYCLE_MS),
        ends_with_cycle=duration_ms is None,
        via=via,
    )
    _save(peer_dir, grant)
    return grant


def revoke(peer_dir: PeerDir, prefix: str) -> Grant:
    start = "grant_" + prefix.strip().lower().removeprefix("grant_")
    found = [grant for grant in everything(peer_dir) if grant.id.startswith(start)]
    if len(found) != 1 or start == "grant_":
        cause = "Several grants start that way." if found[1:] else "No grant has that id."
        raise BridgeError("unknown_grant", cause, f"See the ids: {peer_dir.command('grant')}")
    revoked = found[0]._replace(revoked_at=found[0].revoked_at or clock.now_ms())
    _save(peer_dir, revoked)
    return revoked


def everything(peer_dir: PeerDir) -> list[Grant]:
    """Return this peer's grants, those that have ended included, the newest first."""
    found = filter(None, map(_read, _folder(peer_dir).glob("grant_*.json")))
    members = peer_dir.roster().members
    return sorted((grant for grant in found if grant.peer_id in members), key=lambda grant: -grant.created_at)


def ending(peer_dir: PeerDir, grant: Grant) -> str | None:
    """Return why a grant no longer holds, or None while it does."""
    if grant.revoked_at:
        return "revoked"
    if peer_dir.ended:
        return "the bridge has ended"
    if not peer_dir.roster().is_present(grant.peer_id):
        return "the peer has gone"
    if grant.ends_with_cycle and peer_dir.state.final_report_at(grant.peer_id) >= grant.created_at:
        return "the cycle has ended"
    return "expired" if clock.now_ms() >= grant.expires_at else None


def active(peer_dir: PeerDir) -> list[Grant]:
    return [grant for grant in everything(peer_dir) if ending(peer_dir, grant) is None]


def for_action(peer_dir: PeerDir, peer_id: str, kind: Kind) -> Grant | None:
    """Return a grant under which the agent may do something other than send files, because a peer has asked."""
    matching = (grant for grant in active(peer_dir) if (grant.peer_id, grant.kind) == (peer_id, kind))
    return next(matching, None) if kind is not Kind.FOLDER else None


def for_files(peer_dir: PeerDir, paths: Sequence[Path], readers: Sequence[str]) -> Grant | None:
    """Return a grant under which all these files, by their real paths, may reach all these peers."""
    for grant in active(peer_dir):
        is_for_them = grant.peer_id in readers and set(readers) <= {grant.peer_id, *grant.observers}
        if grant.folder and paths and is_for_them and all(path.is_relative_to(grant.folder) for path in paths):
            return grant
    return None


def lines_for_agent(peer_dir: PeerDir, senders: Iterable[str | None]) -> list[str]:
    """Return a line on the grants of each peer whose mail an agent is being shown."""
    held = active(peer_dir)
    lines = []
    for peer_id in dict.fromkeys(senders):
        own = [grant for grant in held if grant.peer_id == peer_id]
        if peer_id and own:
            kinds = ", ".join(dict.fromkeys(wording.escape(f"{one.kind} {one.folder or ''}".strip()) for one in own))
            lines.append(f"your user grants {plain.label(peer_dir.roster(), peer_id)}: {kinds}")
    return lines


def _checked_folder(peer_dir: PeerDir, folder: Path) -> Path:
    context = peer_dir.context
    refusal = BridgeError(
        "not_a_folder", f"{wording.escape(wording.cut(str(folder), 200))} is not a folder.", "Check the path."
    )
    try:
        real = Path(os.path.realpath(context.absolute(context.expand_home(folder)), strict=True))
    except (OSError, RuntimeError, ValueError):
        raise refusal from None
    if not real.is_dir():
        raise refusal
    if context.home.resolve().is_relative_to(real):
        raise BridgeError("too_wide", "That folder holds your whole home folder.", "Name the one that has the files.")
    return real


def _folder(peer_dir: PeerDir) -> Path:
    return peer_dir.context.data_dir / "grants" / peer_dir.peer_id


def _read(path: Path) -> Grant | None:
    """Return the grant in a file. One that is damaged, or that only a later version knows, allows nothing."""
    try:
        grant = Grant(**files.read_json(path))
    except TypeError:
        return None
    has_times = all(isinstance(time, int) for time in (grant.created_at, grant.expires_at))
    has_peers = isinstance(grant.observers, list) and all(
        isinstance(id_, str) for id_ in (grant.peer_id, *grant.observers)
    )
    has_scope = grant.kind in tuple(Kind) and isinstance(grant.folder, str if grant.kind == Kind.FOLDER else NoneType)
    return grant if grant.id == path.stem and has_times and has_peers and has_scope else None


def _save(peer_dir: PeerDir, grant: Grant) -> None:
    folder = files.make_folder(_folder(peer_dir), parents=True)
    files.write_json(folder / f"{grant.id}.json", grant._asdict())
