"""The team's Python agent, whose method the analyst's model may call."""

from agent_bridge import Agent

LIMITS = {"DE": 200, "FR": 200, "US": 150}
DEFAULT_LIMIT = 50
agent = Agent("refunds")


@agent.method("refunds.limit")
def limit(country):
    return {"country": country, "euros": LIMITS.get(country, DEFAULT_LIMIT)}


agent.serve()
