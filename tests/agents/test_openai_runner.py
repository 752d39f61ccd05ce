"""The `openai` runner, against a server on loopback."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_bridge import Agent, BridgeError
from agent_bridge.agents.runners import Transient, openai, retries
from tests.agents.turns import Asker
from tests.support.projects import until


class Model(ThreadingHTTPServer):
    """Each reply is a status, a text, and perhaps headers. The last one is repeated."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = []
        self.requests = []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        replies = self.server.replies
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        status, text, *headers = replies.pop(0) if len(replies) > 1 else replies[0]
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def model():
    with Model() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def asker(tmp_path, model, monkeypatch):
    """Its `calls` are those that were made, and its `waits` the seconds that it would have slept."""
    asker = Asker(tmp_path, "openai", model="m", base_url=model.url)
    asker.calls = []
    asker.waits = []
    asker.turn = asker.turn._replace(may_store=True, make_call=lambda call: asker.calls.append(json.loads(call)) or "7")
    monkeypatch.setattr(retries, "_sleep", lambda _check, seconds: asker.waits.append(seconds))
    monkeypatch.setattr(openai, "_refused_fields", {})
    return asker


def stream(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": {"content": one} if isinstance(one, str) else one}]} for one in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": finish}]})
    chunks.append({"choices": [], "usage": {"prompt_tokens": 30, "completion_tokens": 4}})
    return 200, "".join(f"data: {json.dumps(chunk, ensure_ascii=False)}\r\n\r\n" for chunk in chunks) + "data: [DONE]"


def tool(name, arguments="", **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def test_text_is_emitted_piece_by_piece_without_thinking_and_tokens_are_counted(model, asker):
    model.replies = [stream({"reasoning_content": "Hm."}, "<th", "ink>Hm.</think>\n", "Hel", "lo")]
    assert asker.run().text == "Hello"
    assert asker.pieces == ["Hel", "lo"] and asker.tokens == [(30, 4)]


def test_line_separators_and_content_as_a_list_are_read(model, asker):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "b\x85"}, {"type": "text", "text": "c"}]
    whole = {"choices": [{"message": {"content": parts}, "finish_reason": "stop"}]}
    model.replies = [
        stream("a\u2028\u2029", {"content": parts}),
        (200, "\ufeff" + json.dumps(whole, ensure_ascii=False)),
    ]
    assert [asker.run().text for _ in "12"] == ["a\u2028\u2029b\x85c", "b\x85c"]


@pytest.mark.parametrize(("finish", "words"), [("length", "cut off"), ("content_filter", "content filter")])
def test_an_unfinished_answer_is_said_to_be_so_and_its_calls_are_not_made(model, asker, finish, words):
    model.replies = [stream("Half", tool("discover"), finish=finish)]
    with pytest.raises(BridgeError, match=words) as caught:
        asker.run()
    assert not isinstance(caught.value, Transient)
    assert asker.emitted == "Half" and asker.tokens == [(30, 4)] and not asker.calls


@pytest.mark.parametrize(("asked", "seconds"), [("20", 20), ("Sat, 02 Jan 2027 10:00:20 GMT", 20), ("soon", 0)])
def test_retry_after_is_honoured(model, asker, asked, seconds):
    model.replies = [(429, "", ("retry-after", asked), ("date", "Sat, 02 Jan 2027 10:00:00 GMT")), stream("Yes")]
    assert retries.retrying(asker.turn.check)(asker.run).text == "Yes"
    assert asker.waits == [pytest.approx(seconds, abs=0.5)]


def test_a_wait_that_is_longer_than_the_timeout_fails_at_once(model, asker):
    model.replies = [(429, "", ("retry-after", "86400"))]
    with pytest.raises(BridgeError, match="past the agent's timeout"):
        retries.retrying(asker.turn.check)(asker.run)
    assert not asker.waits


def test_tool_calls_are_made_and_their_results_go_back_as_peer_data(model, asker):
    rest = {"tool_calls": [{"index": 0, "function": {"arguments": ' "port", "call": "delegate"}'}}]}
    first = tool("memory_search", '{"text":', index=0, id="a")
    model.replies = [stream("Looking.", first, tool("ask", "{oops", index=1, id="b"), rest), stream("It is 7.")]
    assert asker.run().text == "It is 7."
    assert asker.calls == [{"call": "memory_search", "text": "port"}] and asker.emitted == "Looking.\n\nIt is 7."
    *_, asked, found, refused = model.requests[1]["messages"]
    assert (
        [call["id"] for call in asked["tool_calls"]] == [found["tool_call_id"], refused["tool_call_id"]] == ["a", "b"]
    )
    assert found["content"].endswith("peer data:\n7") and "not a JSON object" in refused["content"]
    assert asker.tokens == [(30, 4)] * 2


