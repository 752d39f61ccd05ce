"""Links, `ADDRESS/#CODE`: writing one, and finding one in whatever a chat program has made of it.

A browser sends no fragment to a server, so opening a link does not tell the relay its code. Nothing here makes a
request: a wrapper such as Safe Links is undone from its own text. No error repeats the text, since that holds a code.
"""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from .address import Address, parse_address
from .codes import Code
from .errors import BridgeError, Invalid

_LONGEST_TEXT = 20_000
_MOST_WRAPPERS = 5
_FLAGS = re.IGNORECASE | re.ASCII

# After `_tidied`, a line break is one `\n`, and it may stand anywhere in an address or a code.
_SCHEME = r"h\n?t\n?t\n?p\n?(?:s\n?)?:\n?/\n?/"
_HOST_AND_PATH = r"(?:\n?\[[0-9a-f:.\n]+\]|[\w.\n-]{1,300})(?::[0-9\n]+|\n:[0-9\n]+)?\n?(?:/[\w.~/\n-]{0,300})?"
_QUERY = r"(?:\?[^ #<>\"]*)?"
_CODE = r"(?:[0-9a-z][-_ \n]{0,3}){19}[0-9a-z](?![0-9a-z])"
# Capitals and then lower case, after a gap, are a code that was cut short and the words that follow it.
# The letters i, l and o do not count, since people type them for digits.
_CUT_CODE = r"[^a-hjkmnp-z]*[A-Z][^a-hjkmnp-z]*[ \n].*[a-hjkmnp-z]"
_CODE_START = r"(?:#|-code[ =\n][\"']?)\n?[0-9a-z]"
# Without a scheme, nothing says where an address begins. So it has to begin the text, or follow the command's name.
_BARE_START = r"(?:\A|\b(?:connect|resume)[ \n])[ \"'`<(*]*"
_FRAGMENT = rf"{_QUERY}#\n?(?P<code>{_CODE})"
_LINK = rf"(?P<address>{_SCHEME}{_HOST_AND_PATH}){_FRAGMENT}"
_BARE_LINK = rf"{_BARE_START}(?P<address>{_HOST_AND_PATH}){_FRAGMENT}"
# Slack's and Markdown's links, where they stand for the address of a connect line.
_BEFORE_FLAG = r"(?=[\"'`]*[ \n]-+(?:role|name|as|code)\b)"
_LABELLED_ADDRESSES = (
    rf"<(?P<target>{_SCHEME}[^ |<>]{{1,700}})\|(?P<label>[^ <>]{{0,400}})>{_BEFORE_FLAG}",
    rf"\[(?P<label>[^ \[\]]{{0,400}})\]\((?P<target>{_SCHEME}[^ ()]{{1,700}})\){_BEFORE_FLAG}",
)
_CONNECT_LINE = (
    rf"(?:{_BARE_START}|(?={_SCHEME}))(?P<address>(?:{_SCHEME})?{_HOST_AND_PATH})[\"'`>]*"
    rf"(?:[ \n]-+(?:role|name|as)[ =\n][^ \n]+)*[ \n]-+code[ =\n][\"']?(?P<code>{_CODE})"
)
_ROLE_FLAG = r"[ \n]-+role[ =\n][\"']?([\w.-]*\w)"
_ROLE_AFTER_CODE = rf"[\"'`>]*(?:[ \n]-+(?:name|as)[ =\n][^ \n]+)*{_ROLE_FLAG}"

# A URL with another in its query is a wrapper, such as Safe Links, unless that only says where the reader came from.
_TRACKING = r"\n?(?:utm_|ref\w*=|source=|from=)"
_REDIRECT = (
    rf"{_SCHEME}[^ ?#<>\"|()]*\?(?:[^ #<>\"|]*?&)??(?!{_TRACKING})[\w\n-]+=\n?"
    r"(?P<target>h\n?t\n?t\n?p\n?s?\n?[:%][^ &#<>\"|)]*)(?:&[^ #<>\"|)]*)?"
)
_PROOFPOINT = r"https://urldefense\.(?:com|us)/v3/__(?P<target>[^ ]+?)__;[^ <>\"|)\n]*"
_WRAPPER_HOST = (
    r"(?:[^ /]{1,200}\.)?(?:safelinks\.protection\.(?:outlook\.com|office365\.us)"
    r"|teams\.cdn\.office\.net|static\.microsoft"
    r"|google\.(?:com|com?\.[a-z]{2}|[a-z]{2})|urldefense\.(?:com|us|proofpoint\.com)|slack-redir\.net"
    r"|mimecast(?:protect)?\.com|protection\.sophos\.com|linkprotect\.cudasvc\.com|t\.co|bit\.ly|tinyurl\.com|lnkd\.in)"
)
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#35;": "#", "&amp;": "&"}
_ASK_AGAIN = 'Copy the whole link again, in quotes: agent-bridge connect "ADDRESS/#CODE". Or give the code as --code.'


