"""One line of the table."""

from typing import NamedTuple


class Row(NamedTuple):
    what: str
    value: float
    detail: str
    """The figures that the value was worked out from."""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def target(self):
        if self.at_most is not None:
            return f"at most {self.at_most:g}" + ("" if self.value <= self.at_most else ", **missed**")
        if self.at_least is not None:
            return f"at least {self.at_least:g}" + ("" if self.value >= self.at_least else ", **missed**")
        return ""

    def __str__(self):
        return f"| {self.what} | {self.value:.3g} | {self.target} | {self.detail} |"


HEADING = "| What | Measured | Target | From |\n|---|---|---|---|"
