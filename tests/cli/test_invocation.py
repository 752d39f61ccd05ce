"""A command takes its folder, environment and streams from its caller, and none from the process."""

from concurrent.futures import ThreadPoolExecutor

from tests.support import in_process


def test_commands_for_different_projects_run_at_once_in_one_process(world, backend, mobile, monkeypatch, capfd):
    monkeypatch.chdir(world.project("elsewhere").path)
    monkeypatch.setenv("AGENT_BRIDGE_AS", "nobody")
    monkeypatch.setenv("SANDBOX_RUNTIME", "1")

    def send(project, flags):
        (project.path / "body.txt").write_text(f"from {project.path.name}")
        arguments = ["send", "--type", "question", "--body-file", "body.txt", *flags]
        return in_process.run(arguments, project.path, world.env)

    with ThreadPoolExecutor() as pool:
        as_json, as_text = pool.map(send, (backend, mobile), (["--json"], []))
    assert (as_json[0], as_json[1][:1], as_text[0], as_text[1][:5]) == (0, b"{", 0, b"sent ")
    assert (mobile.run("inbox", "--json").bodies, backend.run("inbox", "--json").bodies) == (
        ["from backend"],
        ["from mobile"],
    )
    assert capfd.readouterr() == ("", "")
