"""Recognising an attachment that is a script or a program."""

from pathlib import PurePosixPath

from agent_bridge.protocol.message import File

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
