"""A worker that says whether an order is within its limit."""

from agent_bridge import Agent

LIMIT = 10_000
agent = Agent("risk", description="Checks orders against the limit")


@agent.method("risk.validate")
def validate(symbol, amount):
    return {"symbol": symbol, "approved": 0 < amount <= LIMIT}


agent.serve()
