"""Has one worker price each order, and the other check it."""

import time
from contextlib import suppress

from agent_bridge import Bridge, BridgeError

ORDERS = [("ACME", 10), ("ACME", 500), ("GLOBEX", 1)]


def once_the_workers_are_up():
    for _ in range(120):
        with suppress(BridgeError):
            bridge = Bridge.open()
            if {"risk", "pricing"} <= {peer.role for peer in bridge.hub.discover() if peer.state != "offline"}:
                return bridge
        time.sleep(0.5)
    raise SystemExit("Start risk_worker.py and pricing_worker.py in this folder.")


with once_the_workers_are_up() as bridge:
    for symbol, quantity in ORDERS:
        try:
            amount = bridge.hub.call("pricing", "price.quote", {"symbol": symbol, "quantity": quantity})
            verdict = bridge.hub.call("risk", "risk.validate", {"symbol": symbol, "amount": amount})
            print(f"{quantity} {symbol} for {amount}: {'approved' if verdict['approved'] else 'refused'}")
        except BridgeError as error:
            print(f"{quantity} {symbol}: {error.code}")
