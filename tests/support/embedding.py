"""The real embedding model, for the few tests that compare by meaning. In all others it is switched off.

A test that asks for the fixture `embedding_model` has it.
"""

import functools

import pytest

from agent_bridge.semantic import choice, client
from agent_bridge.semantic.process import EmbeddingProcess
from agent_bridge.system import extras
from agent_bridge.system.context import Context

from .needs import need

semantic = need(extras.has("semantic"), "needs the extra `semantic`")


@functools.cache
def model_folder():
    """Return a folder with the default model. It is downloaded here, since a world has none of the hub's variables."""
    from agent_bridge.semantic import model_files

    return str(model_files.find(choice.DEFAULT, lambda: None).tokenizer.parent)


def switch_on(world):
    """Give a world's commands and agents the model, loaded, and return the `Context` that they share."""
    world.env[choice.VARIABLE] = model_folder()
    context = Context(world.root, world.env)
    world.closers.append(EmbeddingProcess(context, model_folder()).background.stop)
    client.prepare(context, 120)
    return context


@pytest.fixture
def embedding_model(world, monkeypatch):
    """The model, for this process too. Ask for it before the fixtures that start the processes which are to use it."""
    monkeypatch.setenv(choice.VARIABLE, model_folder())
    return switch_on(world)
