"""The real Claude Code and Codex in a tmux pane, with a throwaway home and a dummy key."""

import json
import os
import subprocess
import time

from tests.real_clients.model import ScriptedModel
from tests.support.projects import until

_DUMMY_KEY = "sk-ant-dummy-" + "0" * 20


class Client:
    def __init__(self, project):
        links = json.loads(subprocess.check_output(["ip", "-j", "link", "show", "up"]))
        assert all(link.get("ifname", "lo") == "lo" for link in links), "only test_real_agents.py may start these"
        self.project, self.home, self.model = project, project.world.root / "home", ScriptedModel()
        path = project.world.env["PATH"] + os.pathsep + os.environ["PATH"]
        self.env = project.env = {"PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
        self.env |= {"TERM": "xterm-256color", "AGENT_BRIDGE_DATA": project.world.env["AGENT_BRIDGE_DATA"]}
        if project.daemon.process.pid():
            # A daemon with another home than the agent's would be handed none of its commands.
            project.daemon.ensure(with_these_settings=True)
        # A login shell sets PATH afresh.
        self.write(".bash_profile", f"export PATH='{path}'\n")

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def run(self, *command):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 60}
        result = subprocess.run(command, cwd=self.project.path, env=self.env, **options)
        assert result.returncode == 0, result
        return result.stdout

    def tmux(self, *arguments):
        return self.run("tmux", "-S", self.home / "tmux.sock", *arguments)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def start(self):
        self.tmux("new", "-d", "-x", "200", "-y", "50", f"exec {self.program}")
        until(lambda: self.prompt in self.screen(), 60)
        # The prompt is drawn before it takes input.
        time.sleep(4)

    def type(self, text):
        self.tmux("send-keys", "-l", text)
        until(lambda: text[-12:] in self.screen())
        # Enter straight after the text counts as part of a paste.
        time.sleep(1)
        self.tmux("send-keys", "Enter")

    def play(self, steps, trigger):
        """Returns the model's requests, once `trigger` has led to all the steps with nobody at the keyboard."""
        before = len(self.model.turns)
        self.model.steps = list(steps)
        trigger()
        try:
            until(lambda: not self.model.steps, 60)
        except AssertionError:
            raise AssertionError(f"stuck before {self.model.steps[0]}:\n{self.screen()}") from None
        return self.model.turns[before:]


class Claude(Client):
    program, prompt = "claude", "\u276f"

    def __init__(self, project):
        super().__init__(project)
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": _DUMMY_KEY}
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_TMPDIR": str(self.home)}
        # Or on a busy machine, `claude -p` asks the model before an MCP server has listed its tools.
        self.env["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "30000"
        state = {
            "hasCompletedOnboarding": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": [_DUMMY_KEY[-20:]], "rejected": []},
            "projects": {str(project.path): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", json.dumps(state))
        self.write(".claude/settings.json", json.dumps({"permissions": {"defaultMode": "default"}}))

    def is_asking(self):
        return "Do you want to" in self.screen()

    def say_yes(self):
        until(self.is_asking, 60)
        # The prompt is drawn before it takes input.
        time.sleep(1)
        self.tmux("send-keys", "Enter")


class Codex(Client):
    program, prompt = "codex", "\u203a"

    def __init__(self, project):
        super().__init__(project)
        self.env["SCRIPTED_KEY"] = "dummy"
        settings = f"""
            model = "scripted"
            model_provider = "scripted"
            sandbox_mode = "workspace-write"
            approval_policy = "never"
            check_for_update_on_startup = false
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model.url}/v1"
            env_key = "SCRIPTED_KEY"
            wire_api = "responses"
            [projects."{project.path}"]
            trust_level = "trusted"
        """
        self.write(".codex/config.toml", settings)
        self.run("git", "init", "-q")
