"""Counters that the harness and its workers share through a mapped file, and that outlast a kill."""

import mmap

_COUNTER_BYTES = 8


class Tally:
    """Each counter has one process that writes it, so none needs a lock. The lists are indexed by peer."""

    def __init__(self, root, peers):
        self.peers = peers
        size = _COUNTER_BYTES * peers * (peers + 6)
        with (root / "tally").open("a+b") as file:
            file.truncate(size)
            counters = memoryview(mmap.mmap(file.fileno(), size)).cast("q")
        rows = [counters[start : start + peers] for start in range(0, len(counters), peers)]
        self._harness = rows[0]
        self.sender_pids = rows[1]
        """The process id of the latest sender that got ready."""
        self.begun = rows[2]
        """The number of the latest message whose send was begun. Each sender counts from 1."""
        self.reported = rows[3]
        """How many sends have returned and been logged."""
        self.is_sending = rows[4]
        """1 from the beginning of a send until it is logged."""
        self.has_turn = rows[5]
        """1 while the harness lets the sender send."""
        self.handed = rows[6:]
        """By recipient and then by sender, the number of the latest message that the reader was handed."""

    @property
    def total(self):
        return sum(self.reported)

    @property
    def limit(self):
        """No send begins once the total has reached this."""
        return self._harness[0]

    @limit.setter
    def limit(self, total):
        self._harness[0] = total
