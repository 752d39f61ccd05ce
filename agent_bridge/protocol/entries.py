"""Writing roster entries. `roster` judges them."""

from . import crypto, limits
from .codes import Code
from .encoding import base64, dump, pack
from .keys import Identity
from .roster import Roster
from .version import __version__


def write(roster: Roster, author: Identity, kind: str, now: int, **fields: object) -> bytes:
    """Return a signed entry of any kind that follows the roster's head."""
    payload = _payload(roster, author, kind, now, fields)
    return pack([payload, crypto.sign(author.signer, "entry", payload)])


def created(host: Identity, now: int, role: str, name: str, *, observer: bool) -> bytes:
    """Return a bridge's first entry, whose hash is the bridge's id."""
    return write(Roster(), host, "created", now, **_introduction(host, role, name), observer=observer)


def invited(
    roster: Roster,
    host: Identity,
    now: int,
    code: Code,
    *,
    role: str | None = None,
    observer: bool = False,
    life_ms: int = limits.CODE_LIFE_MS,
) -> bytes:
    """Return the entry that lets the holder of a code join."""
    return write(
        roster,
        host,
        "invited",
        now,
        locator=code.locator,
        key=base64(code.public_key),
        mac=base64(code.mac(roster.bridge_id)),
        expires_at=now + life_ms,
        observer=observer,
        role=role,
    )


def joined(
    roster: Roster, peer: Identity, now: int, code: Code, role: str, name: str, *, service: bool = False
) -> bytes:
    """Return a newcomer's entry, signed with its own key and with its code's."""
    fields = {**_introduction(peer, role, name), "locator": code.locator, "service": service}
    payload = _payload(roster, peer, "joined", now, fields)
    by_peer = crypto.sign(peer.signer, "entry", payload)
    by_code = crypto.sign(code.signer, "invite", payload)
    return pack([payload, by_peer, by_code])


def _introduction(peer: Identity, role: str, name: str) -> dict[str, object]:
    keys = peer.public
    return {"sign": base64(keys.sign), "kem": base64(keys.kem), "role": role, "name": name, "version": __version__}


def _payload(roster: Roster, author: Identity, kind: str, now: int, fields: dict[str, object]) -> bytes:
    previous = roster.head if roster else None
    return dump({"kind": kind, "n": len(roster), "prev": previous, "by": author.peer_id, "at": now, **fields})
