"""The install line comes from this installation's own record, or from the variable, and is never made up."""

import json
import os
import shutil
import subprocess
from importlib import metadata

import pytest

from agent_bridge.hosting import install_source
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context
from tests.support import needs

GIT = {"vcs": "git", "commit_id": "0" * 40}
needs_git = needs.need(shutil.which("git"), "needs git")


@pytest.fixture
def source_for(tmp_path, monkeypatch):
    """Return a function that gives what follows `uv tool install`, for an installation with that record."""
    info = tmp_path / "agent_bridge-1.dist-info"
    info.mkdir()
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.Distribution.at(info))

    def find(record, **variables):
        if record is not None:
            (info / "direct_url.json").write_text(record if isinstance(record, str) else json.dumps(record))
        context = Context(tmp_path, {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **variables})
        line = install_source.install_command(context)
        return line and line.removeprefix("uv tool install ")

    return find


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"url": "https://me:secret@git.example.com/a/b.git", "vcs_info": GIT}, "git+https://git.example.com/a/b.git"),
        ({"url": "https://token@git.example.com:8443/b", "vcs_info": GIT}, "git+https://git.example.com:8443/b"),
        ({"url": "ssh://git@git.example.com/b", "vcs_info": GIT}, "git+ssh://git@git.example.com/b"),
        ({"url": "ssh://me@git.example.com/b", "vcs_info": GIT}, "git+ssh://git.example.com/b"),
        (
            {"url": "https://example.com/b", "vcs_info": GIT | {"requested_revision": "v2"}, "subdirectory": "tool"},
            '"git+https://example.com/b@v2#subdirectory=tool"',
        ),
        ({"url": "https://example.com/b-1.whl", "archive_info": {}}, "https://example.com/b-1.whl"),
        ({"url": "https://example.com/b-1.whl?token=secret", "archive_info": {}}, None),
        ({"url": "https://example.com/$(id)", "vcs_info": GIT}, None),
        ({"url": "https://example.com/b", "vcs_info": {"vcs": "hg"}}, None),
        ({"url": "file:///gone/b-1.whl", "archive_info": {}}, None),
        *((damaged, None) for damaged in (None, "{", "[]", {"url": 7})),
    ],
)
def test_the_source_is_the_recorded_one_without_credentials(source_for, record, expected):
    assert source_for(record) == expected


@needs_git
@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("https://oauth2:secret@git.example.com/a/b.git", "git+https://git.example.com/a/b.git"),
        ("git@git.example.com:a/b.git", "git+ssh://git@git.example.com/a/b.git"),
        ("git@work-alias:a/b.git", None),
        ("https://[fd00::1]/b.git", None),
        ("/srv/b.git", None),
        (None, None),
    ],
)
def test_for_a_local_clone_it_is_the_remote(source_for, tmp_path, remote, expected):
    clone = tmp_path / "my clone"
    subprocess.run(["git", "init", "-q", clone], check=True)
    if remote:
        subprocess.run(["git", "-C", clone, "remote", "add", "origin", remote], check=True)
    assert source_for({"url": clone.as_uri(), "dir_info": {}}) == expected
    (clone / "vendored").mkdir()
    assert source_for({"url": (clone / "vendored").as_uri(), "dir_info": {}}) is None


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        ("https://me:secret@example.com/b", "git+https://example.com/b"),
        (" git+https://example.com/b@main\r\n", "git+https://example.com/b@main"),
        ("https://example.com/b-1.whl", "https://example.com/b-1.whl"),
        ("/shared/b-1.whl", "/shared/b-1.whl"),
        ("S:\\shared\\b-1.whl", "S:/shared/b-1.whl"),
    ],
)
def test_the_variable_overrides_the_record(source_for, named, expected):
    record = {"url": "https://example.com/other", "vcs_info": GIT}
    assert source_for(record, AGENT_BRIDGE_INSTALL_SOURCE=named) == expected


@pytest.mark.parametrize("named", ["agent-bridge", "agent-bridge==0.2", ".", "https://example.com/a; rm x", "/a b.whl"])
def test_a_name_on_an_index_or_a_command_is_no_source(source_for, named):
    with pytest.raises(BridgeError, match="AGENT_BRIDGE_INSTALL_SOURCE"):
        source_for(None, AGENT_BRIDGE_INSTALL_SOURCE=named)
