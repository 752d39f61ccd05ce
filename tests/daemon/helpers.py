import sys
from contextlib import suppress

import psutil

from tests.support.projects import is_alive, until

# Claude Code's variable stands in for a socket that is refused, which Codex's own would not be in a test.
SANDBOX = {"SANDBOX_RUNTIME": "1", "CODEX_SANDBOX_NETWORK_DISABLED": "1"}


def daemon_pid(project):
    return project.daemon.process.pid()


def kill(pid):
    """Return once the process has let go of its locks and ports, which is only when its last thread has ended."""

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return not is_alive(pid) and process.num_threads() <= 1
        return True

    process = psutil.Process(pid)
    process.kill()
    until(has_ended)


def our_processes(project):
    """Return every process that names the project's state folder on its command line, whoever has recorded it."""
    assert not project.world.fork_server, "only a test that is marked `cold` can see command lines"
    found = psutil.process_iter(["cmdline", "exe"])
    ours = [process for process in found if str(project.state) in (process.info["cmdline"] or ())]
    return [process for process in ours if not _is_launcher(process)]


def _is_launcher(process):
    """On Windows a virtual environment's python.exe stays as the parent of the real one, with the same arguments."""
    return sys.platform == "win32" and sys.executable != sys._base_executable and process.info["exe"] == sys.executable


def unread(project):
    """Return the bodies in the journal, without going to the relay."""
    sql = "SELECT body FROM messages WHERE origin = 'peer' AND state = 'delivered' AND direction = 'in' AND NOT hidden"
    return [body for (body,) in project.rows(sql)]


def is_thin(project, *arguments, env=None, **options):
    """Run a command, and tell whether its process got by without the parser."""
    result = project.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1", **(env or {})}, **options)
    assert "agent_bridge.cli.thin" in result.err
    return "typer" not in result.err
