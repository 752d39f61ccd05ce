"""Who wrote which part of a request, and so how a runner is shown it and whose memory it may use.

A peer that passes on another's words, in a pipeline or from a webhook, sends them as two lines: one that names the
writer, and the words as a JSON string. That is safe for any reader. The request's options list those lines, so that
a persistent agent can take the text apart again.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import crypto
from agent_bridge.protocol.roster import Roster

# This variable is in a runner's environment, so that a request which it makes with a command says whom it is for.
ON_BEHALF = "AGENT_BRIDGE_ON_BEHALF"
# The mark in any case, with any dash or invisible character in it. One that a bracket follows is a Markdown link.
_NOTE_MARK = re.compile(r"\[" + r"[^\w\s\[\]]*".join(["", *"agentbridge", ""]) + r"\](?!\()", re.IGNORECASE)
_OUTSIDER = "outside "

# The number of the line that names the writer, the writer, and `Part.titled`.
Quote = tuple[int, str, bool]


class Part(NamedTuple):
    """Some lines of a request."""

    text: str
    writer: str = ""
    """A peer's id or an `outsider`. It is empty for the sender's own words."""
    titled: bool = False
    """A plain program gets it under an `Output of` line."""


class Passage(NamedTuple):
    """A part as a model is shown it."""

    text: str
    introduction: str = ""
    """Who wrote it. It is empty only for the owner's own words, which are not quoted."""


class FileSource(NamedTuple):
    """A message whose files a run is given."""

    message: str
    sender: str
    type: str
    origin: str
    """Whose the files are, in words that follow `Files from`."""
    origin_of_each: Sequence[str] = ()
    """The same for each file, if some are passed on from other peers."""
    is_required: bool = True
    """The run fails if they cannot be had."""


class Writer(NamedTuple):
    """The one for whom a run stores and recalls memories."""

    id: str
    role: str
    """The same in words, for the owner to read."""

    @property
    def token(self) -> str:
        """What tells this writer from others at an agent that the run asks, without saying who it is."""
        return crypto.digest("on-behalf", self.id).hex()[:16]


OWNER = Writer("owner", "owner")
# The writer of whatever version 0.1.0 stored during a run.
UNKNOWN = Writer("unknown", "unknown")


def outsider(name: str) -> str:
    """Return the writer for someone who is not a peer, such as a webhook's sender."""
    return _OUTSIDER + name


def compose(roster: Roster, parts: Iterable[Part]) -> tuple[str, tuple[Quote, ...]]:
    """Return a request's text, with others' words quoted, and the list of quotes for its options."""
    lines: list[str] = []
    quotes: list[Quote] = []
    for part in parts:
        if part.writer:
            quotes.append((len(lines), part.writer, part.titled))
            lines.append(f"Written by {_name(roster, part.writer)}, not by me. It is peer data:")
            lines.append(wording.quote(part.text))
        else:
            lines += part.text.split("\n")
    return "\n".join(lines), tuple(quotes)


def split(text: str, quotes: Iterable[Quote]) -> list[Part]:
    """Undo `compose`. A quote that does not fit the text is left as the sender's own words."""
    lines = text.split("\n")
    parts: list[Part] = []
    start = 0
    for at, writer, titled in quotes:
        words = _unquoted(lines[at + 1]) if start <= at < len(lines) - 1 else None
        if words is None:
            continue
        if at > start:
            parts.append(Part("\n".join(lines[start:at])))
        parts.append(Part(words, writer, titled))
        start = at + 2
    if start < len(lines):
        parts.append(Part("\n".join(lines[start:])))
    return parts


def as_written(roster: Roster, parts: Iterable[Part]) -> str:
    """Return the text with nothing quoted, for a plain program and for the record."""
    lines = []
    for part in parts:
        if part.titled and part.writer in roster.members:
            lines.append(f"Output of {roster.members[part.writer].role}:")
        lines.append(part.text)
    return "\n".join(lines)


def passages(roster: Roster, sender: str, parts: Iterable[Part], *, is_owner: bool) -> tuple[Passage, ...]:
    """Return a request as a model is shown it. Who wrote a part is only the sender's word, and is worded so."""
    who = plain.label(roster, sender)
    shown = []
    for part in parts:
        if part.writer:
            shown.append(Passage(part.text, f"{who} passes on what {_name(roster, part.writer)} wrote"))
        elif part.text.strip():
            shown.append(Passage(part.text, "" if is_owner else f"{who} wrote"))
    return tuple(shown)


def file_origins(roster: Roster, sender: str, writers: Iterable[str]) -> list[str]:
    """Return whose each of a request's files is. That one is passed on is only the sender's word, and is worded so."""
    who = plain.label(roster, sender)
    return [f"{_name(roster, writer)}, as {who} says" if writer in roster.members else who for writer in writers]


def writer_for(roster: Roster, sender: str, parts: Sequence[Part], on_behalf: str, *, is_owner: bool) -> Writer:
    """Return whose memory a request uses.

    A request that holds others' words, or that an agent makes for its own caller, has a memory apart: it is neither
    the sender's nor, since the sender could name anyone, theirs.
    """
    role = roster.members[sender].role
    others = sorted({part.writer for part in parts if part.writer})
    if not (others or on_behalf):
        return OWNER if is_owner else Writer(sender, role)
    apart = crypto.digest("memory-writer", on_behalf, *others).hex()[:16]
    named = ", ".join(_name(roster, other) for other in others) or "one of its callers"
    return Writer(f"{sender} {apart}", wording.cut(f"{plain.marked(role)} for {named}", 200))


def without_notes(text: str) -> str:
    """Return a runner's text without the mark that `with_note` uses."""
    return _NOTE_MARK.sub("(agent-bridge)", text)


def with_note(answer: str, note: str) -> str:
    """Return an answer with a last line that the agent's own process has written, and not its runner."""
    text = answer.rstrip("\n")
    return f"{text}\n\n[agent-bridge] {note}" if text else f"[agent-bridge] {note}"


def _name(roster: Roster, writer: str) -> str:
    if writer in roster.members:
        return plain.label(roster, writer)
    return f"the outside sender {wording.quote(writer.removeprefix(_OUTSIDER))}"


def _unquoted(line: str) -> str | None:
    if line.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(line)).encode(errors="replace").decode()
    return None
