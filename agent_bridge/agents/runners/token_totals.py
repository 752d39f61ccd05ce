"""Counting the tokens that a program or a server reports."""

from collections.abc import Callable


class TokenTotals:
    """Turns the running totals that a program repeats into the increases that `Turn.count_tokens` takes."""

    def __init__(self, count_tokens: Callable[[int, int], None]) -> None:
        self._count_tokens = count_tokens
        self._by_message: dict[str, tuple[int, int]] = {}

    def report(self, message: str, input_tokens: int, output_tokens: int) -> None:
        """Take the totals so far of one message."""
        known_input, known_output = self._by_message.get(message, (0, 0))
        more_input = max(0, input_tokens - known_input)
        more_output = max(0, output_tokens - known_output)
        if more_input or more_output:
            self._by_message[message] = (known_input + more_input, known_output + more_output)
            self._count_tokens(more_input, more_output)

    def report_sum(self, input_tokens: int, output_tokens: int) -> None:
        """Take the totals of the whole turn, which may have messages in them that were never reported."""
        known = [totals for message, totals in self._by_message.items() if message]
        self.report("", input_tokens - sum(one[0] for one in known), output_tokens - sum(one[1] for one in known))
