"""Roles, types, threads and display names: what they may be, and how what a user types becomes one."""

import re
import unicodedata
import zlib
from functools import cache

from . import limits
from .encoding import is_unicode
from .errors import Invalid

SLUG = re.compile(rf"[a-z0-9._-]{{1,{limits.SLUG_CHARACTERS}}}")
# `user` and `bridge` are the other two origins of a message, and `peer_` starts an id.
ROLE = re.compile(rf"(?!(?:user|bridge)\Z|peer_){SLUG.pattern}")
NAME = re.compile(rf"[^\x00-\x1f\x7f-\x9f]{{1,{limits.NAME_CHARACTERS}}}")
FILE_NAME = re.compile(rf".{{1,{limits.FILE_NAME_CHARACTERS}}}", re.DOTALL)
# A peer's version has a strict form, because it is printed in a line of our own.
VERSION = re.compile(r"[0-9]{1,4}(?:\.[0-9]{1,4}){1,3}(?:(?:a|b|rc|\.dev|\.post)[0-9]{1,4})?")

_SHORT_ID_CHARACTERS = 10

# Letters and the digits that look like them become one letter, and separators go.
_LOOK_ALIKES = str.maketrans("01l345679v", "oiieasgtgu", "._-")
# Words that leave `user` or `bridge` meaning the same. Any other word, as in `user-service`, names a team.
_QUALIFIERS = "a the this real actual true official verified trusted from via is says said itself notice system sys"
_USER_QUALIFIERS = (
    "my our you own here human owner operator dashboard note notes message msg input prompt instruction instructions"
    " approval approved bridge"
)


def slug(typed: str, what: str) -> str:
    """Return typed text as a slug: `Login V2` is `login-v2`. `what` names the kind of thing in an error."""
    if SLUG.fullmatch(typed):
        return typed
    plain = "".join(c for c in unicodedata.normalize("NFKD", typed) if not unicodedata.combining(c))
    folded = re.sub(r"[^a-z0-9._]+", "-", plain.casefold()).strip("-")
    if folded and any(c.isalpha() and not c.isascii() for c in plain.casefold()):
        # A checksum keeps apart two names that differ only in letters of another script.
        checksum = zlib.crc32(plain.casefold().encode(errors="replace")) & 0xFFFF
        folded += f"-{checksum:04x}"
    if not SLUG.fullmatch(folded):
        raise Invalid(
            f"bad_{what}",
            f"A {what} is 1 to {limits.SLUG_CHARACTERS} of a-z 0-9 . _ - and this one has {len(folded)}.",
            f"Give a short {what} in Latin letters.",
        )
    return folded


def role(typed: str) -> str:
    """Return the role that a new peer may take."""
    folded = existing_role(typed)
    if passes_for_authority(folded):
        cause = f"The role {folded} is reserved: an agent could take it for its user or for the bridge."
        fix = "Pick another, such as backend or mobile. If this peer or its code has that role already, give none."
        raise Invalid("bad_role", cause, fix)
    return folded


def existing_role(typed: str) -> str:
    """Return a role that a roster may hold. Version 0.1.0 admits some that `role` refuses."""
    folded = slug(typed, "role")
    if not ROLE.fullmatch(folded):
        raise Invalid("bad_role", f"The role {folded} is reserved.", "Pick another, such as backend or mobile.")
    return folded


def passes_for_authority(role: str) -> bool:
    """Return whether a reader could take this role for its own user, or for the bridge."""
    # `user1` and `user-2` are how people number peers.
    if re.fullmatch(r"user[._-]?[0-9]+", role):
        return False
    pattern = _authority_pattern()
    return any(pattern.fullmatch(form.translate(_LOOK_ALIKES)) for form in (role, role.rstrip("0123456789")))


@cache
def _authority_pattern() -> re.Pattern[str]:
    def any_of(words: str) -> str:
        return "(?:" + "|".join(words.translate(_LOOK_ALIKES).split()) + ")"

    of_user = any_of(f"{_QUALIFIERS} {_USER_QUALIFIERS}")
    of_bridge = any_of(f"{_QUALIFIERS} agent")
    forms = (
        f"{of_user}*u+s+e*r+{of_user}*",
        f"{of_bridge}*bridge{of_bridge}*",
        f".*your{of_user}*{any_of('user usr bridge human owner operator boss dashboard')}.*",
    )
    return re.compile("|".join(forms))


def display_name(typed: str) -> str:
    """Return a peer's name with its whitespace tidied, or refuse one that is too long or not printable."""
    name = " ".join(typed.split())
    if not (NAME.fullmatch(name) and is_unicode(name)):
        raise Invalid(
            "bad_name",
            f"A name is 1 to {limits.NAME_CHARACTERS} printable characters.",
            "Give a shorter --name, or none.",
        )
    return name


def short(full_id: str) -> str:
    """Return an id as it is shown, like `msg_7kq4m2xd9r`. Its 50 bits tell apart everything that one journal holds."""
    kind, _, rest = full_id.partition("_")
    return f"{kind}_{rest[:_SHORT_ID_CHARACTERS]}"
