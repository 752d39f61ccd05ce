"""A message's attachments, for the page. They are numbered from 1."""

import re
from pathlib import Path

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Attachment, Message, Transfer
from agent_bridge.states import FileState

from .auth import key_for
from .views import View

# What a browser may show, by how its content begins. SVG is left out because it can hold scripts.
_SIGNATURES = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"\x1a\x45\xdf\xa3": "video/webm",
    rb"....ftyp(?!hei|mif1|avif)": "video/mp4",
}


def listed(peer: LocalPeer, message: Message, token: str) -> list[View]:
    """Return each attachment's name, how far it has got, and an address that opens only that file."""
    if not message.attachments:
        return []
    moving = {one.number: one for one in peer.large_transfers() if one.message_id == message.id}
    numbered = enumerate(message.attachments, 1)
    return [_view(file, message.id, number, moving.get(number), token) for number, file in numbered]


def get(message: Message, number: int) -> Attachment:
    """Return an attachment that is in the state folder, or raise."""
    if 1 <= number <= len(message.attachments) and message.attachments[number - 1].path.is_file():
        return message.attachments[number - 1]
    raise BridgeError("unknown_file", "That attachment is not in the state folder.")


def download_name(file: Attachment) -> str:
    """Return the sender's name for a file, without a folder or anything that could hide its ending."""
    base = re.split(r"[/\\]", file.name)[-1]
    return "".join(letter if letter.isprintable() else "_" for letter in base).strip(". ") or "file"


def media_type(path: Path) -> str | None:
    """Return the type of an image or a video that is safe to show. It goes by the content, never by the name."""
    try:
        with path.open("rb") as file:
            start = file.read(12)
    except OSError:
        return None
    return next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def _view(file: Attachment, message_id: str, number: int, transfer: Transfer | None, token: str) -> View:
    route = f"/files/{message_id}/{number}"
    shown_as = (media_type(file.path) or "").partition("/")[0]
    is_moving = transfer is not None and transfer.phase == "moving"
    return {
        "name": wording.escape(file.name),
        "size": wording.size(file.size),
        "url": f"{route}?k={key_for(token, route)}" if file.state == FileState.HERE else None,
        "absence": plain.FILE_STATE_WORDS.get(FileState(file.state)),
        "request": {"id": message_id, "number": number}
        if file.state in (FileState.ON_REQUEST, FileState.FAILED)
        else None,
        "arriving": file.state == FileState.ARRIVING,
        "progress": _progress(transfer) if transfer and is_moving else None,
        "image": shown_as == "image",
        "video": shown_as == "video",
        "executable": file.executable,
    }


def _progress(transfer: Transfer) -> View:
    words = f"{transfer.direction.capitalize()}ing, {wording.size(transfer.done)} of {wording.size(transfer.size)}"
    problem = f". Held up: {wording.escape(transfer.problem)}" if transfer.problem else ""
    return {"done": transfer.done, "size": transfer.size, "words": words + problem}
