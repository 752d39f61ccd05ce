"""The files through which the host hands its own relay invitations that are not yet in the roster. See `own_relay`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.storage.layout import HELD_INVITATION
from agent_bridge.protocol import limits
from agent_bridge.protocol.encoding import HEX_128
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Entry, Invite
from agent_bridge.system import clock, files

from .control import Control

# For this long an expired code is still told apart from a wrong one. A long one's link may be opened weeks late.
_KEPT_MS = 24 * 60 * limits.MINUTE_MS
_LONG_KEPT_MS = limits.LONGEST_CODE_LIFE_MS


class HeldInvitation(NamedTuple):
    """An invitation whose code is yet to be used."""

    bridge: str
    entry: Entry
    """As the host signed it, at the head that the roster had then."""
    revoked: bool

    def is_revoked(self, later: Iterable[Entry]) -> bool:
        """Tell whether it is revoked: in its file, or by an entry from its own place on, which a backup may lack."""
        made_at = self.entry.fields.integer("at")

        def revokes(entry: Entry) -> bool:
            if entry.kind == "revoked":
                return self.entry.locator in entry.fields.texts("locators", HEX_128)
            return entry.kind == "kicked" and entry.fields.integer("at") >= made_at

        return self.revoked or any(map(revokes, later))


class HeldInvitations:
    """Owns the files of one relay's held invitations. It keeps nothing in memory, so any thread may call it."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._offer_file = control.path / "holding.json"

    def accept_for(self, bridges: list[str]) -> None:
        """Say, as the relay process, which bridges' invitations it holds."""
        with suppress(BridgeError):
            files.write_json(self._offer_file, {"pid": os.getpid(), "bridges": bridges}, durable=False)

    def are_accepted_for(self, bridge: str) -> bool:
        """Return whether the running relay holds this bridge's invitations. One of version 0.1.0 holds none."""
        offer = files.read_json(self._offer_file)
        return offer.get("pid") == self._control.actual().pid and bridge in offer.get("bridges", ())

    def add(self, bridge: str, raw: bytes) -> None:
        """Hold a signed `invited` entry, and delete those that expired long ago."""
        for path in self._paths():
            held = _read(path)
            if held is None or _is_long_past(Invite.of(held.entry)):
                path.unlink(missing_ok=True)
        files.write_json(self._path(Entry(raw).locator), {"bridge": bridge, "entry": raw.hex()})

    def find(self, locator: str) -> HeldInvitation | None:
        return _read(self._path(locator))

    def of_bridge(self, bridge: str) -> list[HeldInvitation]:
        """Return a bridge's invitations, also those that are used, expired or revoked."""
        return [held for held in map(_read, self._paths()) if held and held.bridge == bridge]

    def revoke(self, locator: str) -> None:
        """Mark an invitation as revoked, if it is held."""
        path = self._path(locator)
        if stored := files.read_json(path):
            files.write_json(path, stored | {"revoked": True})

    def revoke_all(self, bridge: str) -> None:
        """Mark a bridge's invitations as revoked. They are kept, so that their holders are told that."""
        for path in self._paths():
            stored = files.read_json(path)
            if stored.get("bridge") == bridge:
                files.write_json(path, stored | {"revoked": True})

    def _path(self, locator: str) -> Path:
        return self._control.path / f"{HELD_INVITATION}{locator}.json"

    def _paths(self) -> list[Path]:
        return list(self._control.path.glob(f"{HELD_INVITATION}*.json"))


def _is_long_past(invite: Invite) -> bool:
    return clock.now_ms() - invite.expires_at > (_LONG_KEPT_MS if invite.is_long else _KEPT_MS)


def _read(path: Path) -> HeldInvitation | None:
    """Return the invitation in a file, or None if the file is missing or damaged."""
    stored = files.read_json(path)
    try:
        entry = Entry(bytes.fromhex(stored["entry"]))
        # This raises if a field is damaged, so that no reader of the entry has to expect that.
        Invite.of(entry)
        return HeldInvitation(stored["bridge"], entry, "revoked" in stored)
    except (BridgeError, KeyError, ValueError):
        return None
