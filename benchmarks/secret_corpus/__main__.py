"""Measure how many leaks the secret guard catches, and how many ordinary files it refuses.

    python -m benchmarks.secret_corpus [--verbose] [--cache DIR] [--seed N]

A leak is caught if no 12-character piece of its secrets survives masking, or if a finding cannot be masked, which
refuses the send. Fixed parts do not count: a vendor's prefix, a key's header, the header and claims of a JSON Web
Token. An ordinary file is refused if it has any finding. The first run downloads packages with `pip` and `npm`.

The cases are model-written and model-labelled. The real files belong to their packages' authors. They are not
filtered, so a sample key in a package's docs or fixtures counts as a false alarm when the guard finds it.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .leaks import Leak, build_leaks
from .ordinary import OrdinaryFile, Origin, ordinary_files
from .packages import DownloadError
from .survival import survives

# Takes a file's name and content, and returns the guard's result.
Scan = Callable[[str, bytes], Any]


@dataclass
class Tally:
    """How many files were scanned, and a line about each one that the guard got wrong."""

    total: int = 0
    mistakes: list[str] = field(default_factory=list)


def measure_leaks(leaks: Iterable[Leak], scan: Scan) -> Tally:
    """Scan each leak and record the misses."""
    tally = Tally()
    for leak in leaks:
        # A secret that cannot be found before masking would count as caught whatever the guard did.
        if not leak.secrets or not all(survives([secret], leak.data) for secret in leak.secrets):
            raise ValueError(f"The case {leak.name} does not hold its secrets.")
        tally.total += 1
        result = scan(leak.file_name, leak.data)
        refused = any(not finding.maskable for finding in result.findings)
        if not refused and survives(leak.secrets, result.files[0].data):
            reason = "masked in part" if result.findings else "no finding"
            tally.mistakes.append(f"{leak.name} ({reason})")
    return tally


def measure_ordinary(files: Iterable[OrdinaryFile], scan: Scan) -> dict[Origin, Tally]:
    """Scan each ordinary file and record the false alarms, by the file's origin."""
    tallies = {origin: Tally() for origin in Origin}
    for file in files:
        tally = tallies[file.origin]
        tally.total += 1
        findings = scan(file.file_name, file.data).findings
        if findings:
            first = findings[0]
            tally.mistakes.append(f"{file.name} ({len(findings)} found, first {first.kind} at {first.place})")
    return tallies


def print_rate(label: str, count: int, total: int) -> None:
    print(f"{label:<24}{count:>5} of {total:<5}{count / total:>8.2%}")


def print_report(leaks: Tally, ordinary: dict[Origin, Tally], *, verbose: bool) -> None:
    """Print the rates, and the name of each miss and false alarm if `verbose` is set."""
    print_rate("Leaks caught", leaks.total - len(leaks.mistakes), leaks.total)
    refused = sum(len(tally.mistakes) for tally in ordinary.values())
    print_rate("Ordinary files refused", refused, sum(tally.total for tally in ordinary.values()))
    for origin, tally in ordinary.items():
        print_rate(f"  {origin.value}", len(tally.mistakes), tally.total)
    if not verbose:
        return
    for mistake in leaks.mistakes:
        print(f"Miss: {mistake}")
    for origin, tally in ordinary.items():
        for mistake in tally.mistakes:
            print(f"False alarm, {origin.value}: {mistake}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    default_cache = Path(tempfile.gettempdir()) / "agent-bridge-secret-corpus"
    parser.add_argument("--cache", type=Path, default=default_cache, metavar="DIR", help="folder for the downloads")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="seed of the values and the sample")
    parser.add_argument("--verbose", action="store_true", help="name the misses and the false alarms")
    return parser.parse_args()


def main() -> None:
    """Run the measurement and print its report."""
    arguments = parse_arguments()

    # Imported here, so that the corpus can be loaded without the guard.
    from agent_bridge.client.guards.scanner import OwnSecrets, scan
    from agent_bridge.protocol.message import File

    def scan_file(name: str, data: bytes) -> Any:
        return scan("", "", [File(name, data)], OwnSecrets())

    leaks = measure_leaks(build_leaks(arguments.seed), scan_file)
    try:
        ordinary = measure_ordinary(ordinary_files(arguments.cache, arguments.seed), scan_file)
    except DownloadError as error:
        raise SystemExit(str(error)) from error
    print_report(leaks, ordinary, verbose=arguments.verbose)


if __name__ == "__main__":
    main()
