"""The rules by which a run passes. They work on plain numbers, and touch no file or process."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple


class Check(NamedTuple):
    name: str
    has_passed: bool
    detail: str


class StreamErrors(NamedTuple):
    """The numbers of the messages that went wrong, between one sender and one recipient."""

    lost: list[int]
    doubled: list[int]
    out_of_order: list[int]
    never_sent: list[int]


def stream_errors(reported, cut, arrived, *, unordered=()):
    """Compare the numbers that arrived, in the order of their arrival, with those that were sent.

    Each `reported` number has to arrive once. One whose send was `cut` by a kill may arrive once or not at all. All
    but the `unordered` have to arrive in rising order.
    """
    times = Counter(arrived)
    ordered = [number for number in times if number not in unordered]
    return StreamErrors(
        lost=[number for number in reported if number not in times],
        doubled=[number for number, count in times.items() if count > 1],
        out_of_order=[later for earlier, later in pairwise(ordered) if later < earlier],
        never_sent=sorted(times.keys() - {*reported, *cut}),
    )


def none_of(name, cases):
    """Return a check that passes if there are no cases, and otherwise names the first few."""
    return Check(name, not cases, f"{len(cases):,}: {'; '.join(cases[:5])}" if cases else "")


class Tolerance(NamedTuple):
    """How far a figure may rise and still count as the same."""

    share: float
    margin: float = 0

    def check(self, name, before, after):
        limit = before * (1 + self.share) + self.margin
        rule = f"+{self.share:.0%}" + (f" +{self.margin:g}" if self.margin else "")
        return Check(name, after <= limit, f"{before:,.1f} to {after:,.1f}, at most {limit:,.1f} ({rule})")


def stays_the_same(name, tenths, tolerance):
    """Compare a figure's last tenth with its first."""
    return tolerance.check(name, tenths[0], tenths[-1])


def stops_growing(name, tenths, tolerance):
    """Compare the peak of the last three tenths with that of the first three, in which ids begin to expire.

    Peaks are compared because pruning and vacuuming make it rise and fall.
    """
    return tolerance.check(name, max(tenths[:3]), max(tenths[-3:]))
