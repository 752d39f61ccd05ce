"""Whether a peer's attachments may be opened. A stranger's first move should not be a file."""

from pathlib import PurePosixPath

from agent_bridge.client.journal import Journal
from agent_bridge.protocol.message import File

_SENT_HELLO, _GOT_HELLO, _SENT_MORE, _GOT_MORE = 1, 2, 4, 8
_ACQUAINTED = _SENT_HELLO | _GOT_HELLO | _SENT_MORE | _GOT_MORE

_RUNNABLE = """
    sh bash zsh fish ksh csh command ps1 psm1 bat cmd vbs vbe wsf hta scpt applescript py pyw pyc pyz rb pl php lua
    js mjs cjs jsx ts mts cts tsx groovy gradle kts sql exe com scr msi dll so dylib lnk reg desktop appimage run
    jar war apk aab ipa app dmg pkg deb rpm whl wasm
"""
# A script, ELF, Windows, Mach-O in its three forms, a Java class or fat binary, and Android's dex.
_MAGIC = (b"#!", b"\x7fELF", b"MZ\x90", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"dex\n")


def is_executable(file: File) -> bool:
    name = PurePosixPath(file.name.lower().rstrip(". "))
    return (
        name.suffix[1:] in _RUNNABLE.split()
        or name.name in ("makefile", "dockerfile")
        or file.data.removeprefix(b"\xef\xbb\xbf").startswith(_MAGIC)
    )


def is_acquainted(journal: Journal, peer: str) -> bool:
    """Hellos and one more message have gone each way."""
    return bool(journal.db.value("SELECT exchanged FROM peers WHERE peer = ?", peer) == _ACQUAINTED)


def note_message(journal: Journal, peer: str, kind: str, *, sent: bool) -> None:
    hello, more = (_SENT_HELLO, _SENT_MORE) if sent else (_GOT_HELLO, _GOT_MORE)
    step = hello if kind == "hello" else more
    journal.db.run("UPDATE peers SET exchanged = exchanged | ?1 WHERE peer = ?2 AND NOT exchanged & ?1", step, peer)
