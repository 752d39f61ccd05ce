"""Released versions of the program, installed from this repository's history.

    @release.needed
    def test_old_state_opens(world):
        project = release.use(world.project("backend"))
        project.host()            # 0.1.0 runs this, and the relay that it starts
        release.upgrade(project)  # this checkout runs every later command

Only `Project.start` and what is built on it run the release. `api()`, `mailbox`, `peer_id`, `rows()`, `listen()` and
`World.join` open the folder with this checkout's code, which migrates it, so keep them off a release's project.
"""

import functools
import hashlib
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from io import BytesIO
from pathlib import Path

from . import needs

RELEASES = {
    "0.1.0": "5c66d444d79ee59a4272ffd7e2018923cc56bf64",
}
FIRST = next(iter(RELEASES))

# For a copy of the tests that runs outside the checkout.
_REPOSITORY = Path(os.environ.get("AGENT_BRIDGE_TEST_REPOSITORY") or Path(__file__).parents[2])
_CACHE = Path(__file__).parents[2] / ".pytest_cache" / "releases"
# A project puts its prefix before this checkout's program, so the launcher drops that first argument.
_LAUNCHER = "import sys; del sys.argv[1]; from agent_bridge.cli.main import main; main()"


def _git(*arguments):
    return subprocess.run(["git", "-C", _REPOSITORY, *arguments], capture_output=True, check=False)


def _has_history():
    return shutil.which("git") and all(_git("cat-file", "-e", commit).returncode == 0 for commit in RELEASES.values())


needed = needs.need(_has_history(), "needs git and this repository's full history: git fetch --unshallow")


def prefix(version=FIRST):
    """Return the `Project.prefix`, or the `prefix` of a `TeamRelay`, that runs a release."""
    return [str(python(version)), "-P", "-c", _LAUNCHER]


def use(project, version=FIRST):
    """Make a release run the project's commands from now on, and return the project."""
    project.prefix = prefix(version)
    return project


def upgrade(project):
    """Make this checkout run the project's commands from now on. Background processes go on as they are."""
    project.prefix = []
    return project


@functools.cache
def python(version=FIRST):
    """Return an interpreter that imports the release as `agent_bridge`, with this environment's dependencies."""
    environment = hashlib.sha256(f"{RELEASES[version]} {sys.prefix} {sys.version}".encode()).hexdigest()[:12]
    target = _CACHE / f"{version}-{environment}"
    if not target.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
            staged = Path(scratch) / "venv"
            _install(RELEASES[version], staged)
            try:
                staged.rename(target)
            except OSError:
                assert target.exists(), "only another worker's finished install may be in the way"
    return _path_in(target, "scripts") / ("python.exe" if os.name == "nt" else "python")


def _install(commit, folder):
    """Make a virtual environment, so that the processes which the release starts are the release too."""
    archive = _git("archive", "--format=zip", commit)
    assert archive.returncode == 0, f"the release is not in this repository's history: {archive.stderr.decode()}"
    venv.create(folder, symlinks=os.name != "nt")
    with zipfile.ZipFile(BytesIO(archive.stdout)) as files:
        files.extractall(folder / "source", [name for name in files.namelist() if not name.startswith("tests/")])
    packages = _path_in(folder, "purelib")
    # The source comes first, ahead of any installed agent_bridge. Its path is relative because the folder is renamed.
    paths = [os.path.relpath(folder / "source", packages), *site.getsitepackages()]
    (packages / "release.pth").write_text("\n".join(paths) + "\n", encoding="utf-8")


def _path_in(folder, name):
    return Path(sysconfig.get_path(name, "venv", {"base": str(folder), "platbase": str(folder)}))
