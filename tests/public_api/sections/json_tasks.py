"""The JSON and exit codes of the commands for tasks and the coordinator."""

from tests.support.projects import until

from .json_output import Transcript


def observe(program):
    transcript = Transcript()
    backend, mobile = program.pair()
    done = _complete_a_task(transcript, backend, mobile)
    _change_a_task(transcript, backend, done)
    _coordinator(transcript, backend)
    return transcript.surface


def _complete_a_task(transcript, source, assignee):
    details = ["--to", "mobile", "--due", "4h", "--tag", "ci", "--tag", "android"]
    created = transcript.run(source, "task create", "--title", "Build", *details)
    transcript.add_repeats("task create", "--tag", created["tags"])
    task = created["id"]
    transcript.run(assignee, "task watch", "--since", 0, "--timeout", 30)
    transcript.run(source, "task wait", task, "--timeout", 0, case="still open", expect=2)
    transcript.run(assignee, "task complete", task, case="not started", expect=1)
    for move in ("ack", "start", "complete"):
        transcript.run(assignee, f"task {move}", task)
    transcript.run(source, "task wait", task, "--timeout", 30)
    transcript.run(source, "task close", task)
    return task


def _change_a_task(transcript, source, done):
    task = source.json("task", "create", "--title", "Ship")["id"]
    transcript.run(source, "task link", task, "--after", done)
    transcript.run(source, "task update", task, "--priority", "high")
    transcript.run(source, "task comment", task, "Soon.")
    transcript.run(source, "task assign", task, "--to", "mobile")
    for view in ("list", "board", "boards", "stats"):
        transcript.run(source, f"task {view}")
    for move in ("show", "block", "unblock", "cancel", "archive"):
        transcript.run(source, f"task {move}", task)
    transcript.run(source, "task wait", task, case="cancelled", expect=1)


def _coordinator(transcript, host):
    # A blocked task gives each report a finding.
    blocked = host.json("task", "create", "--title", "Wait")
    host.json("task", "block", blocked["id"])
    transcript.run(host, "coordinator init")
    transcript.run(host, "coordinator check")
    transcript.run(host, "health")
    transcript.run(host, "coordinator explain", "Crash on Android")
    transcript.run(host, "coordinator start")
    until(lambda: transcript.run(host, "coordinator status")["findings"])
    transcript.run(host, "coordinator stop")
