"""What a caller asks to have sent, before it is addressed or judged."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from agent_bridge.client.guards import payload
from agent_bridge.client.guards.payload import Origins
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File


class Draft(NamedTuple):
    type: str
    body: str = ""
    to: Sequence[str] = ()
    thread: str | None = None
    """None follows `reply_to`. The empty one is no thread, even for a reply."""
    reply_to: str | None = None
    files: tuple[File, ...] = ()
    origins: Origins = Origins()
    wake: tuple[str, ...] | None = None
    hidden: bool = False
    expires_in_ms: int | None = None
    hops: int = 0
    claim: str | None = None
    default_thread: str | None = None
    """This applies when `thread` and `reply_to` are both None."""
    redact: bool = False
    allow_secret: str | None = None
    options: Mapping[str, object] | None = None
    caught_up: bool = False
    """The caller has just been to the relay."""
    last: bool = False
    """The caller will now await mail, and so has no more to send for the moment."""


def compose(
    peer_dir: PeerDir,
    kind: str,
    content: object = "",
    *,
    to: str | Sequence[str] | None = None,
    thread: str | None = None,
    reply_to: str | None = None,
    files: Iterable[str | os.PathLike[str]] = (),
    expires: timedelta | None = None,
    redact: bool = False,
    allow_secret: str | None = None,
    default_thread: str | None = None,
) -> Draft:
    """Return the draft for the arguments of `Bridge.send`, with its files read."""
    if not isinstance(expires, timedelta | None):
        raise BridgeError("usage", "expires must be a timedelta.", "Such as timedelta(minutes=30).")
    given = payload.read(peer_dir, content, files)
    return Draft(
        kind,
        given.body,
        [to] if isinstance(to, str) else list(to or ()),
        thread,
        reply_to,
        given.files,
        given.origins,
        expires_in_ms=None if expires is None else expires // timedelta(milliseconds=1),
        default_thread=default_thread,
        redact=redact,
        allow_secret=allow_secret,
    )