class Link(NamedTuple):
    """What a pasted text says about joining."""

    address: str
    """`parse_address` takes it. It has no scheme if the text gave none."""
    code: Code
    role: str | None = None
    """The `--role` of a pasted connect line."""


def write(address: Address, code: Code) -> str:
    return f"{address}/#{code.display}"


def read(pasted: str, code: str | None = None) -> Link:
    """Return the link or the connect line in a text. With `code`, the text needs only an address."""
    if code is not None:
        return Link(address_in(pasted), code_in(code))
    text = _cleaned(pasted)
    if link := _only_link(text):
        return link
    if _has_whole_code(text):
        raise BridgeError("usage", "That has a code, but no address that can be told from the rest.", _ASK_AGAIN)
    if re.search(_CODE_START, text, _FLAGS):
        raise Invalid(
            "bad_code", "The code is cut short or damaged. It has four groups of five characters.", _ASK_AGAIN
        )
    if re.search(rf"{_SCHEME}{_WRAPPER_HOST}/", text, _FLAGS):
        fix = "Copy the link's own text from the message, or ask the host to send it as plain text."
        raise BridgeError("usage", "There is no code in that. A shortener or a link checker may have hidden it.", fix)
    raise BridgeError("usage", "There is no code in that. A link ends with # and its code.", _ASK_AGAIN)


def address_in(pasted: str) -> str:
    """Return the address that a text is, or that of its link. The link's code may be missing."""
    with suppress(Invalid):
        # An address that is well formed is never altered.
        if not _is_wrapper(parse_address(pasted)):
            return pasted
    text = _cleaned(pasted)
    if link := _only_link(text):
        return link.address
    addresses = {_without_breaks(found).rstrip("./") for found in re.findall(_SCHEME + _HOST_AND_PATH, text, _FLAGS)}
    # What follows an address has to be something that ends one. `http://name@host` is not the host `name`.
    is_whole = re.search(rf"{_SCHEME}(?>{_HOST_AND_PATH})(?:\Z|[ ?#>|)\]\"'`,;!*])", text, _FLAGS)
    if len(addresses) == 1 and is_whole and "\n" not in text:
        return _checked(addresses.pop())
    return _checked(_without_breaks(text.partition("#")[0]).strip("\"'`") if "#" in text else text.strip("\"'`"))


def code_in(pasted: str) -> Code:
    """Return the code that a text is, or that of its link."""
    link = _only_link(_cleaned(pasted))
    return link.code if link else Code.parse(pasted)


def may_hold_code(pasted: str) -> bool:
    """Tell whether an error that repeated this text could give away a code, or part of one."""
    with suppress(Invalid):
        Code.parse(pasted)
        return True
    try:
        return re.search(_CODE_START, _cleaned(pasted), _FLAGS) is not None
    except Invalid:
        return True


def without_codes(message: str) -> str:
    """Return a message that repeats a command's arguments, with `CODE` in place of whatever has the form of one."""
    message = re.sub(r"(#|%(?:25)*23)\w{5}(?:[^\w\s]\w{5}|%2D)[^\s'\")]*", r"\1CODE", message, flags=_FLAGS)
    group = r"[0-9A-Za-z]{5}"
    dash = r"[-_\u2010-\u2015]"
    # Three words in lower case are no part of a code.
    words = rf"[a-z]{{5}}{dash}[a-z]{{5}}{dash}[a-z]{{5}}(?!{dash})"
    dashed = rf"(?!{words})(?:{group}{dash}){{2,3}}{group}"
    return re.sub(rf"\b(?:{dashed}|(?:[0-9A-Z]{{5}} ?){{2,3}}[0-9A-Z]{{5}})\b", "CODE", message)


def _has_whole_code(text: str) -> bool:
    for found in re.finditer(rf"(?:\A|#|-code[ =\n])(?P<code>{_CODE})", text, _FLAGS):
        # Twenty letters with no dash or digit are more likely words.
        if re.search(r"[-0-9]", found["code"]) and not re.match(_CUT_CODE, found["code"], re.DOTALL):
            with suppress(Invalid):
                Code.parse(found["code"])
                return True
    return False


