"""Claude Code's side of its hooks, played by a sleeping process. tests/real_clients has the real programs."""

import json
import subprocess
import sys
import time

from agent_bridge.client.mailbox.upkeep import Upkeep
from tests.support.projects import until


class Conversation:
    def __init__(self, project, session="first", process=None):
        self.project = project
        self.session = session
        self.process = process or subprocess.Popen([sys.executable, "-c", "import time; time.sleep(170)"])
        project.world.started.append(self.process)
        self.env = {"CLAUDE_CODE_SESSION_ID": session, "CLAUDE_PID": str(self.process.pid)}
        self.transcript = project.world.root / f"{session}.jsonl"

    def run(self, *arguments, **options):
        return self.project.run(*arguments, env=self.env, **options)

    def event(self, name, **fields):
        """Run the hook that only records an event, and return what it printed."""
        return self._start(name, fields).finish().out

    def listen(self, name="Stop", **fields):
        """Start the hook that stays, and return it once it is the listener or has ended."""
        hook = self._start(name, fields, "--listen")
        until(lambda: self.project.mailbox.peer_dir.is_listening() or hook.poll() is not None)
        return hook

    def take(self, hook):
        """Let a hook wake the conversation, start the turn that shows its mail, and return the mail."""
        mail = hook.finish(2).err
        self.event("UserPromptSubmit", prompt=mail)
        return mail

    def set_status(self, status):
        path = self.project.world.root / "home" / ".claude" / "sessions" / f"{self.process.pid}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"status": status, "statusUpdatedAt": round(time.time() * 1000)}))

    def record(self, entry):
        with self.transcript.open("a") as transcript:
            transcript.write(json.dumps(entry) + "\n")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _start(self, name, fields, *flags):
        event = self.project.world.root / f"event-{time.monotonic_ns()}.json"
        common = {"session_id": self.session, "cwd": str(self.project.path), "hook_event_name": name}
        common["transcript_path"] = str(self.transcript)
        event.write_text(json.dumps(common | fields))
        with event.open() as stdin:
            return self.project.start("hook", "--client", "claude", *flags, stdin=stdin, env=self.env)


def joined(project):
    conversation = Conversation(project)
    conversation.run("brief", "--take-over")
    return conversation


def keep_up(project):
    """Do at once what the daemon does for a peer when a state has lasted, and send what that queues."""
    mailbox = project.mailbox
    Upkeep(mailbox.engine, steady_seconds=0).step()
    mailbox.engine.sync()
    mailbox.close()


def presence(project, role="mobile"):
    peer = next(peer for peer in project.api().status().peers if peer.role == role)
    return f"{peer.presence} {peer.presence_reason or ''}".strip()


def notices(project, kind):
    return [message.text for message in project.api().inbox() if message.type == kind]
