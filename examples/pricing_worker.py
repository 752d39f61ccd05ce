"""A worker that prices an order."""

from agent_bridge import Agent, BridgeError

PRICES = {"ACME": 120, "INITECH": 45}
agent = Agent("pricing", description="Prices orders")


@agent.method("price.quote")
def quote(symbol, quantity):
    if symbol not in PRICES:
        raise BridgeError("unknown_symbol", f"There is no price for {symbol}.")
    return PRICES[symbol] * quantity


agent.serve()
