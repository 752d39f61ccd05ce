"""A program that speaks ACP, and does what the last line of its prompt says."""

import json
import os
import subprocess
import sys
import time


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "one", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def ask(method, **params):
    send(id="own", method=method, params={"sessionId": "one", **params})
    reply = json.loads(sys.stdin.readline())
    return reply["result"]["outcome"]["optionId"] if reply.get("result") else "unknown"


def try_everything():
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
    for kind in ("edit", "execute"):
        update("tool_call", toolCallId=kind, title=kind, kind=kind, locations=[{"path": f"{os.environ['PWD']}/x"}])
        yield ask("session/request_permission", toolCall={"toolCallId": kind}, options=options)
    yield ask("fs/write_text_file", path=f"{os.environ['PWD']}/x", content="x")
    yield ask("terminal/create", command="true")


def answer(order):
    say("Wor")
    say("king.")
    if order in ("hang", "crash"):
        # This child has left the process group, and holds the pipes open.
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"], start_new_session=True)
        update("usage_update", used=1, size=9, cumulativeUsage={"totalTokens": 9, "outputTokens": 2})
        say(f" {os.getpid()} {child.pid} started")
        time.sleep(100 if order == "hang" else 0)
        sys.exit("out of luck")
    say(" ".join(try_everything()))
    return {"stopReason": order, "usage": {"inputTokens": 7, "outputTokens": 2, "totalTokens": 9}}


for line in sys.stdin:
    request = json.loads(line)
    params = request["params"]
    if request["method"] == "initialize":
        offered = params.get("clientCapabilities", {})
        assert not offered.get("terminal") and not any(offered.get("fs", {}).values())
        send(id=request["id"], result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})
    elif request["method"] == "session/new":
        send(id=request["id"], result={"sessionId": "one"})
    elif params["sessionId"] != "one":
        send(id=request["id"], error={"code": -32002, "message": "No such session"})
    elif request["method"] == "session/load":
        say("An earlier answer.")
        send(id=request["id"], result={})
    else:
        send(id=request["id"], result=answer(params["prompt"][0]["text"].splitlines()[-1]))
