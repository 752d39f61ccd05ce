"""What the guards make of a runner's files, and what a runner with no file tools is shown."""

import os
import zipfile
from pathlib import Path

from agent_bridge.agents.workplace import folder_secrets, given_files, returned_files
from agent_bridge.agents.workplace.given_files import GivenFile
from agent_bridge.protocol import limits
from agent_bridge.protocol.message import Content
from agent_bridge.records import Attachment
from tests.support import needs
from tests.support.samples import GITHUB_TOKEN


def given(folder, name, data):
    path = folder / os.urandom(4).hex()
    path.write_bytes(data)
    file = Attachment(name=name, size=len(data), sha256="", path=path, executable=False, trusted=True)
    return GivenFile(file, "backend")


@needs.posix
def test_each_refused_file_is_named_and_costs_no_other(host, tmp_path, monkeypatch):
    monkeypatch.setattr(returned_files, "MOST_BYTES", 10_000)
    out = tmp_path / "out"
    (out / "empty").mkdir(parents=True)
    (out / "site").mkdir()
    (out / "site" / "index.html").write_text("hello")
    (out / "big").write_bytes(b"x" * 10_001)
    (out / "link").symlink_to(tmp_path)
    os.mkfifo(out / "pipe")
    (out / "report.txt").write_text(f"{GITHUB_TOKEN} and then plum-velvet-otter")
    collected = returned_files.collect(host.mailbox.peer_dir, out, tmp_path / "kept", ["plum-velvet-otter"])
    report, site = collected.paths
    assert "ghp_" not in report.read_text() and "otter" not in report.read_text() and "and then" in report.read_text()
    assert zipfile.ZipFile(site).read("site/index.html") == b"hello"
    masked, refused = collected.notes
    assert masked == 'Secrets are masked in "report.txt".'
    assert all(f'"{name}" (' in refused for name in ("big", "empty", "link", "pipe"))

    # A copy that has changed since it was cleared is searched again.
    report.write_text(GITHUB_TOKEN)
    reply = returned_files.cleared_with(host.mailbox.peer_dir, Content("answer", "", 0), [], collected.paths)
    assert b"ghp_" not in reply.content.files[0].data

    many = tmp_path / "many"
    many.mkdir()
    for number in range(limits.ATTACHMENT_COUNT + 7):
        (many / f"{number:02}").touch()
    collected = returned_files.collect(host.mailbox.peer_dir, many, tmp_path / "kept2", [])
    assert len(collected.paths) == limits.ATTACHMENT_COUNT and collected.notes[0].endswith(" and 2 more.")


def test_text_goes_inline_up_to_a_limit_and_what_is_left_out_is_said(tmp_path):
    files = [
        given(tmp_path, "big.log", b"first\n" + b"noise\n" * 50_000 + b"last\n"),
        given(tmp_path, "shot.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))),
        given(tmp_path, 'a"\nb.txt', "caf\u00e9\r\n".encode("utf-16")),
    ]
    start, end, small, left_out = given_files.as_text(files)
    assert start.text.startswith("first") and end.text.endswith("last\n") and "left out" in end.introduction
    assert len(start.text + end.text) <= given_files.INLINE_BYTES
    assert small == ("caf\u00e9\n", 'The file "a\\"\\nb.txt" from backend')
    assert left_out.text == "shot.png"


def test_a_copy_has_a_safe_name_and_never_replaces_another(tmp_path):
    names = ["../../CLAUDE.md", "fix.py", "fix.py", "fix.py"]
    files = [given(tmp_path, name, data) for name, data in zip(names, (b"a", b"b", b"c", b"b"), strict=True)]
    paths = given_files.copy_into(tmp_path / "in", files)
    assert paths == [Path(tmp_path, "in", name) for name in ("1-CLAUDE.md", "1-fix.py", "2-fix.py", "1-fix.py")]


def test_the_secrets_of_a_folder_are_found_and_its_everyday_values_are_not(tmp_path):
    (tmp_path / "api").mkdir()
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfdb_pass=plum-velvet-otter\r\nNODE_ENV=production\r\nKEY=short\r\n")
    (tmp_path / "api" / ".env.local").write_text("URL=postgres://app:quince-linen-heron@db/shop\n")
    (tmp_path / ".env.example").write_text("API_KEY=your-key-here\n")
    assert set(folder_secrets.in_folder(tmp_path)) == {"plum-velvet-otter", "quince-linen-heron"}
