"""Sends a million messages among 20 peers, through two relays on one PostgreSQL, with seeded kills and crashes.

    uv run python -m tests.million --messages 1000000 --peers 20 --kills 1000 --crashes 10 --seed 1

Each peer has a daemon, a sender and a reader, all real processes, and half of the peers use each relay. Relays,
daemons and senders are killed with SIGKILL, and the database is stopped with no checkpoint. Afterwards, what the
senders logged is compared with what the readers logged and with the journals.

One relay, two peers' daemons and senders, and all readers are never killed, so that a leak has the whole run to show.
Memory and descriptors are watched in that relay, in those two peers, and in two readers that keep one listener open.
The seed fixes who is killed after how many messages. The scheduler still varies.
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

from tests.support.projects import World

from . import report
from .plan import Plan
from .run import Run, Stopped

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def parse_plan():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("messages", "peers", "kills", "crashes", "seed", "at_once"):
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=int, default=getattr(Plan, name), help="default: %(default)s"
        )
    parser.add_argument(
        "--no-steadiness",
        dest="checks_steadiness",
        action="store_false",
        help="check only the delivery, for a run that is too short for memory and storage to level off",
    )
    plan = Plan(**vars(parser.parse_args()))
    if plan.peers < 4 or plan.messages < 20 * plan.peers:
        parser.error("it takes at least 4 peers, and 20 messages for each")
    return plan


def ignore_signals():
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def interrupt(number, _frame):
    # A second signal must not cut the cleaning up short.
    ignore_signals()
    raise KeyboardInterrupt(f"Interrupted by {signal.Signals(number).name}.")


def passes(plan, root):
    """Run the soak in a folder, print how it went, and end every process."""
    with closing(World(root, has_daemons=True)) as world:
        os.environ["AGENT_BRIDGE_DATA"] = world.env["AGENT_BRIDGE_DATA"]
        try:
            outcome = Run(world, plan).run()
        except (Stopped, KeyboardInterrupt) as stopped:
            print(stopped)
            return False
        except Exception:
            traceback.print_exc()
            return False
        finally:
            ignore_signals()
    print(report.summary(outcome))
    return not outcome.failures


def main():
    plan = parse_plan()
    for number in _ENDING_SIGNALS:
        # Under `nohup`, SIGHUP has to stay ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    root = Path(tempfile.mkdtemp(prefix="million-")).resolve()
    print(f"{plan}\nIds expire after {plan.id_seconds} s. The folder is {root}", flush=True)
    if not passes(plan, root):
        sys.exit(f"FAILED. The logs and journals are kept in {root}")
    shutil.rmtree(root)
    print("Passed.")


if __name__ == "__main__":
    main()
