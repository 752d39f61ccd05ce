"""Which prompts OpenCode's plugin answers by itself. The plugin runs in Node.js, which is told what system it is on."""

import json
import subprocess

import pytest

from agent_bridge.coding_agents import setup
from agent_bridge.coding_agents.client import Scope
from agent_bridge.system.context import PROCESS
from tests.support import needs

DRIVER = """
const [platform, requests] = JSON.parse(process.argv[1]);
Object.defineProperty(process, "platform", { value: platform });
const { default: plugin } = await import("./plugin.mjs");
const handlers = {};
const answered = [];
await plugin.tui({
  event: { on: (type, handle) => (handlers[type] = handle) },
  client: { permission: { reply: ({ requestID }) => answered.push(requestID) } },
  state: { session: new Map() },
  lifecycle: { onDispose: (dispose) => dispose() },
});
for (const request of requests) handlers["permission.asked"]({ properties: { ...request, sessionID: "s" } });
console.log(JSON.stringify(answered));
"""
SEND = "agent-bridge send --type answer"
# Each command or path, and the systems on which it needs no prompt.
COMMANDS = {
    f'{SEND} --to "*" --body-file .agent-bridge/outbox/a.json': "linux win32",
    f"""{SEND} --body '{{"text": "Yes; see a.py"}}'""": "linux win32",
    rf'{SEND} --body-file .agent-bridge\outbox\a.json --file "my logs\a.txt"': "win32",
    f"{SEND} --body 'a\u2019; calc; echo \u2018b'": "linux",
    f'{SEND} --body "a\u201d; calc; echo \u201cb"': "linux",
    f"{SEND} --body 'a & calc'": "linux",
    f"{SEND} --body %API_KEY%": "linux",
    f"{SEND} --body @secrets": "linux",
    rf"{SEND} --body \'; calc; \'": "",
    f"{SEND} --body (calc)": "",
    "agent-bridge code": "",
}
PATHS = {".agent-bridge/outbox/a.json": "linux win32", r".agent-bridge\outbox\a.json": "win32", r"src\a.json": ""}


@needs.need(needs.program("node"), "needs Node.js")
@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_only_what_no_shell_of_that_system_would_do_more_with_is_answered(tmp_path, platform):
    setup.install("opencode", Scope(PROCESS, tmp_path, is_user=False), mcp=False)
    (tmp_path / ".opencode" / "agent-bridge.js").rename(tmp_path / "plugin.mjs")
    requests = [{"id": line, "permission": "bash", "metadata": {"command": line}} for line in COMMANDS]
    requests += [{"id": path, "permission": "edit", "patterns": [path]} for path in PATHS]
    command = [needs.program("node"), "--input-type=module", "-e", DRIVER, json.dumps([platform, requests])]
    answered = json.loads(subprocess.check_output(command, cwd=tmp_path, env={}))
    assert answered == [asked for asked, systems in (COMMANDS | PATHS).items() if platform in systems]
