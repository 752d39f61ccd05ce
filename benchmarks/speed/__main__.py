"""Print the table of speeds in docs/performance.md. Run: uv run python -m benchmarks.speed [PART]...

Every ratio is of two figures from this one run, whose sides take turns.
"""

import argparse
import os
import platform
import resource
import sqlite3

from . import backlog, relay, requests, search, wakes
from .row import HEADING

PARTS = {
    "commands": wakes.commands,
    "api": wakes.api,
    "sqlite": relay.on_sqlite,
    "postgres": relay.on_postgres,
    "requests": requests.for_a_message,
    "idle": requests.when_idle,
    "backlog": backlog.drain,
    "listeners": relay.listeners,
    "search": search.in_a_long_history,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    chosen = parser.parse_args().parts or PARTS
    if unknown := [name for name in chosen if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. The parts are: {', '.join(PARTS)}")
    # An installed package is compiled.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    print(f"{platform.system()}, {os.cpu_count()} cores, {versions}\n\n{HEADING}", flush=True)
    for name in chosen:
        for row in PARTS[name]():
            print(row, flush=True)


if __name__ == "__main__":
    main()
