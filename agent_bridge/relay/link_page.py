"""The page that a link shows in a browser. It is the same for every bridge, and serving it touches no storage.

A relay is not trusted, so the page must never say where to get the program.
"""

import base64
import hashlib
from functools import cache
from pathlib import Path

from starlette.types import Scope, Send


def is_asked_for(scope: Scope) -> bool:
    """Tell whether a browser is opening a link. Any other caller of `/` is refused, as it was in version 0.1.0."""
    # A proxy that takes off a path prefix may leave no slash, or two.
    if scope["path"].strip("/") or scope["method"] not in ("GET", "HEAD"):
        return False
    return any(name == b"accept" and b"text/html" in value.lower() for name, value in scope["headers"])


async def respond(send: Send) -> None:
    """Send the page."""
    headers, body = _reply()
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


@cache
def _reply() -> tuple[list[tuple[bytes, bytes]], bytes]:
    # It is read as text, since a browser hashes a script only after it has turned CRLF into LF.
    page = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    body = page.encode()
    policy = (
        f"default-src 'none'; script-src {_hash_source(page, 'script')}; style-src {_hash_source(page, 'style')};"
        " img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    headers = {
        "content-type": "text/html; charset=utf-8",
        "content-length": str(len(body)),
        "content-security-policy": policy,
        "referrer-policy": "no-referrer",
        "x-content-type-options": "nosniff",
        "cross-origin-opener-policy": "same-origin",
        "cache-control": "no-store",
    }
    return [(name.encode(), value.encode()) for name, value in headers.items()], body


def _hash_source(page: str, tag: str) -> str:
    """Return what a content security policy calls the page's one element with this tag."""
    content = page.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
    digest = hashlib.sha256(content.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
