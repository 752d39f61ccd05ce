import re

import psutil

from tests.support import needs
from tests.support.terminal import on_terminal


def test_the_demo_plays_a_cycle_and_leaves_nothing_behind(world):
    project = world.project("anywhere")
    scratch = world.root / "scratch"
    scratch.mkdir()
    out = project.run("demo", env=dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch))).out
    assert "scripted" in out and "1-logcat.txt" in out
    assert re.findall(r"(\w+) from (backend|mobile)", out) == [
        ("test_scenarios", "backend"),
        ("bug_report", "mobile"),
        ("fix_ready", "backend"),
        ("test_progress", "mobile"),
        ("final_report", "backend"),
        ("final_report", "mobile"),
    ]
    assert [*scratch.iterdir(), *project.path.iterdir()] == []
    assert not any(str(scratch) in " ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))


@needs.posix
def test_a_terminal_gets_colour_and_a_peers_text_stays_text(world, host):
    mobile = world.project("mobile")
    mobile.connect(host.invitation, "mobile", "--name", "[blink]Ana[/x]")
    mobile.send("[red]hot[/red] :smile: \x1b]0;title\x07")
    code, shown = on_terminal(host, "wait")
    assert code == 0 and "\x1b[1;36m" in shown
    assert r'"[red]hot[/red] :smile: \u001b]0;title\u0007"' in shown
    assert "Fingerprint" in on_terminal(host, "status")[1]
    assert re.search(r"agent-bridge connect \S+ --code [\w-]{23}", on_terminal(host, "code")[1]), "it is not wrapped"
