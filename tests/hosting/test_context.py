"""`host` goes by its caller's folder and variables, which need not be those of the process."""

from pathlib import Path

import psutil
import pytest
from pyngrok import conf

from agent_bridge.hosting.tunnels import ngrok
from agent_bridge.system.context import PROCESS, Context


@pytest.mark.cold
def test_the_relay_gets_the_callers_variables_with_its_data_folder_made_absolute(world):
    project = world.project("backend")
    project.env = {"AGENT_BRIDGE_DATA": "relative-data", "NGROK_AUTHTOKEN": "the-callers"}
    variables = psutil.Process(project.host()["relay_pid"]).environ()
    assert variables["AGENT_BRIDGE_DATA"] == str(project.path / "relative-data")
    assert variables["NGROK_AUTHTOKEN"] == "the-callers"


def test_a_downloaded_ngrok_is_looked_for_where_pyngrok_puts_it():
    assert ngrok.download_path(PROCESS) == Path(conf.DEFAULT_NGROK_PATH)


def test_a_downloaded_ngrok_is_looked_for_in_the_callers_home(tmp_path):
    context = Context(tmp_path, {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "PATH": ""})
    program = ngrok.download_path(context)
    program.parent.mkdir(parents=True)
    program.touch(mode=0o700)
    assert program.is_relative_to(tmp_path) and ngrok.find(context) == program
