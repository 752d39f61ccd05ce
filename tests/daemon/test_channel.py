"""Who can talk to a daemon, and to whom a command will talk."""

import os
import queue
import shutil
import socket
import threading
from contextlib import closing
from pathlib import Path

import pytest

from agent_bridge.system import channel
from agent_bridge.system.channel_server import ChannelServer
from agent_bridge.system.context import PROCESS
from tests.support import needs
from tests.support.projects import until

from .helpers import is_thin


def address_fields(state):
    return Path(channel.address_file(state)).read_bytes().split(b"\0")


@pytest.fixture(params=[pytest.param(False, marks=needs.posix), True], ids=["socket", "port, as on Windows"])
def served(request, tmp_path, monkeypatch):
    """A server for a bare folder. It yields the frames that it has been sent."""
    monkeypatch.setattr(channel, "USES_PORT", request.param)
    (tmp_path / "daemon").mkdir()
    frames = queue.Queue()

    def serve(connection):
        with closing(connection):
            frames.put(connection.receive(30))

    with closing(ChannelServer(tmp_path, PROCESS, serve)) as server:
        server.open()
        yield frames


def plain_connection(state):
    address = address_fields(state)[2]
    if channel.USES_PORT:
        return socket.create_connection((channel.LOOPBACK, int(address)))
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    return connection


def test_a_caller_with_the_address_file_is_served(served, tmp_path):
    with closing(channel.connect(tmp_path, 30)) as connection:
        connection.send("command", {"env": {"NAME": "\udcff é"}, "stdin": bytes(1_000_000)})
        assert served.get(timeout=30) == ("command", {"env": {"NAME": "\udcff é"}, "stdin": bytes(1_000_000)})


def test_a_caller_without_the_password_is_told_nothing_and_not_heard(served, tmp_path):
    with plain_connection(tmp_path) as stranger:
        stranger.sendall(b"0" * channel.PASSWORD_CHARACTERS)
        assert stranger.recv(100) == b""
    assert served.empty()


def test_what_has_taken_a_dead_daemons_port_is_sent_no_command(tmp_path, monkeypatch):
    monkeypatch.setattr(channel, "USES_PORT", True)
    with socket.create_server((channel.LOOPBACK, 0)) as impostor:

        def echo():
            with impostor.accept()[0] as connection:
                connection.sendall(connection.recv(100))

        threading.Thread(target=echo, daemon=True).start()
        fields = [channel.VERSION, channel.identity_of(tmp_path), str(impostor.getsockname()[1]), "a" * 32, "b" * 32]
        Path(channel.address_file(tmp_path)).parent.mkdir(parents=True, exist_ok=True)
        Path(channel.address_file(tmp_path)).write_text("\0".join(fields))
        with pytest.raises(ConnectionRefusedError, match="something else"):
            channel.connect(tmp_path, 30)


@needs.root
@pytest.mark.daemon
def test_another_user_cannot_connect_even_with_the_address(mobile):
    address = address_fields(mobile.state)[2]

    def try_as(user):
        pid = os.fork()
        if pid == 0:
            try:
                os.setuid(user)
                socket.socket(socket.AF_UNIX).connect(address)
                os._exit(0)
            except PermissionError:
                os._exit(13)
            finally:
                os._exit(1)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    assert (try_as(0), try_as(65_534)) == (0, 13)
    assert Path(channel.address_file(mobile.state)).stat().st_mode & 0o077 == 0


@pytest.mark.daemon
def test_a_copy_of_the_folder_does_not_reach_the_originals_daemon(world, mobile):
    copy = world.project("copy")
    shutil.copytree(mobile.state, copy.state)
    assert not is_thin(copy, "status", expect=1)
    assert copy.fails("status")["code"] == copy.fails("down")["code"] == "copied_folder"


@needs.posix
@pytest.mark.daemon
def test_a_socket_that_is_deleted_comes_back(mobile):
    shutil.rmtree(Path(os.fsdecode(address_fields(mobile.state)[2])).parent)
    until(lambda: is_thin(mobile, "status"))
