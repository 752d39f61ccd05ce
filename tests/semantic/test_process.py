"""The one embedding process: starting, dying, ending, and a model that cannot be had."""

import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from agent_bridge import Agents, BridgeError
from agent_bridge.semantic import choice, client, similarity
from agent_bridge.semantic.process import EmbeddingProcess
from agent_bridge.system import locks
from agent_bridge.system.context import Context
from tests.support import embedding, needs
from tests.support.projects import is_alive, until

pytestmark = [embedding.semantic, pytest.mark.slow]
CAR = "The car is parked behind the office"
VEHICLE = "location of the vehicle near work"


def choose(world, source, **variables):
    """Give a world this model, and return its context and its process, which is not started."""
    world.env |= {choice.VARIABLE: str(source), **variables}
    context = Context(world.root, dict(world.env))
    process = EmbeddingProcess(context, str(source))
    world.closers.append(process.background.stop)
    return context, process.background


def patiently(context):
    """Compare two texts. On a loaded machine the model may not be ready within a caller's few seconds."""

    def attempt():
        try:
            return similarity.scores(context, CAR, [VEHICLE])
        except BridgeError as error:
            assert error.code == "model_not_ready"

    return until(attempt, 120)


@pytest.fixture
def owner(world):
    project = world.project("backend")
    Agents(project.state).create("keeper", "command", command=["cat"])
    return project


@pytest.mark.cold
def test_callers_that_race_share_one_process_which_has_none_of_their_keys_and_is_replaced_after_a_kill(world):
    context, process = choose(world, embedding.model_folder(), OPENAI_API_KEY="secret", AGENT_BRIDGE_RUN="run")
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(patiently, [context] * 8))
    assert results == [results[0]] * 8
    assert process.log.read_text().count("\n") == 1
    first = psutil.Process(process.pid())
    assert not {"OPENAI_API_KEY", "AGENT_BRIDGE_RUN"} & first.environ().keys()
    first.kill()
    assert patiently(context) == results[0]
    second = process.pid()
    shutil.rmtree(context.data_dir)
    until(lambda: not is_alive(second))


def test_the_process_ends_when_it_is_idle(world):
    context, process = choose(world, embedding.model_folder(), AGENT_BRIDGE_EMBEDDING_IDLE_SECONDS="1")
    patiently(context)
    until(lambda: not locks.is_held(process.lock))


@needs.posix
def test_a_suspended_process_costs_no_memory_and_index_replaces_it(world, owner, monkeypatch):
    context, process = choose(world, embedding.model_folder())
    patiently(context)
    psutil.Process(process.pid()).suspend()
    with monkeypatch.context() as impatient:
        impatient.setattr(client, "_READY_SECONDS", 0.1)
        owner.run("memory", "store", CAR)
        found = owner.json("memory", "search", "car")
    assert (found["searched_by"], len(found["memories"])) == (["words"], 1)
    assert owner.json("memory", "index") == {"indexed": 1}


def test_a_download_holds_nothing_up_and_its_failure_is_named(world, owner):
    may_answer = threading.Event()

    class SlowHub(BaseHTTPRequestHandler):
        def do_GET(self):
            may_answer.wait()
            self.send_error(403)

    hub = ThreadingHTTPServer(("127.0.0.1", 0), SlowHub)
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    world.closers += [hub.server_close, hub.shutdown, may_answer.set]
    choose(world, choice.DEFAULT, HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}")
    owner.run("memory", "store", CAR)
    until(lambda: "is downloading" in owner.json("memory", "search", "car")["note"])
    assert owner.json("memory", "search", "car")["memories"][0]["matched_by"] == ["words"]
    may_answer.set()
    until(lambda: "could not be downloaded" in owner.json("memory", "search", "car")["note"], 120)


def test_a_folder_that_is_mended_or_changed_gets_vectors_of_its_own(world, owner):
    folder = world.root / "my model"
    _, process = choose(world, folder)
    owner.run("memory", "store", CAR)
    assert "has no tokenizer.json" in owner.fails("memory", "index")["message"]
    folder.mkdir()
    shutil.copy(Path(embedding.model_folder(), "tokenizer.json"), folder)
    (folder / "model.onnx").write_text("not a network")
    assert "cannot be run" in owner.fails("memory", "index")["message"]
    shutil.copy(Path(embedding.model_folder(), "onnx/model_quantized.onnx"), folder / "model.onnx")
    assert owner.json("memory", "index") == {"indexed": 1}
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    process.stop()
    assert owner.json("memory", "index") == {"indexed": 1}
    assert owner.json("memory", "search", VEHICLE)["memories"][0]["matched_by"] == ["meaning"]


@pytest.mark.cold
@pytest.mark.skipif(sys.platform != "linux", reason="reads what a process has mapped")
def test_an_agent_recalls_by_meaning_without_loading_the_model(embedding_model, host):
    agents = Agents(host.state)
    agents.create("keeper", "command", command=[shutil.which("cat")])
    agents.remember("keeper", CAR)
    (started,) = agents.start("keeper")
    hub = host.api().hub
    assert CAR in hub.ask("keeper", VEHICLE).answer
    assert CAR not in hub.ask("keeper", "Explain how volcanoes form", key="other").answer
    mapped = Path(f"/proc/{started.pid}/maps").read_text()
    assert [name for name in ("numpy", "onnxruntime", "tokenizers", "pydantic") if name in mapped] == []
