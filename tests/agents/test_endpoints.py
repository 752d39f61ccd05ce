"""Where a model's prompts and its key go. Nothing here makes a request."""

import sys

import pytest

from agent_bridge import BridgeError
from agent_bridge.agents import environment, profile
from agent_bridge.agents.runners import readiness
from agent_bridge.agents.runners.endpoints import PROVIDERS, endpoint
from agent_bridge.system import extras
from tests.agents.turns import BLANK

EVERY_KEY = {provider.key_variable: "key" for provider in PROVIDERS}
LOCAL = "http://127.0.0.1:11434/v1"
OPENAI = "https://api.openai.com/v1"
OPENROUTER = "https://openrouter.ai/api/v1"
GROQ = "https://api.groq.com/openai/v1"
ANTHROPIC = "https://api.anthropic.com/v1"


@pytest.mark.parametrize(
    ("model", "settings", "variables", "url", "key"),
    [
        ("anthropic/claude-sonnet-4", {"base_url": OPENROUTER}, {}, OPENROUTER, "OPENROUTER_API_KEY"),
        ("anthropic/claude-sonnet-4", {}, {}, OPENROUTER, "OPENROUTER_API_KEY"),
        ("openai/gpt-oss-120b", {"base_url": GROQ}, {}, GROQ, "GROQ_API_KEY"),
        ("openai/gpt-oss-120b", {"api_key_env": "GROQ_API_KEY"}, {}, GROQ, "GROQ_API_KEY"),
        ("deepseek-r1:8b", {}, {"OPENAI_BASE_URL": LOCAL}, LOCAL, "OPENAI_API_KEY"),
        ("deepseek-r1", {}, {"OPENAI_BASE_URL": LOCAL}, LOCAL, "OPENAI_API_KEY"),
        ("glm-4-9b", {}, {"OPENAI_BASE_URL": LOCAL}, LOCAL, "OPENAI_API_KEY"),
        ("qwen-claude-distill", {}, {"OPENAI_BASE_URL": LOCAL}, LOCAL, "OPENAI_API_KEY"),
        ("claude-x", {}, {"OPENAI_BASE_URL": LOCAL}, ANTHROPIC, "ANTHROPIC_API_KEY"),
        ("claude-x", {}, {"ANTHROPIC_BASE_URL": "http://127.0.0.1:11434/"}, LOCAL, "ANTHROPIC_API_KEY"),
        ("x/y", {}, {"OPENAI_BASE_URL": OPENROUTER}, OPENROUTER, "OPENROUTER_API_KEY"),
        ("x/y", {}, {"OPENAI_BASE_URL": OPENROUTER, "OPENROUTER_API_KEY": ""}, OPENROUTER, "OPENAI_API_KEY"),
        ("o3", {}, {}, OPENAI, "OPENAI_API_KEY"),
        ("o4-mini", {}, {}, OPENAI, "OPENAI_API_KEY"),
        ("ft:gpt-4o:acme::1", {}, {}, OPENAI, "OPENAI_API_KEY"),
        ("gpt-5", {"api_key_env": "OPENAI_WORK_KEY"}, {}, OPENAI, "OPENAI_WORK_KEY"),
        ("gpt-5", {"base_url": LOCAL}, {}, LOCAL, "OPENAI_API_KEY"),
        ("openai/gpt-oss-120b", {"base_url": LOCAL}, {}, LOCAL, ""),
        ("deepseek-r1:8b", {"base_url": LOCAL}, {}, LOCAL, ""),
        ("gpt-5", {"base_url": LOCAL, "api_key_env": "OPENAI_API_KEY"}, {}, LOCAL, "OPENAI_API_KEY"),
        ("gpt-5", {"base_url": "http://api.openai.com/v1"}, {}, "http://api.openai.com/v1", ""),
        ("gpt-5", {"base_url": "https://api.openai.com.example"}, {}, "https://api.openai.com.example", ""),
        ("m:1", {"base_url": "http://127.0.0.1:8080"}, {"OPENAI_BASE_URL": LOCAL}, "http://127.0.0.1:8080", ""),
    ],
)
def test_a_key_goes_only_to_its_own_host_or_where_the_user_named_it(model, settings, variables, url, key):
    assert endpoint(BLANK._replace(model=model, **settings), EVERY_KEY | variables)[:2] == (url, key)


@pytest.mark.parametrize(
    ("settings", "variables"),
    [
        ({"model": "deepseek-r1:8b"}, {}),
        ({"model": "deepseek-v3", "api_key_env": "TOGETHER_API_KEY"}, {}),
        ({"model": "m"}, {"OPENAI_BASE_URL": "localhost:8080"}),
    ],
)
def test_no_server_is_guessed_for_a_local_model_or_an_unknown_key(settings, variables):
    with pytest.raises(BridgeError) as caught:
        endpoint(BLANK._replace(**settings), EVERY_KEY | variables)
    assert caught.value.code == "bad_profile"


