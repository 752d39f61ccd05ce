"""What a request to a peer is, and the options that travel with it and with its reply."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from agent_bridge.agents.authorship import Quote
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.presentation import wording
from agent_bridge.protocol import body, limits
from agent_bridge.protocol.encoding import PEER_ID

from .request_files import RequestFile

# The types of message that ask, and of those that say why there is no answer.
QUESTION = "question"
CALL = "call"
DECLINED = "declined"
FAILED = "run_failed"

KEY_CHARACTERS = 200
_TEXT_OPTIONS = ("key", "model", "replay_of", "run", "session", "on_behalf")


class Options(NamedTuple):
    """What a request asks of a persistent agent, and what its reply says of the run. No listener shows them."""

    key: str = ""
    read_only: bool = False
    model: str = ""
    replay_of: str | None = None
    metadata: Mapping[str, Any] | None = None
    run: str | None = None
    session: str | None = None
    hops: int = 0
    quoted: Sequence[Quote] = ()
    """The parts of the text that others wrote."""
    on_behalf: str = ""
    """In a request from an agent or a chat: a token for the caller that the sender is working for."""
    latest_at: int = 0
    """In a request that holds a transcript: where its newest message starts, by which memories are recalled."""
    stream: tuple[int, int] | None = None
    """From when until when the caller wants the run's output. See `streams.py`."""
    offset: int = 0
    """In a piece of output: how many characters came before it."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    callers: Sequence[str] = ()
    """In a request from an agent: the peers that are waiting for its run, which a broadcast leaves out."""
    file_writers: Sequence[str] = ()
    """For each file, the peer that it is passed on from. It is empty for the sender's own."""

    def on_the_wire(self) -> dict[str, object]:
        """Return those that are set, except for `hops`, which is a field of the message itself."""
        return {name: value for name, value in self._asdict().items() if value and name != "hops"}


class Request(NamedTuple):
    """What is sent to one peer or several, and how their replies are awaited."""

    text: str
    timeout: float
    type: str = QUESTION
    thread: str | None = None
    options: Options = Options()
    first_wins: bool = False
    """The first success settles it, and the other peers are told to stop."""
    needs_text: bool = False
    """An empty answer is a failure."""
    expires: bool = False
    """At the timeout, the peers are told to stop. Otherwise a late answer comes as mail."""
    on_output: Callable[[str], None] | None = None
    """It is called with each piece of an agent's output, from the thread that is waiting."""
    files: Sequence[RequestFile] = ()
    redact: bool = False
    """Secrets in the files are masked instead of refused."""


def options_of(message: StoredMessage) -> Options:
    """Return the options that a peer sent. One of the wrong type counts as absent."""
    fields = body.value(message.fields.decode())
    given = fields["options"] if isinstance(fields.get("options"), dict) else {}
    texts = {name: given[name] for name in _TEXT_OPTIONS if isinstance(given.get(name), str)}
    return Options(
        **{name: wording.escape(text[:KEY_CHARACTERS]) for name, text in texts.items()},
        read_only=given.get("read_only") is True,
        metadata=given["metadata"] if isinstance(given.get("metadata"), dict) else None,
        hops=fields.get("hops") or 0,
        quoted=_quotes(given.get("quoted")),
        stream=_window(given.get("stream")),
        latest_at=_count(given.get("latest_at")) or 0,
        offset=_count(given.get("offset")) or 0,
        input_tokens=_count(given.get("input_tokens")),
        output_tokens=_count(given.get("output_tokens")),
        callers=_peer_ids(given.get("callers"))[: limits.HOPS],
        file_writers=_peer_ids(given.get("file_writers")),
    )


def _peer_ids(given: object) -> list[str]:
    """Return a list of peers' ids, in which anything else has become empty."""
    items = given if isinstance(given, list) else []
    return [item if isinstance(item, str) and PEER_ID.fullmatch(item) else "" for item in items]


def _count(given: object) -> int | None:
    return given if type(given) is int and given >= 0 else None


def _window(given: object) -> tuple[int, int] | None:
    match given:
        case [int(start), int(until)]:
            return (start, until)
    return None


def _quotes(given: object) -> list[Quote]:
    if not isinstance(given, list):
        return []
    quotes = []
    for item in given:
        match item:
            case [int(line), str(writer), bool(titled)] if writer:
                quotes.append((line, wording.escape(writer[: 2 * KEY_CHARACTERS]), titled))
    return quotes
