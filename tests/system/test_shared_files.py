"""Files that another process or thread has open, which Windows will not replace or delete."""

import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from agent_bridge.system import files, folders, locks
from agent_bridge.system.database import Database

READER = """
import sys, time
from pathlib import Path
from agent_bridge.system import files
path = Path(sys.argv[1])
print(flush=True)
while "is_last" not in (status := files.read_json(path)):
    assert status, "it read as missing"
    time.sleep(0.001)
"""


def close_soon(file):
    threading.Timer(0.2, file.close).start()


def test_a_thousand_writes_succeed_while_another_process_reads_and_never_finds_it_missing(tmp_path):
    path = tmp_path / "status.json"
    files.write_json(path, {"number": 0})
    with subprocess.Popen([sys.executable, "-c", READER, path], stdout=subprocess.PIPE) as reader:
        try:
            reader.stdout.readline()
            for number in range(1000):
                files.write_json(path, {"number": number}, durable=False)
            files.write_json(path, {"is_last": True})
            assert reader.wait(60) == 0
        finally:
            reader.kill()
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_is_open_for_a_moment_is_moved_and_deleted(tmp_path):
    files.write(tmp_path / "first", b"")
    close_soon((tmp_path / "first").open())
    files.move(tmp_path / "first", tmp_path / "second")
    close_soon((tmp_path / "second").open())
    files.delete(tmp_path / "second")
    assert list(tmp_path.iterdir()) == []


def test_a_temporary_folder_goes_with_its_open_database_and_its_read_only_files(tmp_path):
    outside = Database(tmp_path / "outside.db")
    with folders.temporary(tmp_path) as folder:
        inside = Database(folder / "journal.db")
        inside.run("CREATE TABLE mail (body)")
        (folder / "object").touch()
        (folder / "object").chmod(stat.S_IREAD)
        close_soon((folder / "log").open("w"))
    assert not folder.exists()
    assert outside.value("SELECT 1") == 1


def test_probes_of_a_free_lock_do_not_take_each_other_for_its_holder(tmp_path):
    path = tmp_path / "lock"
    path.touch()
    with ThreadPoolExecutor(8) as threads:
        assert not any(threads.map(locks.is_held, [path] * 400))


def test_on_windows_only_a_folder_to_hide_from_the_sandbox_gets_mode_700(tmp_path, monkeypatch):
    """Neither Linux nor Wine has the access list that Python makes of that mode, so this checks what is asked for."""
    modes = {}
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(type(tmp_path), "mkdir", lambda path, mode, exist_ok: modes.update({path.name: mode}))
        files.make_folder(tmp_path / "state")
        files.make_folder(tmp_path / "channels", hidden_from_sandbox=True)
    assert modes == {"state": 0o777, "channels": 0o700}
