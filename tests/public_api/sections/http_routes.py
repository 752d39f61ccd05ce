"""The HTTP routes of the relays, the gateways and the dashboard, with the status and the form of each reply."""

import hmac
import json
import re
from urllib.parse import parse_qs, urlsplit

import httpx

from tests.public_api.program import runner_flags, start_server
from tests.public_api.surface import Surface

_RELAY_OPERATIONS = ("create", "lookup", "join", "sync", "send", "append", "poll")
_SECRET = "a-secret-that-is-long-enough"
_PING = {"jsonrpc": "2.0", "id": 1, "method": "health.ping"}


class _Server:
    """Makes requests of one server, and records the replies under its name."""

    def __init__(self, surface, name, url, token=None, *, pin_keys=True):
        self._surface = surface
        self._name = name
        self._url = url
        self._authorization = {"authorization": f"Bearer {token}"} if token else {}
        self._pin_keys = pin_keys

    def request(self, route, *, case=None, parameters=None, headers=None, **options):
        """Record the reply to a route such as `GET /files/{id}`. Return its entry and its text."""
        method, path = route.format_map(parameters or {}).split()
        subject = f"{self._name}: {route}"
        entry = self._surface[f"{subject} ({case})" if case else subject]
        headers = self._authorization | (headers or {})
        with httpx.stream(method, self._url + path, headers=headers, trust_env=False, timeout=60, **options) as reply:
            media_type = reply.headers.get("content-type", "nothing").partition(";")[0]
            text = "" if media_type == "text/event-stream" else reply.read().decode()
        entry.offers.update([f"status {reply.status_code}", f"gives {media_type}"])
        if "bridge-protocol" in reply.headers:
            entry.offers.add(f"Bridge-Protocol: {reply.headers['bridge-protocol']}")
        if media_type == "application/json" and self._pin_keys:
            entry.add_result(json.loads(text))
        return entry, text


def observe(program):
    surface = Surface()
    backend, mobile = program.pair()
    _relay(_Server(surface, "relay", backend.invitation["address"]))
    _team_relay(surface, program.project("operator"))
    _dashboard(surface, backend, mobile)
    _gateways(surface, backend)
    return surface


def _relay(relay):
    relay.request("GET /v1/health")
    for operation in (*_RELAY_OPERATIONS, "nonesuch"):
        # An operation that exists refuses an empty request with another code than one that does not.
        entry, text = relay.request(f"POST /v1/{operation}", case="empty")
        entry.offers.add(f"error code {json.loads(text)['error']['code']}")


def _team_relay(surface, operator):
    environment = {"AGENT_BRIDGE_RELAY_TOKEN": _SECRET}
    started = start_server(operator, "relay", "serve", "--db", operator.path / "relay.db", env=environment)
    relay = _Server(surface, "team relay", started["address"])
    _relay(relay)
    relay.request("GET /healthz")
    relay.request("GET /readyz")
    entry, text = relay.request("GET /metrics")
    for name, labels in re.findall(r"^(agent_bridge_\w+)(\S*) ", text, re.MULTILINE):
        # Prometheus's library adds these by itself, and only with a single worker.
        if name.endswith("_created"):
            continue
        entry.offers.add(f"has {name}")
        entry.offers.update(f"has {name} by {label}" for label in re.findall(r"(\w+)=", labels))


def _dashboard(surface, backend, mobile):
    (mobile.path / "log.txt").write_text("A line.")
    sent = mobile.send("See the log.", "--thread", "login", "--file", "log.txt")
    backend.wait()
    approval = backend.json("approval", "request", "--title", "Deploy")
    link = urlsplit(backend.dashboard())
    (token,) = parse_qs(link.query)["t"]
    # The docs say that these replies serve the page alone and may change, so their keys are not pinned.
    dashboard = _Server(surface, "dashboard", f"http://{link.netloc}", token, pin_keys=False)
    dashboard.request("GET /", case="no token", headers={"authorization": "none"})
    for path in ("/", "/static/app.js", "/files/{id}/1", "/api/messages/{id}"):
        dashboard.request(f"GET {path}", parameters=sent)
    for view in ("events", "threads", "messages", "summary", "board", "health"):
        dashboard.request(f"GET /api/{view}", params={"thread": "login"})
    dashboard.request("POST /api/decide", json={"id": approval["id"], "decision": "declined"})
    dashboard.request("POST /api/note", json={"text": "Go on.", "thread": "login", "key": "k"})
    dashboard.request("POST /api/resume", json={"thread": "login"})


def _gateways(surface, owner):
    owner.json("agent", "create", "echo", *runner_flags())
    endpoint = owner.json("agent", "start", "echo", "--port", 0)
    started = start_server(owner, "serve", "--webhook", "sms=echo", env={"AGENT_BRIDGE_WEBHOOK_SECRET": _SECRET})
    gateway = _Server(surface, "serve", started["url"], started["token"])
    _webhook(gateway)
    _json_rpc(gateway)
    _json_rpc(_Server(surface, "agent start --port", endpoint["url"], endpoint["token"]))
    started = start_server(owner, "mcp", "--http")
    mcp = _Server(surface, "mcp --http", started["url"].removesuffix("/mcp"), started["token"], pin_keys=False)
    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    initialize = _PING | {"method": "initialize", "params": client}
    mcp.request("POST /mcp", json=initialize, headers={"accept": "application/json, text/event-stream"})
    mcp.request("POST /mcp", case="no token", json=initialize, headers={"authorization": "none"})


def _webhook(gateway):
    body = json.dumps({"from": "+15550100", "text": "Hello"}).encode()
    signature = {"x-hub-signature-256": "sha256=" + hmac.digest(_SECRET.encode(), body, "sha256").hex()}
    gateway.request("POST /webhook/sms", content=body, headers=signature)
    gateway.request("POST /webhook/sms", case="not signed", content=body)


def _json_rpc(server):
    server.request("GET /health", headers={"authorization": "none"})
    server.request("POST /rpc", json=_PING)
    server.request("POST /rpc", case="a batch", json=[_PING])
    server.request("POST /rpc", case="a notification", json={"jsonrpc": "2.0", "method": "health.ping"})
    server.request("POST /rpc", case="no token", json=_PING, headers={"authorization": "none"})
    server.request("POST /shutdown")
