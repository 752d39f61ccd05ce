"""Making a stream that ends with the whole answer, once, out of a run's output and then its answer."""


class StreamedText:
    """Owns what one client has been sent. The output may stop short of the answer, or start with other words."""

    def __init__(self) -> None:
        self._sent = ""
        self._held_space = ""

    def add(self, piece: str) -> str:
        """Return what to send of a piece of output. Space at its end waits, since an answer has none there."""
        text = self._held_space + piece if self._sent else piece.lstrip()
        to_send = text.rstrip()
        self._held_space = text[len(to_send) :]
        self._sent += to_send
        return to_send

    def rest_of(self, answer: str) -> str:
        """Return what is left to send for the stream to end with the answer."""
        if not self._sent:
            return answer
        answer = answer.strip()
        if not answer:
            return ""
        # The answer may have begun on any line of the output.
        start = 0
        for line in self._sent.split("\n"):
            if line and answer.startswith(line) and answer.startswith(self._sent[start:]):
                return answer[len(self._sent) - start :]
            start += len(line) + 1
        return f"\n\n{answer}"
