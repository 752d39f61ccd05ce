"""A model's text on its way to `Turn.emit`: without its thinking, and with a blank line between its messages."""

import re
from collections.abc import Callable

_TAGS = ("think", "thinking")
_OPENINGS = tuple(f"<{tag}>" for tag in _TAGS)
_THINKING = re.compile(rf"\A(?:\s*<({'|'.join(_TAGS)})>.*?(?:</\1>\s*|\Z))+", re.DOTALL)


def without_thinking(text: str) -> str:
    """Return a message without the `<think>` blocks that it starts with. Later ones are what it is talking about."""
    return _THINKING.sub("", text)


def after_unopened_thinking(text: str) -> str:
    """Return what follows a line `</think>` that closes nothing. Some models' templates open the block for them."""
    thought, closing, rest = text.partition("\n</think>\n")
    return rest if closing and "<think>" not in thought else text


class Speech:
    """Passes on the pieces of one turn's messages. One thread at a time may call it."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit
        self._held = ""
        """The start of a message, for as long as it may be thinking."""
        self._closing = ""
        """The tag that ends the block of thinking which the message is in."""
        self._pieces: list[str] = []
        self._previous = ""
        self._owes_blank_line = False

    @property
    def last_message(self) -> str:
        """The latest message that had any text."""
        return "".join(self._pieces) or self._previous

    def add(self, piece: str) -> None:
        """Take the next piece of the current message."""
        if not self._pieces:
            piece = self._past_thinking(piece)
        self._say(piece)

    def end_message(self) -> None:
        """End the current message, if there is one."""
        if not self._closing:
            self._say(self._held)
        self._previous = self.last_message
        self._pieces = []
        self._held = ""
        self._closing = ""

    def end_paragraph(self) -> None:
        """Write the blank line that follows the last message now, and not when the next one begins."""
        if self._owes_blank_line:
            self._emit("\n" if self.last_message.endswith("\n") else "\n\n")
        self._owes_blank_line = False

    def _say(self, piece: str) -> None:
        if not piece:
            return
        if not self._pieces:
            self.end_paragraph()
        self._owes_blank_line = True
        self._pieces.append(piece)
        self._emit(piece)

    def _past_thinking(self, piece: str) -> str:
        """Return the text that is now known not to be thinking, and hold back what may yet be."""
        text = self._held + piece
        while True:
            if self._closing:
                thought, closing, text = text.partition(self._closing)
                if not closing:
                    self._held = thought[-len(self._closing) :]
                    return ""
                self._closing = ""
            text = text.lstrip()
            opening = next((one for one in _OPENINGS if text.startswith(one)), None)
            if opening is None:
                break
            self._closing = opening.replace("<", "</")
        may_be_an_opening = any(one.startswith(text) for one in _OPENINGS)
        self._held = text if may_be_an_opening else ""
        return "" if may_be_an_opening else text
