"""The tools of `--with agents` on what agents have kept: their memory and their runs."""

from agent_bridge.api.agents import secret_cautions
from agent_bridge.presentation import wording

from .call import Call
from .tool import COUNT, TEXT, Tool, about, brief, brief_marked

_LISTED = 10
_PROMPT_CHARACTERS = 100
_ANSWER_CHARACTERS = 200


def _search(call: Call) -> object:
    found = call.agents.recall(call.get("name"), call["query"], n=call.get("n", _LISTED))
    return [
        brief_marked(memory, "id text writer_role replaces matched_by") | {"date": f"{memory.stored_at:%Y-%m-%d}"}
        for memory in found
    ]


def _store(call: Call) -> object:
    stored = call.agents.remember(call.get("name"), call["text"], replaces=call.get("replaces"))
    warnings = secret_cautions(stored)
    return brief(stored, "id") | ({"warnings": warnings} if warnings else {})


def _runs(call: Call) -> object:
    rows = []
    for run in call.agents.runs(call.get("name"), n=call.get("n", _LISTED)):
        row = brief_marked(run, "id agent caller_role status seconds cost_usd error")
        row["prompt"] = wording.cut(run.prompt, _PROMPT_CHARACTERS)
        row["answer"] = wording.cut(run.answer or "", _ANSWER_CHARACTERS)
        rows.append(row)
    return rows


# These are all the tools that a persistent agent's runner gets.
RUNNER_TOOLS = (
    Tool(
        "memory_search",
        "Search an agent's private memory.",
        _search,
        {"name": about(TEXT, "agent; omit for your own"), "query": TEXT, "n": COUNT},
        required=("query",),
    ),
    Tool(
        "memory_store",
        "Store one lasting fact in an agent's memory.",
        _store,
        {"name": TEXT, "text": TEXT, "replaces": about(COUNT, "id of the fact it corrects")},
        required=("text",),
    ),
)
TOOLS = (*RUNNER_TOOLS, Tool("memory_runs", "List agents' latest runs.", _runs, {"name": TEXT, "n": COUNT}))
