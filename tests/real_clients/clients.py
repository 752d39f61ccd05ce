"""The real coding agents in a tmux pane, with a throwaway home and a dummy key."""

import copy
import json
import os
import subprocess
import time
from contextlib import contextmanager

import psutil

from tests.real_clients.model import ScriptedModel
from tests.support.projects import is_alive, until

_DUMMY_KEY = "sk-ant-dummy-" + "0" * 20


class Client:
    """What a person does at one client's keyboard, and how its model calls its tools."""

    escapes = 1
    wakes_after_esc = True
    compact = "/compact"
    clear = "/clear"
    quit = "/quit"
    socket = "tmux.sock"
    skill_prompt = "Use the agent-bridge skill:"
    skill_steps = ()
    """The model's calls that load the skill, where the user's prompt does not."""

    def __init__(self, project):
        links = json.loads(subprocess.check_output(["ip", "-j", "link", "show", "up"]))
        assert all(link.get("ifname", "lo") == "lo" for link in links), "only isolation.py may start these"
        self.project, self.home, self.model = project, project.world.root / "home", ScriptedModel()
        path = project.world.env["PATH"] + os.pathsep + os.environ["PATH"]
        self.env = project.env = {"PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
        self.env |= {"TERM": "xterm-256color", "AGENT_BRIDGE_DATA": project.world.env["AGENT_BRIDGE_DATA"]}
        self.env["AGENT_BRIDGE_EMBEDDING_MODEL"] = "off"
        self.env["AGENT_BRIDGE_MDNS"] = "off"
        # The model answers at once, which the loop guard would take for two agents that talk for ever.
        self.env["AGENT_BRIDGE_WAKE_LIMIT"] = "10000"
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
        return self.run("tmux", "-S", self.home / self.socket, *arguments)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def start(self, arguments=""):
        self.tmux("new", "-d", "-x", "200", "-y", "50", f"exec {self.program} {arguments}")
        self._await_start()
        # The prompt is drawn before it takes input.
        time.sleep(3)

    @contextmanager
    def second_terminal(self):
        second = copy.copy(self)
        second.socket = "second.sock"
        second.start()
        yield second
        second.stop()

    def run_headless(self, prompt):
        """Returns once the run has ended by itself."""
        return self.run(self.name, *self.headless, prompt)

    def _await_start(self):
        until(lambda: self.prompt in self.screen(), 90)

    def stop(self, *, kill=False):
        pane = psutil.Process(int(self.tmux("display", "-p", "#{pane_pid}")))
        if kill:
            for process in self._own_processes(pane):
                process.kill()
        else:
            self.type(self.quit)
        until(lambda: not is_alive(pane.pid))
        until(lambda: not self.is_running())

    def is_running(self):
        return subprocess.run(["tmux", "-S", self.home / self.socket, "ls"], capture_output=True).returncode == 0

    def _own_processes(self, pane):
        """Return the client, and the launcher in front of it. Its hooks and its shared server are left."""
        children = [child for child in pane.children() if "app-server" not in child.cmdline()]
        return [pane, *(child for child in children if self.name in " ".join(child.cmdline()[:3]).split(" hook")[0])]

    def is_asking(self):
        return self.question in self.screen()

    def answer_prompt(self, key):
        until(self.is_asking, 60)
        # The prompt is drawn before it takes input.
        time.sleep(1)
        self.tmux("send-keys", key)
        until(lambda: not self.is_asking())

    def say_yes(self):
        self.answer_prompt("Enter")

    def interrupt(self):
        for _ in range(self.escapes):
            self.tmux("send-keys", "Escape")
            time.sleep(0.4)

    def type(self, text):
        # After Esc, a client may put the last prompt back in the input.
        self.tmux("send-keys", "C-u")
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
    name = program = "claude"
    prompt = "\u276f"
    question = "Do you want to"
    compacted = "Compacted"
    resume = "--continue"
    quit = "/exit"
    headless = ("-p",)
    skill_prompt = "/agent-bridge"

    def __init__(self, project):
        super().__init__(project)
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": _DUMMY_KEY}
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_TMPDIR": str(self.home)}
        # Or on a busy machine, `claude -p` asks the model before an MCP server has listed its tools.
        self.env["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "30000"
        self.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
        state = {
            "hasCompletedOnboarding": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": [_DUMMY_KEY[-20:]], "rejected": []},
            "projects": {str(project.path): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", json.dumps(state))
        permissions = {"defaultMode": "default", "disableAutoMode": "disable"}
        self.write(".claude/settings.json", json.dumps({"permissions": permissions}))
        self.run("git", "init", "-q")

    def shell(self, command):
        return "Bash", {"command": command, "description": "Bridge"}

    asked_shell = shell

    def draft(self, path, content):
        return "Write", {"file_path": str(self.project.path / path), "content": content}


class Codex(Client):
    name = program = "codex"
    prompt = "scripted default"
    question = "Would you like to run"
    resume = "resume --last"
    compacted = "Context compacted"
    headless = ("exec",)
    skill_prompt = "$agent-bridge"

    def __init__(self, project, approval="on-request"):
        super().__init__(project)
        self.env["SCRIPTED_KEY"] = "dummy"
        settings = f"""
            model = "scripted"
            model_provider = "scripted"
            sandbox_mode = "workspace-write"
            approval_policy = "{approval}"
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

    def _await_start(self):
        until(lambda: self.prompt in self.screen() or "Trust all" in self.screen(), 90)
        time.sleep(1)
        if "Trust all" in self.screen():
            self.tmux("send-keys", "Down", "Enter")
        super()._await_start()

    def shell(self, command):
        return "exec_command", {"cmd": command, "yield_time_ms": 30_000}

    def asked_shell(self, command):
        tool, arguments = self.shell(command)
        return tool, arguments | {"sandbox_permissions": "require_escalated", "justification": "It needs the network."}

    def draft(self, path, content):
        return self.shell(f"echo '{content}' > {path}")


class CodexAlone(Codex):
    """Codex with no shared server."""

    program = "codex --no-daemon"
    wakes_after_esc = False


class Gemini(Client):
    name = program = "gemini"
    prompt = "Type your message"
    question = "Allow once"
    resume = "--resume latest"
    compact = "/compress"
    compacted = "Chat history compressed"
    headless = ("-p",)
    skill_steps = (("activate_skill", {"name": "agent-bridge"}),)

    def __init__(self, project):
        super().__init__(project)
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "dummy"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            # With no model named, a router is asked first.
            "model": {"name": "gemini-2.5-pro", "disableLoopDetection": True},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.write(".gemini/settings.json", json.dumps(settings))
        self.write(".gemini/trustedFolders.json", json.dumps({str(project.path): "TRUST_FOLDER"}))

    def shell(self, command, **options):
        return "run_shell_command", {"command": command, **options}

    asked_shell = shell

    def draft(self, path, content):
        return "write_file", {"file_path": path, "content": content}


class OpenCode(Client):
    name = program = "opencode"
    prompt = "ctrl+p"
    question = "Permission required"
    resume = "--continue"
    compacted = "Compaction"
    escapes = 2
    clear = "/new"
    headless = ("run",)
    skill_steps = (("skill", {"name": "agent-bridge"}),)
    quit = "/exit"

    def __init__(self, project):
        super().__init__(project)
        self.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_fetch_retries": "0"}
        provider = {
            # This one is built in, so nothing is downloaded.
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"},
            "models": {"scripted": {"limit": {"context": 200_000, "output": 8000}}},
        }
        settings = {
            "model": "scripted/scripted",
            "enabled_providers": ["scripted"],
            "autoupdate": False,
            # By default it asks for nothing, which would not show that routine commands need no prompt.
            "permission": {"bash": "ask", "edit": "ask", "doom_loop": "allow"},
            "provider": {"scripted": provider},
        }
        self.write(".config/opencode/opencode.json", json.dumps(settings))
        self.run("git", "init", "-q")

    def shell(self, command):
        return "bash", {"command": command}

    asked_shell = shell

    def draft(self, path, content):
        return "write", {"filePath": str(self.project.path / path), "content": content}


CLIENTS = {"claude": Claude, "codex": Codex, "codex-alone": CodexAlone, "gemini": Gemini, "opencode": OpenCode}
