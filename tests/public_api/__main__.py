"""Take the snapshot of a release, by installing it from this repository's history and running it."""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import release
from tests.support.projects import World

from . import snapshots
from .program import Program
from .sections.table import SECTIONS


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.public_api", description=__doc__)
    parser.add_argument("--commit", required=True, help="a release's commit, as listed in tests/support/release.py")
    parser.add_argument("--section", action="append", choices=SECTIONS, help="by default, all of them")
    arguments = parser.parse_args()
    versions = [version for version, commit in release.RELEASES.items() if commit.startswith(arguments.commit)]
    if len(versions) != 1:
        parser.error("that commit does not name one of the RELEASES in tests/support/release.py")
    (version,) = versions
    for section in arguments.section or SECTIONS:
        with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder).resolve())) as world:
            surface = SECTIONS[section](Program(world, version))
        snapshots.save(version, section, surface)
        print(f"{version} {section}: {len(surface)} subjects")


if __name__ == "__main__":
    main()
