"""Stands in for the ngrok program, as far as pyngrok uses it. It never leaves loopback.

Its folder holds `script.json`, which says how to behave. There it writes `calls.jsonl` and `endpoint.json`,
from which the stand-in edge learns where to forward.
"""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[0]).parent
SCRIPT = json.loads((FOLDER / "script.json").read_text())


def say(level, message, rest=""):
    print(f't=2026-01-01T00:00:00+0000 lvl={level} msg="{message}" {rest}', flush=True)


def fail(number):
    # Like the real one, it quotes the token in some of its errors.
    token = os.environ.get("NGROK_AUTHTOKEN", "")
    say(
        "eror",
        "session closing",
        rf'obj=tunnels.session err="failed. Your authtoken: {token}\r\n\r\nERR_NGROK_{number}\r\n"',
    )
    time.sleep(0.05)
    sys.exit(1)


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"endpoints": []})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if number := SCRIPT.get("endpoint_error"):
            details = {"err": f"failed to start tunnel\r\n\r\nERR_NGROK_{number}\r\n"}
            return self.reply(
                502, {"error_code": 103, "status_code": 502, "msg": "failed to start tunnel", "details": details}
            )
        (FOLDER / "draft").write_text(json.dumps({"pid": os.getpid(), **asked}))
        (FOLDER / "draft").replace(FOLDER / "endpoint.json")
        return self.reply(201, {"name": asked["name"], "url": SCRIPT["url"], "upstream": asked["upstream"]})

    def reply(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


def start():
    if SCRIPT.get("silent"):
        time.sleep(120)
    server = HTTPServer(("127.0.0.1", 0), Api)
    say("info", "starting web service", f"obj=web addr=127.0.0.1:{server.server_port}")
    if os.environ.get("http_proxy"):
        fail(9009)
    if not (os.environ.get("NGROK_AUTHTOKEN") or (FOLDER / "token").exists()):
        fail(4018)
    if number := SCRIPT.get("start_error"):
        fail(number)
    say("info", "client session established")
    say("info", "tunnel session started")
    server.serve_forever()


with (FOLDER / "calls.jsonl").open("a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
match sys.argv[1:]:
    case ["--version"]:
        print("ngrok version", SCRIPT.get("version", "3.39.0"))
    case ["config", "add-authtoken", token, *_]:
        (FOLDER / "token").write_text(token)
        print("Authtoken saved to configuration file")
    case ["start", "--none", *_]:
        start()
    case _:
        sys.exit(2)
