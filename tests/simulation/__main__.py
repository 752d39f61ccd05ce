"""Run the simulation over many seeds, and count the faults that struck."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from .bridge import PairedBridge
from .run import Run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, help="play only this seed, and print each step")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        bridge = PairedBridge(Path(root))
        if arguments.seed is not None:
            Run(bridge, arguments.seed, print).play()
            return 0
        return play_all(bridge, range(arguments.first, arguments.first + arguments.runs))


def play_all(bridge, seeds):
    started = time.process_time()
    struck = Counter()
    deliveries = failures = 0
    for seed in seeds:
        run = Run(bridge, seed)
        try:
            run.play()
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r}")
        struck += run.struck
        deliveries += len(run.ledger.owed)
    seconds = time.process_time() - started
    print(f"{len(seeds)} runs in {seconds:.1f} s of CPU, {deliveries} deliveries checked, {failures} runs failed")
    print(", ".join(f"{fault} {count}" for fault, count in sorted(struck.items())))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
