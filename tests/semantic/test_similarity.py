import pytest

from agent_bridge import BridgeError
from agent_bridge.semantic import choice, similarity
from agent_bridge.system.context import Context
from tests.support import embedding


@embedding.semantic
def test_a_text_is_nearest_to_the_candidate_that_means_the_same(world):
    context = embedding.switch_on(world)
    text = "The sign-in page is misaligned on phones"
    candidates = ["Tunes PostgreSQL queries", "Builds the web front end: CSS and layout", text, "\ud800", ""]
    database, front_end, same, *_ = similarity.scores(context, text, candidates)
    assert database < front_end < same
    assert same == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(("typed", "code"), [("off", "model_off"), ("OFF ", "model_off"), ("./model", "bad_setting")])
@embedding.semantic
def test_no_process_is_started_without_a_model(tmp_path, typed, code):
    context = Context(tmp_path, {choice.VARIABLE: typed, "AGENT_BRIDGE_DATA": str(tmp_path)})
    with pytest.raises(BridgeError) as raised:
        similarity.scores(context, "a", ["b"])
    assert raised.value.code == code
    assert not list(tmp_path.iterdir())