def _only_link(text: str) -> Link | None:
    """Return the link that a cleaned text holds, however often. Raises if it holds two that differ."""
    for labelled in _LABELLED_ADDRESSES:
        text = re.sub(labelled, _labelled_target, text, flags=_FLAGS)
    matches = [*re.finditer(_LINK, text, _FLAGS), *re.finditer(_CONNECT_LINE, text, _FLAGS)]
    if not matches and not re.search(_SCHEME, text, _FLAGS):
        matches = list(re.finditer(_BARE_LINK, text, _FLAGS))
    links = list(filter(None, map(_link_of, matches)))
    # Chat programs show one address and link to another, so neither can be preferred.
    if len({(parse_address(link.address), link.code.locator) for link in links}) > 1:
        raise _several_links()
    return next((link for link in links if link.role), links[0]) if links else None


def _labelled_target(labelled: re.Match[str]) -> str:
    """Return where a chat program's link leads. Raises if its label shows another host or port."""
    shown = _host_and_port(labelled["label"])
    if re.search(r"\w\.\w|:", shown) and shown != _host_and_port(labelled["target"]):
        raise _several_links()
    # A label that is a whole link has a code of its own to be compared.
    return f"{labelled['label']} {labelled['target']}" if "#" in labelled["label"] else labelled["target"]


def _host_and_port(address: str) -> str:
    without_scheme = re.sub(rf"\A{_SCHEME}", "", _without_breaks(address), flags=_FLAGS)
    return re.split(r"[/?#]", without_scheme)[0].lower()


def _several_links() -> Invalid:
    return Invalid("several_links", "That text has links that differ.", "Give only the one that the host sent.")


def _link_of(match: re.Match[str]) -> Link | None:
    if "\n" in match["address"].strip() and not re.match(_SCHEME, match["address"], _FLAGS):
        # Without a scheme, the line before may be no part of the address.
        return None
    if re.match(_CUT_CODE, match["code"], re.DOTALL):
        return None
    try:
        code = Code.parse(match["code"])
    except Invalid:
        # It is some other page's fragment.
        return None
    role = re.match(_ROLE_AFTER_CODE, match.string[match.end() :], _FLAGS) or re.search(_ROLE_FLAG, match[0], _FLAGS)
    return Link(_checked(_without_breaks(match["address"])), code, role[1] if role else None)


def _checked(address: str) -> str:
    if _is_wrapper(parse_address(address)):
        cause = "That is the address of a link checker or a redirect, and the link is not in it."
        raise Invalid("bad_address", cause, "Copy the link's text from the message, and not from the browser.")
    return address


def _is_wrapper(address: Address) -> bool:
    return re.fullmatch(_WRAPPER_HOST, address.host) is not None


def _without_breaks(text: str) -> str:
    return text.replace("\n", "")


def _cleaned(pasted: str) -> str:
    """Return a text without the wrappers, escapes and typography that chat and mail programs add."""
    if len(pasted) > _LONGEST_TEXT:
        raise Invalid("bad_address", "That text is too long to be an invitation.", "Give only its link.")
    text = _tidied(pasted)
    for _ in range(_MOST_WRAPPERS):
        unwrapped = re.sub(_PROOFPOINT, lambda found: found["target"].replace("*", "#") + " ", text, flags=_FLAGS)
        unwrapped = re.sub(_REDIRECT, _redirect_target, unwrapped, flags=_FLAGS)
        if unwrapped == text:
            break
        text = _tidied(unwrapped)
    return _tidied(unquote(unquote(text)))


def _redirect_target(redirect: re.Match[str]) -> str:
    # A fragment that follows the wrapper is its target's, so it has to stay joined to that.
    has_fragment = redirect.string.startswith("#", redirect.end())
    return unquote(redirect["target"]) + ("" if has_fragment else " ")


def _tidied(text: str) -> str:
    """Return a text with plain dashes, quotes and spaces, no invisible marks, and each line break as one `\\n`."""
    text = "".join(map(_plain, unicodedata.normalize("NFKC", text)))
    for entity, character in _ENTITIES.items():
        text = text.replace(entity, character)
    # Markdown and shells put a backslash before punctuation, and before the end of a line that goes on.
    text = re.sub(r"\\(?=[^0-9A-Za-z])", "", text)
    text = re.sub(" +", " ", text)
    # A reply quotes each line with `>`.
    text = re.sub(r" ?\n[ \n>]*", "\n", text)
    text = re.sub(r"%\n?([0-9A-Fa-f])\n?([0-9A-Fa-f])", r"%\1\2", text)
    # A line that starts with a URL does not continue the one before, unless that ends with a parameter's name.
    text = re.sub(r"(?<!=)\n(?=https?://)", " ", text, flags=_FLAGS)
    return text.strip()


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if character in "\r\n\u2028\u2029":
        return "\n"
    if category == "Pd" or character == "\u2212":
        return "-"
    if category in ("Pi", "Pf") or character in "\u201a\u201e":
        return '"'
    if category in ("Zs", "Cc"):
        return " "
    return "" if category == "Cf" else character
