"""A run's output, from the pieces that its runner writes to text that may be shown while the run goes on.

What has been shown cannot be taken back, and the secret guard knows a secret only when it has all of it. So the end of
the text is held back for as long as it may be the beginning of a secret, or of a call to the agent's own process.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Collection

from agent_bridge.protocol.errors import BridgeError

MOST_CHARACTERS = 200_000
_CUT = "\n[The rest of the output was not kept.]"
_WITHHELD = "[The output held a secret that cannot be masked.]"
_CALL = re.compile(r"(?:```\w*\s*|`)?@bridge\s*(?:(?=\{)|\Z)")
_FENCE_AT_END = re.compile(r"```\w*\s*(?:@\w*)?\Z")
# Chinese and Japanese have no spaces, and no key is written in them.
_WORD_CHARACTER = r"[^ \t\n\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_WORD = re.compile(_WORD_CHARACTER + "+")
_HARMLESS_WORD = re.compile(r".{1,7}|[^\W\d_]{1,20}[.,!?…]*")
_QUOTED_VALUE = re.compile(r"""[=:][ \t]*(["'])(?:(?!\1)[^\n])*\Z""")
# The guard may know a generated value by the words that follow it, such as the id of the key that it belongs to.
_GENERATED = re.compile(r"(?=[A-Za-z+_!#%*@^&$~?-]*[0-9])[A-Za-z0-9+_!#%*@^&$~?-]{12,}")
_LOOKAHEAD_CHARACTERS = 300
_BEFORE_VALUE = re.compile(r"(?:[=:][ \t]*)?")


class BreakNote(str):
    """What a runner emits where its text has broken off, before it tries again. The run may refuse that by raising."""

    __slots__ = ()


class RunOutput:
    """Owns the text that one run's runner has written. Any thread may call it."""

    def __init__(self, mask: Callable[[str], str], known_secrets: Collection[str]) -> None:
        """`mask` masks every secret in a text, or raises. `known_secrets` are those that it knows by their value."""
        self._mask = mask
        self._known_secrets = known_secrets
        self._lock = threading.Lock()
        self._earlier_turns = ""
        self._pieces: list[str] = []
        self._length = 0
        self._ending = ""

    @property
    def length(self) -> int:
        """How many characters have been written, which tells whether there is anything new."""
        return self._length

    def add(self, piece: str) -> None:
        with self._lock:
            if self._length <= MOST_CHARACTERS:
                self._pieces.append(piece[: MOST_CHARACTERS + 1 - self._length])
                self._length += len(self._pieces[-1])

    def end_turn_with_call(self) -> None:
        """Drop the call that the runner's turn ended with, and keep what it wrote before that."""
        with self._lock:
            kept = _before_call("".join(self._pieces)).rstrip()
            self._earlier_turns += f"{kept}\n\n" if kept else ""
            self._pieces = []

    def break_off(self, note: BreakNote) -> None:
        """End the text so far with a note, and drop its last words if they may be half of a secret."""
        if self._length > MOST_CHARACTERS:
            return
        text = self._text(without_call=True)
        end = self._complete_length(text)
        # What leads up to an unfinished quoted value may have been shown already.
        if lead := _BEFORE_VALUE.match(text, end):
            end = lead.end()
        with self._lock:
            self._earlier_turns = f"{text[:end]}\n{note}\n\n"
            self._pieces = []
            self._length += len(note)

    def end_with(self, note: str) -> None:
        """Put words of the agent's own, which have been masked already, after the whole output."""
        self._ending = note

    def so_far(self) -> str:
        """Return what may be shown while the runner is still writing."""
        text = self._text(without_call=True)
        end = min(self._complete_length(text), _lookahead_start(text))
        return self._masked_up_to(text, end)

    def after_failure(self) -> str:
        """Return what may be shown of a runner that was cut off, perhaps in the middle of a secret."""
        text = self._text(without_call=True)
        end = self._complete_length(text)
        if _HARMLESS_WORD.fullmatch(text, end):
            end = len(text)
        return self._masked_up_to(text, end) + self._note_of_cut()

    def whole(self) -> str:
        """Return the output of a runner that has finished."""
        if self._length > MOST_CHARACTERS:
            return self.after_failure() + self._ending
        text = self._text(without_call=False)
        return self._masked_up_to(text, len(text)) + self._ending

    def _text(self, *, without_call: bool) -> str:
        with self._lock:
            turn = "".join(self._pieces)
            self._pieces = [turn]
            return self._earlier_turns + (_before_call(turn) if without_call else turn)

    def _note_of_cut(self) -> str:
        return _CUT if self._length > MOST_CHARACTERS else ""

    def _complete_length(self, text: str) -> int:
        """Return how much of the text is left without an unfinished word, quoted value, key block or known secret."""
        last_word = _WORD.match(text[::-1])
        ends = [len(text) - (last_word.end() if last_word else 0)]
        if quoted := _QUOTED_VALUE.search(text, text.rfind("\n") + 1):
            ends.append(quoted.start())
        if text.rfind("-----BEGIN") > text.rfind("-----END"):
            ends.append(text.rfind("-----BEGIN"))
        for secret in self._known_secrets:
            ends += [len(text) - size for size in range(1, len(secret)) if _is_cut_in(text, secret, size)]
        return min(ends)

    def _masked_up_to(self, text: str, end: int) -> str:
        """Return the start of the text, masked with all that the rest of it tells the guard."""
        try:
            start = self._mask(text[:end])
            whole = start if end == len(text) else self._mask(text)
        except BridgeError:
            return _WITHHELD
        return os.path.commonprefix([start, whole])  # noqa: RUF071


def _before_call(turn: str) -> str:
    call = next((found for found in _CALL.finditer(turn) if _may_end_turn(turn, found.end())), None)
    call = call or _FENCE_AT_END.search(turn, max(0, len(turn) - _LOOKAHEAD_CHARACTERS))
    return turn[: call.start()] if call else turn


def _may_end_turn(turn: str, start: int) -> bool:
    """Return whether the JSON that starts here is the last thing in the turn, or is still being written."""
    try:
        _, end = json.JSONDecoder().raw_decode(turn, start)
    except (ValueError, RecursionError):
        return "\n\n" not in turn[start:]
    return not turn[end:].strip("` \t\r\n")


def _is_cut_in(text: str, secret: str, size: int) -> bool:
    """Return whether the text ends with the first `size` characters of a secret, of which one is a space."""
    return text.endswith(secret[:size]) and not _WORD.fullmatch(secret, 0, size)


def _lookahead_start(text: str) -> int:
    """Return where the first word starts that looks generated and has too little after it to be judged."""
    recent = max(0, len(text) - _LOOKAHEAD_CHARACTERS)
    for word in _WORD.finditer(text, text.rfind(" ", 0, recent) + 1):
        if word.end() > recent and _GENERATED.search(word[0][:_LOOKAHEAD_CHARACTERS]):
            return word.start()
    return len(text)
