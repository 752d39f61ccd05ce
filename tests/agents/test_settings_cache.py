import subprocess
import sys

import pytest

from agent_bridge import BridgeError
from agent_bridge.agents.profile import Profile
from agent_bridge.system.context import Context

AS_AN_AGENT = """
import sys
from agent_bridge.agents import daemon, server
from agent_bridge.agents.profile import Profile
from agent_bridge.system.context import PROCESS
print(Profile(PROCESS, "keeper").settings())
print([name for name in ("pydantic", "tomlkit", "numpy", "onnxruntime", "psycopg") if name in sys.modules])
"""


@pytest.fixture
def profile(world):
    profile = Profile(Context(world.root, world.env), "keeper")
    profile.write({"runner": "command", "command": ["cat", "-"], "daily_usd": 1.5, "allow": ["qa"]}, None, ())
    return profile


def test_an_agent_reads_settings_that_have_been_checked_without_the_heavy_libraries(world, profile):
    checked = profile.settings()
    done = subprocess.run([sys.executable, "-c", AS_AN_AGENT], env=world.env, capture_output=True, text=True)
    assert done.stdout.splitlines() == [str(checked), "[]"]


def test_an_edit_or_a_damaged_copy_is_noticed(profile):
    checked = profile.settings()
    (profile.path / "agent.checked.json").write_text("{")
    assert profile.settings() == checked
    profile.file.write_text(profile.file.read_text().replace("1.5", "2.5"))
    assert profile.settings().daily_usd == 2.5
    profile.file.write_text(profile.file.read_text().replace("2.5", "-25"))
    with pytest.raises(BridgeError, match="daily_usd"):
        profile.settings()
