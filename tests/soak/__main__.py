"""Runs the team in examples/team under load, with seeded kills and a failing model server, and checks three promises.

    uv run python -m tests.soak --minutes 60 --seed 1

The seed fixes the tasks, who is harmed when, and the model's faults. The scheduler still varies.
"""

import argparse
import os
import tempfile
from pathlib import Path

from tests.support.projects import World

from .run import Plan, Soak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="An empty folder in which to leave the team's files.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        world = World(options.keep or Path(root), has_daemons=True)
        os.environ["AGENT_BRIDGE_DATA"] = world.env["AGENT_BRIDGE_DATA"]
        soak = None
        try:
            soak = Soak(world, Plan(options.minutes * 60, options.seed))
            soak.run()
        finally:
            for what, count in sorted(soak.counts.items()) if soak else ():
                print(f"{count:6} {what}")
            world.close()
    print("Every task is complete or in an alert, none ran twice unasked, and no OK was false.")


main()
