"""Roles, types, threads and display names: what they may be, and how what a user types becomes one."""

import re
import unicodedata
import zlib

from . import limits
from .encoding import is_unicode
from .errors import Invalid

SLUG = re.compile(rf"[a-z0-9._-]{{1,{limits.SLUG_CHARACTERS}}}")
# `user` and `bridge` are the other two origins of a message, and `peer_` starts an id.
ROLE = re.compile(rf"(?!(?:user|bridge)\Z|peer_){SLUG.pattern}")
NAME = re.compile(rf"[^\x00-\x1f\x7f-\x9f]{{1,{limits.NAME_CHARACTERS}}}")
# Strict, because a peer's version is printed in a line of our own.
VERSION = re.compile(r"[0-9]{1,4}(?:\.[0-9]{1,4}){1,3}(?:(?:a|b|rc|\.dev|\.post)[0-9]{1,4})?")

_SHORT_ID_CHARACTERS = 10


def slug(typed: str, what: str) -> str:
    """`Login V2` is `login-v2`. What is a slug already stays as it is."""
    if SLUG.fullmatch(typed):
        return typed
    plain = "".join(c for c in unicodedata.normalize("NFKD", typed) if not unicodedata.combining(c))
    folded = re.sub(r"[^a-z0-9._]+", "-", plain.casefold()).strip("-")
    if folded and any(c.isalpha() and not c.isascii() for c in plain.casefold()):
        # Or two names that differ only in letters of another script would become one.
        folded += f"-{zlib.crc32(plain.casefold().encode(errors='replace')) & 0xFFFF:04x}"
    if not SLUG.fullmatch(folded):
        raise Invalid(
            f"bad_{what}",
            f"A {what} is 1 to {limits.SLUG_CHARACTERS} of a-z 0-9 . _ - and this one has {len(folded)}.",
            f"Give a short {what} in Latin letters.",
        )
    return folded


def role(typed: str) -> str:
    folded = slug(typed, "role")
    if not ROLE.fullmatch(folded):
        raise Invalid("bad_role", f"The role {folded} is reserved.", "Pick another, such as backend or mobile.")
    return folded


def display_name(typed: str) -> str:
    name = " ".join(typed.split())
    if not (NAME.fullmatch(name) and is_unicode(name)):
        raise Invalid(
            "bad_name",
            f"A name is 1 to {limits.NAME_CHARACTERS} printable characters.",
            "Give a shorter --name, or none.",
        )
    return name


def short(full_id: str) -> str:
    """`msg_7kq4m2xd9r`: 50 bits, which tell apart everything that one journal holds."""
    kind, _, rest = full_id.partition("_")
    return f"{kind}_{rest[:_SHORT_ID_CHARACTERS]}"
