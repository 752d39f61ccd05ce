"""Stands in for the cloudflared program, as far as a quick tunnel goes. It never leaves loopback.

Its folder holds `cloudflared.json`, which says how to behave and is read again all the time. There it adds a line
to `cloudflared-runs.jsonl`, from which the stand-in edge learns where to forward. Each run that gets an address gets
the next of the edge's, in place of a name under trycloudflare.com.
"""

import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[0]).parent
RUNS = FOLDER / "cloudflared-runs.jsonl"
FLAGS_WITH_VALUES = ("--config", "--grace-period", "--metrics", "--protocol", "--url")


def script():
    return json.loads((FOLDER / "cloudflared.json").read_text())


def say(level, message):
    print(f"2026-01-01T00:00:00Z {level} {message}", file=sys.stderr, flush=True)


def parse(arguments):
    flags = {}
    words = iter(arguments)
    for word in words:
        if word not in (*FLAGS_WITH_VALUES, "--no-autoupdate"):
            sys.exit(f"Incorrect Usage: flag provided but not defined: {word}")
        flags[word] = next(words) if word in FLAGS_WITH_VALUES else True
    return flags


class Metrics(BaseHTTPRequestHandler):
    def do_GET(self):
        status = 200 if script()["is_connected"] else 503
        self.send_response(status if self.path == "/ready" else 404)
        self.end_headers()

    def log_message(self, *_):
        pass


def run(flags):
    if flags.get("--config") == os.devnull:
        say("ERR", f"Configuration file {os.devnull} was empty")
    say("INF", "Requesting new quick Tunnel on trycloudflare.com...")
    if last_words := script().get("exits_with"):
        sys.exit(last_words)
    address = script()["addresses"][len(RUNS.read_text().splitlines())]
    variables = sorted(name for name in os.environ if name.startswith("TUNNEL_"))
    with RUNS.open("a") as runs:
        print(json.dumps({"pid": os.getpid(), "address": address, "variables": variables, **flags}), file=runs)
    for row in ("Your quick Tunnel has been created! Visit it at:", address):
        say("INF", f"|  {row:<60}  |")
    host, port = flags["--metrics"].split(":")
    server = HTTPServer((host, int(port)), Metrics)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    say("INF", f"Starting metrics server on {host}:{server.server_port}/metrics")
    while True:
        if script().get("deletes") == address:
            say("ERR", 'Register tunnel error from server side error="Unauthorized: Tunnel not found" connIndex=0')
        time.sleep(0.1)


match sys.argv[1:]:
    case ["--version"]:
        print("cloudflared version 2026.9.1 (built 2026-09-10-0000 UTC)")
    case ["tunnel", *rest]:
        run(parse(rest))
    case _:
        sys.exit(2)