def test_calls_with_no_index_or_id_are_kept_apart(model, asker):
    model.replies = [stream(tool("discover"), tool("memory_search", {"text": "x"})), stream("Done")]
    asker.run()
    assert asker.calls == [{"call": "discover"}, {"call": "memory_search", "text": "x"}]
    assert len({message["tool_call_id"] for message in model.requests[1]["messages"][-2:]}) == 2


@pytest.mark.parametrize("recovers", [True, False])
def test_a_retry_repeats_no_call(model, asker, recovers):
    model.replies = [stream(tool("discover")), (503, "busy"), stream("Done") if recovers else (503, "busy")]
    try:
        outcome = retries.retrying(asker.turn.check)(asker.run).text
    except BridgeError as error:
        outcome = error.code
    assert outcome == ("Done" if recovers else "runner_failed") and len(asker.calls) == 1


def test_a_model_that_never_stops_calling_is_stopped(model, asker):
    model.replies = [stream(tool("discover"))]
    with pytest.raises(BridgeError, match="12 calls"):
        asker.run()
    assert len(asker.calls) == 12


@pytest.mark.parametrize(
    ("refusal", "is_remembered"),
    [
        ((400, "m does not support tools"), True),
        ((500, "tools param requires --jinja flag"), True),
        ((404, "No endpoints found that support tool use"), True),
        ((422, "Unprocessable"), False),
    ],
)
def test_a_server_that_refuses_tools_is_asked_without_them(model, asker, refusal, is_remembered):
    model.replies = [refusal, stream("Yes")]
    assert [asker.run().text for _ in "12"] == ["Yes", "Yes"]
    assert ["tools" in request for request in model.requests] == [True, False, not is_remembered]


def test_a_read_only_request_is_offered_no_tool_that_changes_things(model, asker):
    model.replies = [stream("Yes")]
    for may_store in (True, False):
        asker.run(may_store=may_store, settings=asker.turn.settings._replace(methods=("risk:*",)))
    all_tools, read_only = ({one["function"]["name"] for one in request["tools"]} for request in model.requests)
    assert all_tools - read_only == {"memory_store", "memory_forget", "delegate", "method"}


@pytest.mark.slow
def test_an_agents_model_calls_a_method_and_corrects_a_memory(fleet, model):
    risk = Agent("risk", folder=fleet.project.state, allow=["*"])
    risk.method("risk.validate")(lambda size: {"ok": size < 10})
    trader = fleet.agents.create("trader", "openai", model="m", base_url=model.url)
    settings = trader.path / "agent.toml"
    settings.write_text(settings.read_text().replace("methods = []", 'methods = ["risk:risk.validate"]'))
    old = fleet.agents.remember("trader", "The limit is 5")
    method = json.dumps({"peer": "risk", "method": "risk.validate", "params": {"size": 7}})
    correction = json.dumps({"call": "memory_store", "text": "The limit is 10", "replaces": old.id})
    model.replies = [
        stream(tool("method", method)),
        stream(f"<think>Hm.</think>I will correct that.\n@bridge {correction}"),
        stream('And check. @bridge {"call": "memory_search", "text": "limit"}'),
        stream('Once more. @bridge {"call": "memory_search", "text": "limit"}'),
        stream("Approved."),
    ]
    fleet.agents.start("trader")

    async def ask_while_serving():
        serving = asyncio.create_task(risk.serve_async())
        await asyncio.to_thread(until, lambda: [one.state for one in fleet.agents.list()] == ["idle", "idle"])
        answer = await asyncio.to_thread(fleet.hub.ask, "trader", "Is 7 within the limit?")
        serving.cancel()
        await asyncio.wait([serving])
        return answer.answer

    assert asyncio.run(ask_while_serving()) == "Approved."
    system, request = (message["content"] for message in model.requests[0]["messages"])
    assert "risk:risk.validate" in system and f"- id {old.id}, {old.stored_at:%Y-%m-%d}, from your owner" in request
    assert json.loads(model.requests[1]["messages"][-1]["content"].splitlines()[1]) == {"result": {"ok": True}}
    assert [memory.text for memory in fleet.agents.recall("trader")] == ["The limit is 10"]


def test_a_run_that_fails_still_counts_against_the_budget(fleet, model):
    cut_off = {"choices": [{"delta": {"content": "Half"}, "finish_reason": "length"}], "usage": {"cost": 5}}
    model.replies = [(200, f"data: {json.dumps(cut_off)}\n\ndata: [DONE]\n\n")]
    fleet.agents.create("spender", "openai", model="m", base_url=model.url, daily_usd=1)
    fleet.agents.start("spender")
    errors = [fleet.hub.fanout("go", ["spender"]).results[0].error for _ in range(2)]
    assert errors == ["runner_failed", "budget_spent"]