@pytest.mark.parametrize(("url", "is_taken"), [(GROQ, False), (OPENAI, True)])
def test_a_projects_key_for_another_server_is_not_taken_for_the_providers(fleet, url, is_taken):
    agent = fleet.agents.create("asker", "openai", model="gpt-5")
    (fleet.project.path / ".env").write_text(f"OPENAI_API_KEY=from-the-project\nOPENAI_BASE_URL={url}\n")
    variables = environment.load(profile.find(fleet.agents._context, agent.name), fleet.project.path, "")
    assert (variables.get("OPENAI_API_KEY") == "from-the-project") == is_taken
    assert variables.get("OPENAI_BASE_URL") != url


@pytest.mark.parametrize(
    ("settings", "variables", "problem"),
    [
        *[({"runner": name}, {}, f"program, {name},") for name in ("claude", "codex", "gemini", "opencode", "hermes")],
        ({"runner": "acp", "command": ("absent", "acp")}, {}, "program, absent,"),
        ({"runner": "command", "command": ("absent",)}, {}, "program, absent,"),
        ({"runner": "command", "command": ("./scripts/absent",)}, {}, "is missing or is not executable"),
        (
            {"runner": "openai", "model": "m", "base_url": "http://127.0.0.1:1", "api_key_env": "MY_KY"},
            {},
            "MY_KY is not",
        ),
        ({"runner": "openai", "model": "o3"}, {}, "OPENAI_API_KEY is not set"),
        ({"runner": "openai", "model": "m", "base_url": GROQ}, {}, "GROQ_API_KEY is not set"),
        ({"runner": "openai", "model": "o3"}, {"OPENAI_API_KEY": "“key”"}, "characters that no key has"),
        ({"runner": "openai", "model": "llama3:8b"}, EVERY_KEY, "--base-url"),
        ({"runner": "openai", "model": "o3"}, EVERY_KEY, None),
        ({"runner": "openai", "model": "m", "base_url": LOCAL}, {}, None),
        ({"runner": "none", "command": ("absent",)}, {}, None),
    ],
)
def test_readiness_names_what_a_runner_lacks(tmp_path, settings, variables, problem):
    found = readiness.problem(BLANK._replace(**settings), {"PATH": str(tmp_path), **variables})
    assert problem in found if problem else found is None


def test_readiness_names_a_missing_extra(monkeypatch):
    settings = BLANK._replace(runner="acp", command=(sys.executable,))
    assert readiness.problem(settings, {}) is None
    monkeypatch.setattr(extras, "has", lambda _: False)
    assert "agent-bridge[acp]" in readiness.problem(settings, {})


@pytest.mark.parametrize(
    ("changes", "is_warned"),
    [({}, True), ({"read_only": False}, False), ({"runner": "opencode"}, False), ({"command": ("cat",)}, False)],
)
def test_a_command_that_only_looks_read_only_is_warned_of(changes, is_warned):
    recipe = BLANK._replace(runner="command", command=("/usr/bin/opencode", "run", "--agent", "plan"))
    warning = readiness.warning("opener", recipe._replace(**changes)) or ""
    assert warning.endswith("agent update opener --runner opencode") == is_warned


def test_an_acp_agent_is_not_promised_to_be_read_only():
    assert "only if its program asks" in readiness.warning("own", BLANK._replace(runner="acp", command=("own",)))


@pytest.mark.parametrize("half", [{"OPENAI_API_KEY": "of-the-shell"}, {"OPENAI_BASE_URL": "http://127.0.0.1:2/v1"}])
def test_a_profiles_server_and_key_stay_together(fleet, monkeypatch, half):
    agent = fleet.agents.create("asker", "openai", model="gpt-5")
    (agent.path / ".env").write_text("OPENAI_API_KEY=of-the-profile\nOPENAI_BASE_URL=http://127.0.0.1:1/v1\n")
    for name, value in half.items():
        monkeypatch.setenv(name, value)
    variables = environment.load(profile.find(fleet.agents._context, agent.name), fleet.project.path, "")
    assert (variables["OPENAI_API_KEY"], variables["OPENAI_BASE_URL"]) == ("of-the-profile", "http://127.0.0.1:1/v1")


@pytest.mark.parametrize(("base_url", "is_taken"), [("", False), ("http://127.0.0.1:1/v1", True)])
def test_naming_a_projects_key_sends_it_only_to_a_server_that_is_named_too(fleet, base_url, is_taken):
    fleet.agents.create("asker", "openai", model="gpt-5", api_key_env="OPENAI_API_KEY", base_url=base_url)
    (fleet.project.path / ".env").write_text("OPENAI_API_KEY=of-a-proxy\nOPENAI_BASE_URL=http://127.0.0.1:1/v1\n")
    variables = environment.load(profile.find(fleet.agents._context, "asker"), fleet.project.path, "OPENAI_API_KEY")
    assert (variables.get("OPENAI_API_KEY") == "of-a-proxy") == is_taken
