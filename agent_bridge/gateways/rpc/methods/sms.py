"""The method with which the token's holder passes on a text that it has received itself."""

from agent_bridge.gateways.rpc import webhooks
from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.gateways.rpc.params import Params
from agent_bridge.protocol.errors import BridgeError

from .views import View

_WEBHOOK = "sms"


def sms(gateway: Gateway, params: Params) -> View:
    payload = params.raw.get("payload")
    incoming = webhooks.parse_payload(payload if isinstance(payload, dict) else params.raw)
    is_dispatched = False
    if params.flag("autoDispatch"):
        agent = _recipient(gateway, params)
        is_dispatched = gateway.peer_towards(agent).webhooks.hand_over(_WEBHOOK, agent, incoming)
    return {"text": incoming.text, "from": incoming.sender, "externalKey": incoming.sender, "dispatched": is_dispatched}


def _recipient(gateway: Gateway, params: Params) -> str:
    named = params.optional_text("agentName") or gateway.webhooks.agents.get(_WEBHOOK)
    if named:
        return named
    if gateway.own_agent:
        return gateway.own_agent.name
    raise BridgeError("disabled", "No agent takes SMS.", "Give agentName, or serve with --webhook sms=AGENT.")


METHODS = {"webhook.sms": sms}
