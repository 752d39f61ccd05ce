"""What a run's peers were promised and were shown, and whether that adds up."""

from collections import Counter, defaultdict
from typing import NamedTuple


class Delivery(NamedTuple):
    text: str
    sender: str
    recipient: str


class Ledger:
    def __init__(self):
        self.tried = []
        """Every delivery that a sender began, in order. One whose sender was killed meanwhile may or may not go."""
        self.owed = set()
        self.shown = defaultdict(list)

    def excuse(self, is_excused):
        """Stop owing deliveries that nothing could bring back. They still must not come twice."""
        self.owed = {delivery for delivery in self.owed if not is_excused(delivery)}

    def missing(self):
        return sorted(delivery for delivery in self.owed if delivery.text not in self.shown[delivery.recipient])

    def check(self):
        assert not self.missing(), f"lost: {self.missing()}"
        for recipient, texts in self.shown.items():
            doubled = [text for text, count in Counter(texts).items() if count > 1]
            assert not doubled, f"{recipient} was shown twice: {doubled}"
            meant = [delivery for delivery in self.tried if delivery.recipient == recipient]
            assert set(texts) <= {delivery.text for delivery in meant}, f"{recipient} was shown another's mail"
            for sender in {delivery.sender for delivery in meant}:
                in_order = [one.text for one in meant if one.sender == sender and one in self.owed]
                assert [text for text in texts if text in in_order] == in_order, f"{sender} to {recipient}: {texts}"
