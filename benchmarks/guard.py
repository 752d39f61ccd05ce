"""How the secret guard's time grows with its input. Run: uv run python -m benchmarks.guard

Each hostile input is scanned at three sizes, each twice the last. A ratio near 2 is linear, and near 4 is quadratic.
All times are CPU seconds of this process.
"""

import argparse
import base64
import gzip
import io
import json
import random
import time
import zipfile

from agent_bridge.client.guards import scanner
from agent_bridge.protocol.message import File

NO_BRIDGE = scanner.OwnSecrets()
OPEN_CODE = scanner.OwnSecrets(locators={"0" * 32}, open_locators={"0" * 32})
BEGIN = b"-----BEGIN " + b"PRIVATE KEY-----\n"


def repeated(unit, start=b""):
    return lambda size: start + unit * (size // len(unit))


def drawn(template):
    """Returns a maker of lines that each hold another random value."""

    def make(size):
        draw = random.Random(1)
        return b"".join(template % draw.randbytes(16).hex().encode() for _ in range(size // (len(template) + 30)))

    return make


def many_members(size):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number in range(size // 100):
            archive.writestr(str(number), "text")
    return buffer.getvalue()


HOSTILE = {
    "escaped JSON under cookies": repeated(rb'"{\"value\":\"a\"}",', b'{"cookies":['),
    "cookie lists that never end": repeated(b'"cookies":[{"value":"a",'),
    "cookie headers": repeated(b"cookie: a=b;cookie="),
    "blank lines.env": repeated(b"\n"),
    "spaces.env": repeated(b" ", b"A="),
    "distinct secrets": drawn(b"token=%s\n"),
    "secrets with one long prefix": drawn(b"token=" + b"aZ3kQ9" * 60 + b"%s\n"),
    "distinct values.env": drawn(b"A=%s\n"),
    "near copies of a secret": repeated(b"aZ3kQ9", b"token=" + b"aZ3kQ9" * 40 + b"x "),
    "names without values": repeated(b"password="),
    "one long name": repeated(b"key"),
    "open quotes": repeated(b"secret='\\'"),
    "backslashes": repeated(b"\\"),
    "percent signs": repeated(b"%25"),
    "key headers": repeated(BEGIN),
    "token prefixes": repeated(b"eyJ-sk-SG.AKIA-ghp_"),
    "authorization headers": repeated(b"authorization: digest "),
    "URLs": repeated(b"://a:b", b"@"),
    "commands": repeated(b"curl mysql login -u "),
    "Kubernetes data": repeated(b" data:\n  ", b"kind: Secret\n"),
    "table headers": repeated(b"a,token\n1,2\n\n"),
    "one long header": repeated(b"key,"),
    "groups": repeated(b"secrets:\n "),
    "sentences": drawn(b"the token of x%s"),
    "listed keywords": drawn(b"adobe okta twitter sumo heroku xoxb-1-%s "),
    "passwords with symbols": drawn(b"login Xk#%s\n"),
    "secrets in one block": repeated(b"token: aZ3kQ9xW7pLm\n  ", b"api_token: |\n  "),
    "secrets in one word": drawn(b"token=%s\\ "),
    "wrapped base64": repeated(b"QUJD" * 19 + b"\n"),
    "prompts": repeated(b"$ > % "),
    "prompts with names": repeated(b"$ token "),
    "calls": repeated(b"connect(client('a', "),
    "cookie attributes": repeated(b"sid=abcdefgh;", b"; path=/"),
    "logins without hosts": repeated(b"a:b/c", b"@"),
    "pairing code shapes": drawn(b"%s "),
    "nested base64": lambda size: base64.b64encode(base64.b64encode(drawn(b"token=%s\n")(size // 2))),
    "gzip streams": repeated(gzip.compress(b"some text to pad it" * 3, 0)),
    "zip members": many_members,
}


def ordinary_log(size):
    draw = random.Random(2)
    line = (
        "2026-03-01T12:{:02}:07Z INFO [http-{}] c.a.auth.SessionFilter request_id={} GET /api/orders/{}?q=a%20b "
        'status=200 msg="cache key found, token accepted"\n'
    )
    lines = (
        line.format(number % 60, number % 8, draw.randbytes(16).hex(), draw.randrange(10**6))
        for number in range(size // 180)
    )
    return "".join(lines).encode()


def ordinary_har(size, authorization="none"):
    draw = random.Random(3)

    def entry():
        headers = {"Authorization": authorization, "Cookie": "theme=dark", "X-Request-Id": draw.randbytes(16).hex()}
        items = [{"id": draw.randbytes(8).hex(), "name": "Blue kettle", "price": 1999} for _ in range(12)]
        request = {
            "url": "https://shop.example/api/items?q=blue%20kettle",
            "headers": [{"name": name, "value": value} for name, value in headers.items()],
        }
        return {"request": request, "response": {"status": 200, "content": {"text": json.dumps(items)}}}

    count = size // len(json.dumps(entry()))
    return json.dumps({"log": {"entries": [entry() for _ in range(count)]}}).encode()


def seconds(name, data, own=NO_BRIDGE):
    start = time.process_time()
    scanner.scan("", "", [File(name, data)], own)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kilobytes", type=int, default=100, help="the smallest size of a hostile input")
    smallest = parser.parse_args().kilobytes * 1000
    print(f"{'Hostile input':32}{'ratios':>12}{'s/MB':>8}")
    for name, make in HOSTILE.items():
        own = OPEN_CODE if name.startswith("pairing") else NO_BRIDGE
        seconds(name, make(2000), own)
        small, medium, large = (seconds(name, make(smallest * factor), own) for factor in (1, 2, 4))
        print(f"{name:32}{medium / small:6.1f}{large / medium:6.1f}{large / (4 * smallest / 1e6):8.1f}")
    size = 5_000_000
    print(f"\n{'5 MB of':44}{'s':>8}")
    for name, data, own in (
        ("log", ordinary_log(size), NO_BRIDGE),
        ("log, while a pairing code is open", ordinary_log(size), OPEN_CODE),
        ("HAR", ordinary_har(size), NO_BRIDGE),
        ("HAR with a token in each request", ordinary_har(size, "Bearer " + "aZ3kQ9x7" * 4), NO_BRIDGE),
        ("random bytes", random.Random(4).randbytes(size), NO_BRIDGE),
    ):
        print(f"{name:44}{seconds(name, data, own):8.1f}")


if __name__ == "__main__":
    main()
