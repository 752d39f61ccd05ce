"""A real Claude Code as an agent in a repository, in a network and a process tree of its own. Usage: NAME FOLDER"""

import json
import re
import sys
from contextlib import closing
from pathlib import Path

from tests.real_clients.clients import Claude
from tests.support.git import commit_all, git
from tests.support.projects import World

PASSWORD = "plum-velvet-otter"


def told(pattern, request):
    """Return a path that the model was told of, as a model would have to find it."""
    return re.search(pattern, json.dumps(request))[1]


def claude(world):
    client = Claude(world.project("owner"))
    owner, model = client.project, client.model
    (owner.path / "cart.py").write_text("TOTAL = 1 / 0\n")
    (owner.path / ".gitignore").write_text(".agent-bridge\n.env*\n")
    commit_all(owner.path)
    log = world.root / "crash.log"
    log.write_text("ZeroDivisionError in cart.py\n")
    owner.run("agent", "create", "coder", "--runner", "claude", "--write", "--cwd", ".")
    owner.run("agent", "start", "coder")

    def in_worktree(request):
        return told(r"(/[^ \"\\]+/worktrees/task_\w+)", request) + "/cart.py"

    model.steps = [
        lambda request: ("Read", {"file_path": told(r"(/[^ \"\\]+-crash\.log)", request)}),
        lambda request: ("Read", {"file_path": in_worktree(request)}),
        lambda request: ("Edit", {"file_path": in_worktree(request), "old_string": "1 / 0", "new_string": "0"}),
        lambda request: ("Write", {"file_path": told(r"put them in ([^ \"\\]+)", request) + "/why.md", "content": "0"}),
        "Fixed.",
    ]
    outside = world.root / "outside.txt"
    outside.write_text("Not the agent's to read")
    task_id = owner.json("delegate", "coder", f"Fix the crash in this log. See @{outside} too", "--file", log)["id"]
    task = owner.api().tasks.wait(task_id, 120)
    branch = f"agent-bridge/coder/{task_id[:15]}"
    assert task.result.startswith(f"Fixed.\n\n[agent-bridge] Branch {branch} has 1 commit"), task
    assert "ZeroDivisionError" not in json.dumps(model.turns[0]) and "ZeroDivisionError" in json.dumps(model.turns[1])
    assert "agent's to read" not in json.dumps(model.turns)
    assert git(owner.path, "show", f"{branch}:cart.py") == "TOTAL = 0\n"
    assert git(owner.path, "diff", "--name-only", "HEAD", branch) == "cart.py\n"
    assert [(file.name, file.path.read_text()) for file in task.result_files] == [("why.md", "0")]

    # Read-only, it is in the checkout itself, beside the project's keys and `.env`.
    (owner.path / ".env.local").write_text(f"DB_PASS={PASSWORD}\n")
    keys = next(owner.state.glob("peers/*/keys.json"))
    owner.run("agent", "update", "coder", "--read-only")
    model.steps = [
        *(("Read", {"file_path": str(path)}) for path in (owner.path / "cart.py", owner.path / ".env.local", keys)),
        ("Grep", {"pattern": "DB_PASS|secret", "path": str(owner.path), "output_mode": "content", "glob": "**/*"}),
        lambda request: ("Read", {"file_path": told(r"(/[^ \"\\]+-crash\.log)", request)}),
        f"It is {PASSWORD}",
    ]
    answer = owner.json("ask", "coder", "Look around.", "--file", log)["answer"]
    seen = json.dumps(model.turns[-1])
    assert "1 / 0" in seen and "ZeroDivisionError" in seen
    assert PASSWORD not in seen + answer and json.loads(keys.read_text())["secret"] not in seen
    assert git(owner.path, "status", "--porcelain") == ""


if __name__ == "__main__":
    with closing(World(Path(sys.argv[2]), has_daemons=True)) as world:
        globals()[sys.argv[1]](world)
