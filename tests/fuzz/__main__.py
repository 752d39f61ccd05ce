"""Fuzz each target under each Python, then replay every input under all of them and compare the verdicts.

A finding is an exception other than the documented refusal, a slow input, or a verdict that differs between Pythons.
The exit code is 1 if there is one. Each Python needs atheris and this package's dependencies:

    uv venv --python 3.13 /tmp/py313 && uv pip install --python /tmp/py313 atheris --editable .
    python -m tests.fuzz --python /tmp/py311/bin/python --python /tmp/py313/bin/python
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .targets import NAMES
from .worker import SLOW_SECONDS

_CHECKOUT = Path(__file__).parents[2]
_WORKER = ["-m", "tests.fuzz.worker"]


def parse_arguments():
    scratch = Path(tempfile.gettempdir())
    parser = argparse.ArgumentParser(
        prog="python -m tests.fuzz", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--target", action="append", choices=NAMES, help="repeat it; the default is all")
    parser.add_argument("--python", action="append", help="repeat it; the default is this one")
    parser.add_argument("--seconds", type=int, default=600, help="for each target and Python; 0 only replays")
    parser.add_argument("--jobs", type=int, default=2, help="how many fuzzers run at once")
    parser.add_argument("--corpus", type=Path, default=scratch / "fuzz-corpus", help="kept, with each run's log")
    parser.add_argument("--findings", type=Path, default=scratch / "fuzz-findings")
    return parser.parse_args()


def version_of(python):
    return subprocess.check_output([python, "--version"], text=True).split()[1]


def made(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def fuzz(options, target, python):
    """Run one fuzzer and print its figures. Return whether it ran to its end."""
    version = version_of(python)
    corpus = made(options.corpus / target / version)
    log = options.corpus / f"{target}-{version}.log"
    with log.open("wb") as output:
        line = [python, *_WORKER, "fuzz", target, corpus, made(options.findings / target), str(options.seconds)]
        subprocess.run(line, cwd=_CHECKOUT, stdout=output, stderr=output, check=False)
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+) ft: (\d+)", log.read_text(errors="replace"))
    figures = "{} executions, {} edges, {} features".format(*done.groups()) if done else f"stopped early, see {log}"
    # In one write, since two runs end at the same moment.
    print(f"{target} under {version}: {figures}\n", end="", flush=True)
    return bool(done)


def compare(options, target, pythons):
    """Replay the target's inputs under each Python and print the findings. Return whether there were none."""
    corpora = [path for path in made(options.corpus / target).iterdir() if path.is_dir()]
    arguments = [*_WORKER, "replay", target, *corpora, made(options.findings / target)]
    runs = {
        version_of(python): json.loads(subprocess.check_output([python, *arguments], cwd=_CHECKOUT))
        for python in pythons
    }
    outcomes = Counter()
    for path in next(iter(runs.values())):
        results = {version: run[path] for version, run in runs.items()}
        outcome = outcome_of(results.values())
        outcomes[outcome] += 1
        if outcome not in ("accepted", "refused"):
            print(f"  {outcome}: {path}: {results}")
    print(f"{target} replayed under {' and '.join(runs)}: {dict(outcomes)}", flush=True)
    return set(outcomes) <= {"accepted", "refused"}


def outcome_of(results):
    verdicts = {verdict for verdict, _ in results}
    if len(verdicts) > 1:
        return "differs"
    if any(seconds > SLOW_SECONDS for _, seconds in results):
        return "slow"
    return verdicts.pop().split()[0]


def main():
    options = parse_arguments()
    targets = options.target or NAMES
    pythons = options.python or [sys.executable]
    runs = [(target, python) for target in targets for python in pythons] if options.seconds else []
    with ThreadPoolExecutor(options.jobs) as pool:
        finished = list(pool.map(lambda run: fuzz(options, *run), runs))
    agreed = [compare(options, target, pythons) for target in targets]
    return 0 if all(finished) and all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
