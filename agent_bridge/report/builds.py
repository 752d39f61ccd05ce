"""Which fixes a run can have seen."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class FixReach:
    """Whose runs a fix bears on."""

    number: int
    fixer: str | None
    build: str
    is_of_client: bool = False
    """Its fixer has tested with this build as its `client`, so nobody else runs the changed code."""

    def concerns(self, runner: str | None) -> bool:
        return runner == self.fixer or not self.is_of_client


class Builds:
    """Counts a cycle's fixes, and knows the builds that each has replaced.

    Only builds that the fixer itself has announced can be replaced. A tester's `build` may well be that of its own app.
    """

    def __init__(self) -> None:
        self.fix_count = 0
        self.reaches: list[FixReach] = []
        """One for each fix, in order."""
        self._reaches_by_build: dict[str, list[FixReach]] = {}
        self._tested_against: set[str] = set()
        self._clients: set[tuple[str | None, str]] = set()
        self._current: dict[str | None, set[str]] = {}
        # For each peer, the builds from before a fix for which it has yet to name a new one, with their fixes.
        self._before_fix: dict[str | None, dict[str, int]] = {}
        self._order: dict[str, tuple[str | None, int]] = {}
        self._fixes_in_replaced: dict[str, int] = {}
        self._last_announced: dict[str | None, str] = {}
        self._fixes_when_first_named: dict[str, int] = {}

    def announce(self, peer: str | None, build: str) -> None:
        """Record a build that a peer says is running. A new one replaces those from before that peer's last fix."""
        if not build:
            return
        current = self._current.setdefault(peer, set())
        before_fix = self._before_fix.get(peer, {})
        if build.casefold() not in before_fix and build.casefold() not in self._fixes_in_replaced:
            self._fixes_in_replaced |= self._before_fix.pop(peer, {})
        current.add(build.casefold())
        self._last_announced[peer] = build.casefold()
        self.note_name(build)
        self._order.setdefault(build.casefold(), (peer, len(self._order)))

    def add_fix(self, peer: str | None, build: str) -> int:
        """Record a fix, and return its number."""
        before_fix = self._before_fix.setdefault(peer, {})
        for earlier in self._current.pop(peer, set()):
            before_fix.setdefault(earlier, self._fixes_in_replaced.get(earlier, self.fix_count))
            # A fix that names no build may be in the one that is running, but in none that was replaced before it.
            if self.is_older(earlier, self._last_announced[peer]):
                self._fixes_in_replaced[earlier] = before_fix[earlier]
        # The fixer's word is that this build has the fix, even if the name has been used before.
        before_fix.pop(build.casefold(), None)
        self._fixes_in_replaced.pop(build.casefold(), None)
        self.fix_count += 1
        self.announce(peer, build)
        reach = FixReach(self.fix_count, peer, build.casefold())
        self.reaches.append(reach)
        self._reaches_by_build.setdefault(reach.build, []).append(reach)
        self._judge(reach)
        return self.fix_count

    def note_name(self, build: str) -> None:
        """Record that somebody has used a name for a build."""
        if build:
            self._fixes_when_first_named.setdefault(build.casefold(), self.fix_count)

    def is_named_before(self, build: str, fix_number: int) -> bool:
        """Tell whether a build's name was in use before a fix. It may have the fix all the same."""
        return self._fixes_when_first_named.get(build.casefold(), fix_number) < fix_number

    def note_run(self, runner: str | None, build: str, client: str) -> None:
        """Learn from a run which builds are a tester's own. One that anybody has tested against never is."""
        if not build:
            return
        self.note_name(build)
        if build.casefold() not in self._tested_against:
            self._tested_against.add(build.casefold())
            self._judge_all(build.casefold())
        if client and (runner, client.casefold()) not in self._clients:
            self._clients.add((runner, client.casefold()))
            self._judge_all(client.casefold())

    def first_missed_fix(self, runner: str | None, fixes: int) -> int | None:
        """Return the number of the first fix that bears on a runner, after those that its run may have had."""
        later = range(fixes, self.fix_count)
        return next((index + 1 for index in later if self.reaches[index].concerns(runner)), None)

    def fixes_in(self, build: str) -> int:
        """Return how many of the fixes so far a run on this build may have had. It may be unnamed."""
        return self._fixes_in_replaced.get(build.casefold(), self.fix_count)

    def oldest(self, builds: Iterable[str]) -> str:
        """Return the one of some builds that may have had the fewest fixes."""
        return min(filter(None, builds), key=self.fixes_in, default="")

    def is_older(self, build: str, other: str) -> bool:
        """Tell whether one peer has announced both builds, and this one first."""
        first = self._order.get(build.casefold())
        second = self._order.get(other.casefold())
        return first is not None and second is not None and first[0] == second[0] and first[1] < second[1]

    def _judge_all(self, build: str) -> None:
        for reach in self._reaches_by_build.get(build, ()):
            self._judge(reach)

    def _judge(self, reach: FixReach) -> None:
        reach.is_of_client = (reach.fixer, reach.build) in self._clients and reach.build not in self._tested_against
