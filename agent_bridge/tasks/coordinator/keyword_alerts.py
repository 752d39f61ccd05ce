"""Reading what the peers write for the words that mean that the bridge itself is failing."""

import re
from collections import deque
from collections.abc import Iterator

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import body, names
from agent_bridge.tasks.appointment import is_appointed
from agent_bridge.tasks.settings import TaskSettings
from agent_bridge.tasks.store import CoordinatorStore, KeywordMatch

from .health_checks import Problem
from .rules import Condition, first_match, words

_MESSAGES_AT_A_TIME = 50
# These default patterns are also said of fonts, parcels and databases.
_EVERYDAY_PATTERNS = ("fallback", "undelivered", "write failed")
_BRIDGE_WORDS = (
    *("bridge", "bus", "relay", "mailbox", "journal", "tunnel", "ngrok", "peer"),
    *("my message", "my messages", "my write"),
)


def read_mail(peer_dir: PeerDir, patterns: tuple[str, ...], now: int) -> None:
    """Search the new mail for the patterns, store what is found, and mark the mail read."""
    journal = peer_dir.journal
    settings = TaskSettings(peer_dir)
    store = CoordinatorStore(peer_dir)
    while messages := journal.messages.stored_after(settings.keywords_position, _MESSAGES_AT_A_TIME):
        visible = [message for message in messages if not message.hidden]
        # Searching can be slow, so it is done before the journal is locked.
        matches = [_match(peer_dir, message, patterns, now) for message in visible]
        with journal.transaction():
            for match in filter(None, matches):
                store.save_keyword_match(match)
            journal.inbox.mark_read(message.id for message in visible)
            settings.keywords_position = messages[-1].position


def problems(peer_dir: PeerDir, quiet_for: int) -> Iterator[Problem]:
    """Yield a problem for each peer that wrote a pattern, until it answers a probe `quiet_for` milliseconds later."""
    roster = peer_dir.roster()
    store = CoordinatorStore(peer_dir)
    answered_at = {peer: probe.answered_at or 0 for peer, probe in store.probes().items()}
    for match in store.keyword_matches():
        if roster.is_present(match.peer) and answered_at.get(match.peer, 0) < match.at + quiet_for:
            text = f"{plain.label(roster, match.peer)} wrote {wording.quote(match.pattern)} in {match.place}."
            yield Problem(Condition.REPORTED_TROUBLE, match.peer, text)


def _match(peer_dir: PeerDir, message: StoredMessage, patterns: tuple[str, ...], now: int) -> KeywordMatch | None:
    if message.sender is None or is_appointed(peer_dir, peer_dir.roster().members[message.sender]):
        return None
    pattern = _reported_trouble(patterns, _searched_text(message))
    if pattern is None:
        return None
    # A derived message has another id at every peer, so its task is cited instead.
    place = body.value(message.body)["task"] if message.derived else names.short(message.id)
    return KeywordMatch(message.sender, pattern, place, now)


def _reported_trouble(patterns: tuple[str, ...], text: str) -> str | None:
    """Return a pattern that the text states. A question states nothing, and an everyday word needs its context."""
    if first_match(patterns, words(text)) is None:
        return None
    for sentence in re.split(r"(?<=[.!?])\s+|\n", text):
        in_sentence = words(sentence)
        is_about_bridge = first_match(_BRIDGE_WORDS, in_sentence) is not None
        telling = tuple(one for one in patterns if is_about_bridge or one.casefold() not in _EVERYDAY_PATTERNS)
        if not sentence.rstrip().endswith("?") and (pattern := first_match(telling, in_sentence)):
            return pattern
    return None


def _searched_text(message: StoredMessage) -> str:
    if not message.is_json:
        return message.body
    value = body.value(message.body)
    if message.derived:
        # A task's title says what is to be done. Only a comment, reason or result says how things are.
        value = [value.get("comment"), value.get("why"), value.get("result")]
    return "\n".join(_strings_in(value))


def _strings_in(value: object) -> Iterator[str]:
    """Yield a JSON value's strings without its keys, so that `"fallback": false` raises no alert."""
    pending = deque([value])
    while pending:
        item = pending.popleft()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)
