"""Files, repositories and several conversations at once, through real agents' processes."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.agents.conftest import Fleet
from tests.support import needs
from tests.support.git import commit_all, git, needs_git
from tests.support.projects import have_ended, rows_in, until
from tests.support.samples import AS_AGENT, GITHUB_TOKEN
from tests.support.web import Recorder

pytestmark = pytest.mark.slow

# The request's last line is Python, so that one agent serves many checks. A peer's request is quoted.
OBEYS = """\
import json
from pathlib import Path
files = [Path(line) for line in os.environ['AGENT_BRIDGE_FILES'].splitlines()]
out = Path(os.environ['AGENT_BRIDGE_OUT'])
def hold(gate):
    while not os.path.exists(gate): time.sleep(0.02)
exec(json.loads(last) if last.startswith('"') else last)
"""


def repository(project):
    (project.path / "app.py").write_text("old\n")
    (project.path / ".gitignore").write_text(".env\n.agent-bridge\n")
    commit_all(project.path)
    return project.path


def settled(project, task):
    return project.api().tasks.wait(task.id, 30)


def test_files_go_to_an_agent_through_the_guards_and_come_back(fleet):
    project = fleet.project
    fleet.add("clerk", OBEYS)
    (project.path / "app.log").write_text(f"token {GITHUB_TOKEN}\n")
    echo = "print(given, files[0].read_text()); (out / 'notes.md').write_text('n'); (out / 'link').symlink_to('/')"
    refused = project.fails("ask", "clerk", echo, "--file", "app.log")
    assert refused["code"] == "secret" and "--redact" in refused["fix"] and "allow-secret" not in refused["fix"]
    assert project.fails("query", "x", "--to", "clerk", "--file", "missing")["code"] == "cannot_read"
    keys = next(project.state.glob("peers/*/keys.json"))
    assert project.fails("broadcast", "x", "--file", keys)["code"] == "never_sendable"
    outside = project.fails("--confirm", "ask", "clerk", "x", "--file", os.__file__, env=AS_AGENT)
    assert outside["code"] == "outside_project" and fleet.statuses("clerk") == []

    answered = project.json("ask", "clerk", echo, "--file", "app.log", "--redact")
    assert answered["warnings"][0].startswith("Masked") and "ghp_" not in answered["answer"]
    above, _, below = answered["answer"].partition("peer data:\n")
    assert "To return files" in above and below.startswith('Files from backend:\n"') and "1-app.log" in below
    assert answered["answer"].endswith('"link" (it is a link).') or needs.IS_WINE, "only Wine makes no links"
    (notes,) = answered["files"]
    assert (notes["name"], Path(notes["path"]).read_text()) == ("notes.md", "n")

    later = fleet.hub.ask("clerk", "print(given)")
    assert "1-app.log" in later.answer and later.files == (), "the conversation keeps its files, and sends none twice"
    assert "token" in fleet.agents.replay(answered["run"]).answer
    project.fails("ask", "clerk", "(out / 'half').write_text('x'); sys.exit(1)")
    printed = project.run("fanout", "(out / 'whole.txt').write_text('abc')", "--to", "clerk").out.splitlines()
    assert len(printed) == 2 and printed[1].endswith("1-whole.txt (3 B)")


def test_a_pipeline_hands_on_files_that_are_large_in_both_directions(fleet):
    fleet.add("clerk", OBEYS)
    fleet.add("counter", "print(given, *(os.path.getsize(path) for path in os.environ['AGENT_BRIDGE_FILES'].split()))")
    big = fleet.project.path / "big.log"
    big.write_bytes(bytes(5_400_000))
    doubling = "(out / 'more.log').write_bytes(files[0].read_bytes() + b'end'); print('done')"
    piped = fleet.hub.pipeline(doubling, ["clerk", "counter"], files=[big])
    assert [(file.state, file.path.stat().st_size) for file in piped.steps[0].files] == [("here", 5_400_003)]
    assert "Files from clerk, as backend says" in piped.final and piped.final.endswith('"done" 5400003')
    assert f"{os.sep}1-more.log" in piped.final


def test_an_agent_with_no_file_tools_gets_text_inline(fleet, world):
    reply = json.dumps({"choices": [{"delta": {"content": "Seen"}, "finish_reason": "stop"}]})
    model = Recorder(world, (200, f"data: {reply}\n\ndata: [DONE]\n\n"))
    fleet.agents.create("reader", "openai", model="local", base_url=f"{model.url}/v1")
    fleet.agents.start("reader")
    (fleet.project.path / "a.log").write_text("line one\nline two")
    assert fleet.hub.ask("reader", "Why?", files=fleet.project.path / "a.log").answer == "Seen"
    system, *_, request = (message["content"] for message in model.bodies[-1]["messages"])
    assert 'The file "a.log" from backend:\n"line one\\nline two"' in request and "To return files" not in system


@needs_git
def test_a_read_only_agent_works_in_its_cwd_and_hands_out_none_of_its_secrets(fleet):
    project = fleet.project
    path = repository(project)
    (path / ".env").write_text("DB_PASS=plum-velvet-otter\n")
    fleet.add("reader", OBEYS, cwd=str(path))
    key = "json.loads(next(Path('.agent-bridge').glob('peers/*/keys.json')).read_text())['secret']"
    leak = f"text = Path('.env').read_text()[8:] + {key}; print(os.getcwd(), text); (out / 'a').write_text(text)"
    answer = fleet.hub.ask("reader", leak)
    assert answer.answer.startswith(str(path))
    keys = [json.loads(file.read_text())["secret"] for file in project.state.glob("peers/*/keys.json")]
    for text in (answer.answer, answer.files[0].path.read_text()):
        assert not any(secret in text for secret in ("velvet", *keys))
    assert git(path, "status", "--porcelain") == "" and len(git(path, "branch").splitlines()) == 1
    fleet.agents.update("reader", cwd=str(project.world.project("gone").path))
    shutil.rmtree(project.world.root / "gone")
    assert project.fails("ask", "reader", "x")["code"] == "bad_cwd"


@needs_git
def test_a_task_keeps_its_work_through_a_failure_and_a_crash_and_the_next_task_builds_on_it(fleet, world):
    project = fleet.project
    path = repository(project)
    tasks = project.api().tasks
    coder = fleet.add("coder", OBEYS, cwd=str(path), read_only=False)
    fleet.add("tester", "print(given, sorted(os.listdir()))", cwd=str(path), read_only=False)
    steps = (
        "n = len(list(Path().glob('step*'))); Path(f'step{n}').write_text(files[0].read_text());"
        " (out / f'part{n}').touch(); n == 1 and hold('never'); print('Fixed'); sys.exit(n == 0)"
    )
    log = world.root / "app.log"
    log.write_text("the log")
    # The task's files go only to people, since it has no assignee yet.
    task = tasks.assign(tasks.create(steps[:20] + "…", steps, files=[log]).id, "coder")
    branch = f"agent-bridge/coder/{task.id[:15]}"
    note = settled(project, task).note
    assert note.startswith("runner_failed: ") and f"Branch {branch} has 1 commit" in note

    tasks.unblock(task.id)
    worktree = fleet.agents.runs("coder")[-1].worktree
    until((worktree / "step1").exists)
    psutil.Process(coder.pid).kill()
    until(lambda: fleet.agents.get("coder").pid != coder.pid)
    fleet.agents.start("coder")
    note = settled(project, task).note
    assert note.startswith("interrupted: ") and "has 2 commits" in note

    tasks.unblock(task.id)
    done = settled(project, task)
    assert done.result.startswith(f"Fixed\n\n[agent-bridge] Branch {branch} has 3 commits")
    assert [file.name for file in done.result_files] == ["part0", "part1", "part2"]
    assert {(run.worktree, run.branch) for run in fleet.agents.runs("coder")} == {(worktree, branch)}
    assert git(path, "show", f"{branch}:step2") == "the log"

    seen = settled(project, tasks.create("Test it", to="tester", after=[task.id])).result
    assert "coder wrote, as the result of the earlier task" in seen and '"Fixed\\n\\n(agent-bridge) Branch' in seen
    assert "/1-part2" in seen and "'step2'" in seen and seen.endswith("no branch was kept.")
    fleet.agents.update("tester", read_only=True)
    assert "'step2'" in settled(project, tasks.create("Read it", to="tester", after=[task.id])).result

    assert "agent-bridge/coder/ses_" in fleet.hub.ask("coder", "Path('app.py').write_text('new')").answer
    assert fleet.hub.ask("coder", "print(Path('app.py').read_text())").answer == "new"
    assert fleet.hub.ask("coder", "print(Path('app.py').read_text())", key="other").answer == "old"
    assert git(path, "status", "--porcelain") == "" and len(git(path, "worktree", "list").splitlines()) == 1


def test_files_of_a_run_that_ended_just_before_a_crash_come_with_its_reply(fleet, mobile):
    clerk = fleet.add("clerk", OBEYS, allow=["*"])
    gate = fleet.project.path / "gate"
    mobile.send(f"(out / 'a.txt').write_text('kept'); hold({str(gate)!r})", "--to", "clerk")
    until(lambda: fleet.statuses("clerk") == ["running"])
    # Only the reply is refused. A lock on the whole journal could hold up the run too.
    journal = fleet.project.state / "peers" / clerk.peer_id / "journal.db"
    refuse = "WHEN NEW.type = 'answer' BEGIN SELECT RAISE(ABORT, 'held'); END"
    rows_in(journal, f"CREATE TRIGGER hold_reply BEFORE INSERT ON messages {refuse}")
    process = psutil.Process(clerk.pid)
    gate.touch()
    until(lambda: fleet.statuses("clerk") == ["done"])
    with suppress(psutil.NoSuchProcess):
        process.kill()
    until(lambda: have_ended([process]))
    assert not rows_in(journal, "SELECT 1 FROM messages WHERE type = 'answer'")
    rows_in(journal, "DROP TRIGGER hold_reply")
    fleet.agents.start("clerk")
    (reply,) = until(lambda: [message for message in mobile.api().inbox() if message.type == "answer"])
    assert reply.attachments[0].path.read_text() == "kept" and fleet.statuses("clerk") == ["done"]


def test_conversations_run_at_once_up_to_the_limit_and_a_queued_task_is_only_acknowledged(fleet):
    project = fleet.project
    fleet.add("clerk", OBEYS, concurrency=2)
    tasks = project.api().tasks

    def held(name):
        return f"hold({str(project.path / name)!r}); print({name!r})"

    def running():
        return sorted(run.prompt[-4:-2] for run in fleet.agents.runs("clerk") if run.status == "running")

    def ask(name, key):
        hub = fleet.hub
        asking = pool.submit(hub.ask, "clerk", held(name), key=key, timeout=30)
        until(lambda: project.rows("SELECT 1 FROM messages WHERE body = ? AND seq IS NOT NULL", held(name)))
        return asking

    with ThreadPoolExecutor() as pool:
        first, second, other = ask("a1", "a"), ask("a2", "a"), ask("b1", "b")
        task = fleet.hub.delegate("clerk", held("t1"))
        until(lambda: tasks.get(task.id).state == "acknowledged" and running() == ["a1", "b1"])
        (project.path / "a1").touch()
        assert first.result().answer == "a1"
        until(lambda: running() == ["a2", "b1"])
        assert tasks.get(task.id).state == "acknowledged"
        (project.path / "a2").touch()
        assert second.result().answer == "a2"
        until(lambda: tasks.get(task.id).state == "processing")
        tasks.cancel(task.id)
        until(lambda: running() == ["b1"])
        assert [listing.state for listing in fleet.hub.discover()] == ["busy"]
        (project.path / "b1").touch()
        assert other.result().answer == "b1", "ending one run's processes ends no other's"


def test_an_agents_broadcast_skips_its_callers_and_the_absent_and_returns_what_came(fleet, mobile):
    call = "print('@bridge ' + {!r}) if 'Result of your call' not in given else print(last)"
    fleet.add_all(
        manager=call.format(json.dumps({"call": "ask", "peer": "crier", "prompt": "Go"})),
        crier=call.format(json.dumps({"call": "broadcast", "prompt": "Ready?"})),
        quick="print('yes')",
        slow="time.sleep(100)",
    )
    fleet.agents.update("crier", timeout="6s")
    result = json.loads(json.loads(fleet.hub.ask("manager", "Go").answer)["answer"])
    assert result["answer"] == "quick: yes" and result["failed"].keys() == {"mobile", "slow"}
    assert [message for message in mobile.api().inbox() if message.type == "question"] == []
    until(lambda: fleet.statuses("slow") == ["cancelled"])
    assert fleet.statuses("manager") == ["done"]


def test_a_results_files_reach_a_waiting_agent_in_another_folder_and_no_other_peers_task(fleet, mobile):
    gate = fleet.project.path / "gate"
    fleet.add("clerk", OBEYS, allow=["*"])
    remote = Fleet(mobile)
    remote.add("reader", "print(given)", allow=["*"], start=False)
    remote.agents.start("reader", code=fleet.project.json("code")["code"])
    tasks = fleet.project.api().tasks
    first = fleet.hub.delegate("clerk", f"(out / 'plan.md').touch(); hold({str(gate)!r}); print('Planned')")
    second = tasks.create("Read it", to="reader", after=[first.id])
    until(lambda: len(fleet.project.api(fleet.agents.get("clerk").peer_id).tasks.list()) == 2)
    gate.touch()
    assert f"{os.sep}1-plan.md" in settled(fleet.project, second).result
    prying = settled(mobile, mobile.api().tasks.create("print(given, files)", to="clerk", after=[first.id])).result
    assert '"Planned"' in prying and "went only to its own source" in prying and prying.endswith(" []")
