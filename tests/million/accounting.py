"""Comparing, once the peers have stopped, what the senders logged with what arrived."""

from array import array
from collections import Counter, defaultdict
from functools import partial

from . import logs
from .checks import StreamErrors, none_of, stream_errors
from .journals import Journal
from .logs import Result
from .plan import Kind, is_command, parse_body, recipient_of, relay_of


def _streams():
    """Return an empty mapping from a sender and a recipient to message numbers, at four bytes each."""
    return defaultdict(partial(array, "I"))


class Accounts:
    """What was sent, and three views of what arrived: the readers' logs, their journals and the senders' receipts."""

    def __init__(self, stage):
        self._stage = stage
        self._peers = len(stage.projects)
        self._journals = [Journal(project) for project in stage.projects]
        self._reported = _streams()
        self._cut = _streams()
        self._handed = _streams()
        self._stored = _streams()
        self._receipted = _streams()
        self._refused = []
        self._unexplained_gaps = []
        self.counts = Counter()
        for peer in range(self._peers):
            self._load_sends(peer)
            self._load_arrivals(peer)
        for stream, numbers in self._cut.items():
            self.counts["sends cut by a kill that arrived"] += len(set(numbers).intersection(self._handed[stream]))

    def checks(self):
        yield none_of("No send was refused", self._refused)
        yield none_of("Only a kill cut a send short", self._unexplained_gaps)
        yield self._check_view("Readers were handed each message once, in order", self._handed)
        yield self._check_view("Journals hold each message once, in order", self._stored)
        yield self._check_view("Senders have a read receipt for each message", self._receipted)
        yield none_of("The three agree on the sends that were cut", self._disagreements())
        yield none_of("Every outbox is empty", self._leftovers(Journal.count_in_outbox))
        yield none_of("No receipt is short of read", self._leftovers(Journal.count_not_known_as_read))

    def _stream_of(self, sender, number):
        return sender, recipient_of(sender, number, self._peers)

    def _load_sends(self, sender):
        cut = set(range(1, self._stage.tally.begun[sender] + 1))
        for send in logs.SendLog(self._stage.projects[sender].path).new_sends():
            cut.remove(send.number)
            if send.result is Result.REFUSED:
                self._refused.append(f"number {send.number} of sender {sender}")
                continue
            _, recipient = self._stream_of(sender, send.number)
            self._reported[sender, recipient].append(send.number)
            self.counts["sends reported"] += 1
            self.counts["sends from one relay to the other"] += relay_of(sender) != relay_of(recipient)
            self.counts["sends made as commands"] += is_command(send.number)
            self.counts["sends saved in an outage"] += send.result is Result.SAVED
        for number in cut:
            self._cut[self._stream_of(sender, number)].append(number)
        self.counts["sends cut by a kill"] += len(cut)
        kills = self._stage.jobs[Kind.SENDER][sender].kills
        if len(cut) > kills:
            self._unexplained_gaps.append(f"sender {sender} logged nothing for {len(cut)} sends, with {kills} kills")

    def _load_arrivals(self, peer):
        journal = self._journals[peer]
        for sender, number in map(parse_body, logs.handed_bodies(self._stage.projects[peer].path)):
            self._handed[sender, peer].append(number)
        for sender, number in map(parse_body, journal.received_bodies()):
            self._stored[sender, peer].append(number)
        for _, number in map(parse_body, journal.bodies_known_as_read()):
            self._receipted[self._stream_of(peer, number)].append(number)

    def _check_view(self, name, arrived):
        cases = []
        for stream in sorted({*self._reported, *arrived}):
            cut = self._cut[stream]
            # The daemon may still be running a killed command when the next sender begins, so neither comes first.
            unordered = set(filter(is_command, cut))
            errors = stream_errors(self._reported[stream], cut, arrived[stream], unordered=unordered)
            for what, numbers in zip(StreamErrors._fields, errors, strict=True):
                cases += [f"number {number} from {stream[0]} to {stream[1]} {what}" for number in numbers]
        return none_of(name, cases)

    def _disagreements(self):
        views = self._handed, self._stored, self._receipted
        return [
            f"number {number} from {stream[0]} to {stream[1]}"
            for stream, numbers in self._cut.items()
            for number in numbers
            if len({number in view[stream] for view in views}) > 1
        ]

    def _leftovers(self, count):
        counts = map(count, self._journals)
        return [f"peer {peer} has {left}" for peer, left in enumerate(counts) if left]
