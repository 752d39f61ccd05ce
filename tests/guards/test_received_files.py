"""Nothing runs a received file, and no file can block its recipient."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.storage import attachments
from agent_bridge.protocol.message import File
from tests.support import needs, release

JAVASCRIPT = "require('fs').writeFileSync(process.env.RAN + '/%s', ''); test('x', () => {});"
MODULE = "import fs from 'fs'; fs.writeFileSync(process.env.RAN + '/%s', '');"
PYTHON = "import os, pathlib\npathlib.Path(os.environ['RAN'], '%s').touch()\ndef test_x(): pass\n"
TESTS = {
    "jest": {"a.test.js": JAVASCRIPT, "b.spec.jsx": JAVASCRIPT},
    "vitest": {"a.test.mjs": MODULE, "b.spec.ts": MODULE},
    "pytest": {"a_test.py": PYTHON, "b.c_test.py": PYTHON},
}
RUNNERS = {"jest": ["jest"], "vitest": ["vitest", "run"], "pytest": [sys.executable, "-m", "pytest"]}


def files_that_ran(project, runner):
    ran = project.world.root / f"ran-{os.urandom(4).hex()}"
    ran.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": project.world.env["HOME"], "RAN": str(ran)}
    subprocess.run(RUNNERS[runner], cwd=project.path, env=env, capture_output=True, timeout=120)
    return {path.name for path in ran.iterdir()}


@pytest.mark.agents
@release.needed
@needs.need(needs.program("jest") and needs.program("vitest"), "needs jest and vitest on PATH")
@pytest.mark.parametrize("runner", RUNNERS)
def test_a_real_test_runner_runs_no_received_file_even_one_that_0_1_0_stored(world, host, runner):
    project = release.use(world.project("mobile"))
    # pytest skips folders whose name starts with a dot, so it gets a state folder that it does look into.
    project.env = {"AGENT_BRIDGE_DIR": "bridge-state"} if runner == "pytest" else {}
    (project.path / "package.json").write_text("{}")
    project.connect(host.invitation, "mobile")
    own_name, template = next(iter(TESTS[runner].items()))
    (project.path / own_name).write_text(template % "own")

    def receive(label):
        for hidden in (False, True):
            attached = tuple(File(name, (text % label).encode()) for name, text in TESTS[runner].items())
            host.mailbox.send(Draft("question", "Look", files=attached, hidden=hidden))
        return project.wait().mail[0]["attachments"]

    receive("old")
    assert files_that_ran(project, runner) == {"own", "old"}, "0.1.0 shows that this test can fail"
    release.upgrade(project)
    receive("new")
    assert files_that_ran(project, runner) == {"own"}


@release.needed
def test_a_file_that_0_1_0_stored_is_renamed_and_still_found(world, host):
    project = release.use(world.project("mobile"))
    project.connect(host.invitation, "mobile")
    host.mailbox.send(Draft("question", "Look", files=(File("a.test.js", b"code"),)))
    assert project.wait().mail[0]["attachments"][0]["path"].endswith("1-a.test.js")
    release.upgrade(project).run("status")
    assert [path.name for path in project.state.glob("attachments/*/*")] == ["1-a.test.js.txt"]
    (stored,) = project.run("log", "--json").mail[0]["attachments"]
    assert (stored["name"], Path(stored["path"]).read_bytes()) == ("a.test.js", b"code")


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("trace.har", "1-trace.har"),
        ("Screen.PNG", "1-Screen.PNG"),
        ("a.test.js", "1-a.test.js.txt"),
        ("a.txt.spec.TS", "1-a.txt.spec.TS.txt"),
        ("index.html. ", "1-index.html._.txt"),
        ("Makefile", "1-Makefile.txt"),
        ("../package.json", "1-package.json"),
    ],
)
def test_only_an_inert_ending_is_kept(name, stored):
    assert attachments.stored_name(1, name) == stored


def test_a_hidden_message_saves_no_file(backend, mobile):
    backend.mailbox.send(Draft("anything", files=(File("a.txt", b"x"),), hidden=True))
    backend.send("after it")
    assert mobile.wait().bodies == ["after it"] and not (mobile.state / "attachments").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a locale set the encoding of file names")
@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_a_name_that_the_locale_cannot_spell_is_saved_under_one_that_it_can(backend, mobile):
    mobile.env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    backend.mailbox.send(Draft("question", "Look", files=(File("日本.txt", b"x"),)))
    (stored,) = mobile.wait().mail[0]["attachments"]
    assert (stored["name"], Path(stored["path"]).name) == ("日本.txt", "1-_.txt")
    assert "1-_.txt" in mobile.run("log").out


def test_a_message_that_cannot_be_stored_is_set_aside_and_the_next_one_arrives(backend, mobile):
    mobile.rows(
        "CREATE TRIGGER fault BEFORE INSERT ON messages WHEN new.body = 'poison' BEGIN SELECT raise(ABORT, 'no'); END"
    )
    backend.send("poison")
    backend.send("next")
    result = mobile.wait()
    assert result.bodies == ["next"] and "set aside" in json.dumps(result.json)
    assert "not delivered" in backend.wait().out
