"""The long runs with a real coding agent. They need root, tmux, and the agent's program on PATH."""

import argparse
import sys

from tests.real_clients import isolation
from tests.real_clients.clients import CLIENTS

parser = argparse.ArgumentParser(prog="python -m tests.real_clients", description=__doc__)
runs = parser.add_subparsers(dest="module", required=True)
cases = runs.add_parser("cases", help="what people do to an agent, and whether it still hears")
long_run = runs.add_parser("long_run", help="many messages in a row, mixed with Esc and API errors")
long_run.add_argument("--messages", type=int, default=200)
long_run.add_argument("--seed", type=int, default=1)
bystanders = runs.add_parser("bystanders", help="what unrelated work costs the relay, and that it is left alone")
bystanders.add_argument("--seconds", type=int, default=3600)
for run in (cases, long_run, bystanders):
    run.add_argument("client", choices=CLIENTS)

given = vars(parser.parse_args())
numbers = [given[name] for name in ("messages", "seed", "seconds") if name in given]
sys.exit(isolation.run(given["module"], given["client"], *numbers).returncode)
