"""A message's attachments, for the page. They are numbered from 1."""

from pathlib import Path

from agent_bridge.presentation import plain, wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Attachment, Message
from agent_bridge.states import FileState

from .auth import key_for
from .views import View

# SVG is left out because it can hold scripts.
_IMAGE_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


def listed(message: Message, token: str) -> list[View]:
    """Return each attachment's name, and an address that opens only that file."""
    numbered = enumerate(message.attachments, 1)
    return [_view(file, f"/files/{message.id}/{number}", token) for number, file in numbered]


def path_of(message: Message, number: int) -> Path:
    """Return where an attachment is saved, or raise."""
    if 1 <= number <= len(message.attachments):
        path = message.attachments[number - 1].path
        if path.is_file():
            return path
    raise BridgeError("unknown_file", "That attachment is not in the state folder.")


def image_type(path: Path) -> str | None:
    """Return the media type of an image that is safe to preview. It goes by the content, never by the name."""
    try:
        with path.open("rb") as file:
            start = file.read(12)
    except OSError:
        return None
    if start[:4] == b"RIFF" and start[8:] == b"WEBP":
        return "image/webp"
    return next((kind for signature, kind in _IMAGE_SIGNATURES.items() if start.startswith(signature)), None)


def _view(file: Attachment, route: str, token: str) -> View:
    return {
        "name": wording.escape(file.name),
        "size": wording.size(file.size),
        "url": f"{route}?k={key_for(token, route)}" if file.path.is_file() else None,
        "absence": plain.FILE_STATE_WORDS.get(FileState(file.state)),
        "image": image_type(file.path) is not None,
        "executable": file.executable,
    }
