"""Which fixes a run can have seen."""


class Builds:
    """Counts a cycle's fixes, and knows the builds that each has replaced.

    Only builds that the fixer itself has announced can be replaced. A tester's `build` may well be that of its own app.
    """

    def __init__(self) -> None:
        self.fix_count = 0
        self._current: dict[str | None, set[str]] = {}
        self._fixes_in_replaced: dict[str, int] = {}

    def announce(self, peer: str | None, build: str) -> None:
        """Record a build that a peer says is running. One that a fix had replaced still lacks that fix."""
        if build:
            self._current.setdefault(peer, set()).add(build.casefold())

    def add_fix(self, peer: str | None, build: str) -> int:
        """Record a fix, and return its number."""
        if build:
            for replaced in self._current.pop(peer, set()):
                self._fixes_in_replaced.setdefault(replaced, self.fix_count)
            self._fixes_in_replaced.pop(build.casefold(), None)
            self.announce(peer, build)
        self.fix_count += 1
        return self.fix_count

    def fixes_in(self, build: str) -> int:
        """Return how many of the fixes so far a run on this build may have had. It may be unnamed."""
        return self._fixes_in_replaced.get(build.casefold(), self.fix_count)
