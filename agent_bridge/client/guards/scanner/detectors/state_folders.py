"""The private parts of any state folder, agent or git directory, which never cross the bridge."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from agent_bridge.client.storage import layout

from .. import sieves
from ..findings import OwnSecrets, Span
from ..views import View

DATABASE = "a database of this program"

# Every database of this program has this table. SQLite stores the statement as text, and a dump repeats it.
_SCHEMAS_TABLE = rb"CREATE TABLE schemas \(package TEXT PRIMARY KEY, version INTEGER NOT NULL\)"
_SQLITE_FILES = (b"SQLite format 3\0", b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9", bytes(28))
_SQLITE_DUMPS = (b"PRAGMA foreign_keys=OFF;", b"BEGIN TRANSACTION;")
_KEYS_FILE = rb"secret[\"']\s{0,80}:\s{0,80}[\"']([A-Za-z0-9+/]{171}=)[\"']"
_DASHBOARD_LINK = rb"(?:127\.0\.0\.1:[0-9]{1,5}|localhost:7879)/?\?t=((?![0-9]++\b)[\w-]{16,}+)"


def is_database(data: bytes) -> bool:
    """Tell whether a file is a journal, a relay's or an agent's database, or a side file or dump of one."""
    return data.startswith(_SQLITE_FILES + _SQLITE_DUMPS) and re.search(_SCHEMAS_TABLE, data) is not None


def private_kind(member_name: str) -> str | None:
    """Return what an archive's member is, if its path makes it private."""
    parts = posixpath.normpath(member_name.replace("\\", "/").lower()).split("/")
    for folder, child in pairwise(parts):
        if folder == ".git":
            return "a file of a git directory"
        if folder == layout.FOLDER_NAME and child not in (*layout.PUBLIC_PARTS, layout.RULES_FILE):
            return "a private file of a state folder"
    return None


def find(view: View, own: OwnSecrets) -> Iterator[Span]:
    text = view.text
    # Reading the keys takes a while in a folder with many peers, and none is shorter than this.
    for key, kind in own.keys() if any(sieves.runs(text, rb"[\w+/=-]", 32)) else ():
        at = text.find(key.encode())
        while at >= 0:
            yield Span(at, at + len(key.encode()), kind, never=True)
            at = text.find(key.encode(), at + len(key))
    if b"secret" in text:
        for found in re.finditer(_KEYS_FILE, text):
            yield Span(*found.span(1), "a state folder's private key", never=True)
    if b"?t=" in text:
        for found in re.finditer(_DASHBOARD_LINK, text):
            yield Span(*found.span(1), "the dashboard's link", never=True)
