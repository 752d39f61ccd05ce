"""Run the searches of the model that are too large for CI, or one search with the given macros."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from . import spin

LARGE_BOUNDS = (
    "MESSAGES=2 FAULTS=1 RESTORES=1 SLOW=1",
    "MESSAGES=2 FAULTS=2 RESTORES=1 SLOW=0",
    "MESSAGES=2 FAULTS=0 RESTORES=1 SLOW=4",
    "MESSAGES=2 FAULTS=0 RESTORES=2 SLOW=1",
    "MESSAGES=2 FAULTS=0 RESTORES=1 SLOW=1 STRAYS=1",
    "MESSAGES=2 FAULTS=0 RESTORES=1 SLOW=1 SYNCS=1",
    "MESSAGES=3 FAULTS=1 RESTORES=1 SLOW=0",
    # This is the control for the test that takes out SEQ_FROM_CLOCK as well.
    "MESSAGES=3 FAULTS=0 RESTORES=1 SLOW=0 RENEWALS=0 NO_RANK_AFTER_UNREAD",
)


def passes(definitions):
    """Run one search, print its result, and return whether it was complete and found nothing."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        search = spin.search(folder, definitions)
        if search.violation:
            print(spin.trace(folder, definitions))
            verdict = f"VIOLATED: {search.violation}"
        else:
            verdict = "no violation" if search.is_exhaustive else "INCOMPLETE"
    print(f"{definitions}: {verdict}, {search.states:,} states, {time.monotonic() - started:.0f} s", flush=True)
    return search.is_exhaustive


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.model", description=__doc__)
    parser.add_argument("macros", nargs="*", help="bounds and rules of delivery.pml: FAULTS=2, NO_DROP_REPEATS")
    macros = parser.parse_args().macros
    searches = [" ".join(macros)] if macros else LARGE_BOUNDS
    results = [passes(definitions) for definitions in searches]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
